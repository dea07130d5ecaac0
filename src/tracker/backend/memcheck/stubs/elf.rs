//! Builds a stub image: the smallest ELF file whose symbols Valgrind will read.
//!
//! An image is made of *units* of two pages each. Every unit has the same code, in every image.
//!
//! ```text
//! r-x   in the first unit: the headers, section names, .eh_frame, the dynamic section
//!       .text: the stubs, in each unit's first page; a unit's first stub is the stackless stub
//! rw-   .data: one word in the last unit's second page, as Valgrind ignores an image without it
//!       .symtab: a slot for each stub
//!       .strtab: grows with each name
//! ```
//!
//! Addresses equal file offsets. Only 64-bit, little-endian machines have stubs.

use core::fmt::{Display, Write};

use super::machine::Machine;
use crate::support::table::Table;

/// The most stubs in a unit. This limit only matters where pages are large enough to hold more.
const MOST_STUBS: usize = 320;

const PROGRAM_HEADERS: usize = 64;
const SECTION_HEADERS: usize = PROGRAM_HEADERS + 3 * 56;
const SECTION_HEADER_SIZE: usize = 64;
const SECTION_NAMES_AT: usize = SECTION_HEADERS + 7 * SECTION_HEADER_SIZE;
const SECTION_NAMES: &str = "\0.text\0.eh_frame\0.data\0.symtab\0.strtab\0.shstrtab\0";
const EH_FRAME: usize = 768;
const DYNAMIC: usize = 896;
const DYNAMIC_SIZE: usize = 48;
const TEXT: usize = 1024;
const SYMBOL_SIZE: usize = 24;

/// The image's soname. Memcheck compares each symbol of a file with each allocation function that it replaces,
/// unless the file has a dynamic loader's soname (`generate_and_add_actives` in `m_redir.c`). We skip that work
/// by using the name of a 32-bit machine's loader, in which nothing is replaced on a 64-bit machine.
const SHARED_OBJECT_NAME: &str = "\0ld-linux-armhf.so.3\0";

// The sections' numbers.
const TEXT_SECTION: usize = 1;
const SYMBOL_SECTION: usize = 4;
const STRING_SECTION: usize = 5;
const NAME_SECTION: usize = 6;

/// Writes little-endian fields one after another.
struct Fields<'a>(&'a mut [u8]);

impl Fields<'_> {
    fn bytes(self, bytes: &[u8]) -> Self {
        let (field, rest) = self.0.split_at_mut(bytes.len());
        field.copy_from_slice(bytes);
        Self(rest)
    }

    /// Writes each value in `SIZE` bytes.
    fn put<const SIZE: usize>(self, values: &[usize]) -> Self {
        values.iter().fold(self, |fields, &it| fields.bytes(&(it as u64).to_le_bytes()[..SIZE]))
    }
}

pub(super) struct Elf {
    bytes: Table<u8>,
    machine: &'static Machine,
    page: usize,
    units: usize,
    /// How many stubs have a symbol.
    pub(super) named: usize,
}

impl Elf {
    /// An image with every stub's code in place, and no symbol yet.
    pub(super) fn new(machine: &'static Machine, page: usize, units: usize) -> Option<Self> {
        let mut elf = Self { bytes: Table::new(), machine, page, units, named: 0 };
        elf.bytes.extend_with_zeros(elf.strings() + 1)?;
        for stub in 0..elf.stubs_in_a_unit() {
            let [before, after] = if stub == 0 { machine.stackless } else { machine.named };
            let code = before.iter().chain(machine.trap).chain(after);
            code.fold(elf.at(elf.stub_offset(stub)), |fields, it| fields.bytes(it));
        }
        (1..units).for_each(|unit| elf.bytes.copy_within(..page, unit * 2 * page));
        elf.write_file_header();
        let eh_frame_len = elf.write_unwind_table();
        elf.write_sections(eh_frame_len);
        Some(elf)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The size of the address range that the image occupies when it is mapped.
    pub(super) fn span(&self) -> usize {
        self.units * 2 * self.page
    }

    /// The length of the r-x segment, in whole pages.
    pub(super) fn code_len(&self) -> usize {
        self.span() - self.page
    }

    pub(super) fn stubs_in_a_unit(&self) -> usize {
        MOST_STUBS.min((self.page - TEXT) / self.machine.stride)
    }

    /// The offset in the image of the first unit's stub number `stub`.
    pub(super) fn stub_offset(&self, stub: usize) -> usize {
        TEXT + stub * self.machine.stride
    }

    pub(super) fn strings_len(&self) -> usize {
        self.bytes.len() - self.strings()
    }

    /// Gives the next stub of the first unit its symbol.
    pub(super) fn name_next(&mut self, name: &dyn Display) -> Option<()> {
        let name_at = self.strings_len();
        write!(self.bytes, "{name}\0").ok()?;
        self.add_symbol(name_at, self.stub_offset(self.named));
        self.set_sizes();
        Some(())
    }

    /// Copies the symbols of `part`, a smaller image that lies `offset` bytes into this image.
    pub(super) fn adopt(&mut self, part: &Self, offset: usize) -> Option<()> {
        let first_name = self.strings_len();
        self.bytes.extend(&part.bytes[part.strings()..])?;
        let symbols = part.bytes[part.symbols()..].chunks_exact(SYMBOL_SIZE);
        for symbol in symbols.skip(1).take(part.named) {
            let field = |at: usize| Some(u32::from_le_bytes(*symbol[at..].first_chunk()?) as usize);
            self.add_symbol(first_name + field(0)?, offset + field(8)?);
        }
        self.set_sizes();
        Some(())
    }

    fn add_symbol(&mut self, name_at: usize, address: usize) {
        const GLOBAL_FUNCTION: usize = 0x12;
        self.named += 1;
        let (symbol, size) = (self.symbols() + self.named * SYMBOL_SIZE, self.machine.stride);
        let fields = self.at(symbol).put::<4>(&[name_at, GLOBAL_FUNCTION | TEXT_SECTION << 16]);
        fields.put::<8>(&[address, size]);
    }

    fn set_sizes(&mut self) {
        self.set_size(SYMBOL_SECTION, (self.named + 1) * SYMBOL_SIZE);
        self.set_size(STRING_SECTION, self.strings_len());
    }

    pub(super) fn forget_names(&mut self) {
        self.named = 0;
        self.bytes.truncate(self.strings() + 1);
    }

    fn symbols(&self) -> usize {
        self.code_len() + 8
    }

    fn strings(&self) -> usize {
        self.symbols() + (self.units * self.stubs_in_a_unit() + 1) * SYMBOL_SIZE
    }

    fn at(&mut self, offset: usize) -> Fields<'_> {
        Fields(&mut self.bytes[offset..])
    }

    fn set_size(&mut self, section: usize, size: usize) {
        self.at(SECTION_HEADERS + section * SECTION_HEADER_SIZE + 32).put::<8>(&[size]);
    }

    fn write_file_header(&mut self) {
        const SHARED_OBJECT: usize = 3;
        const LOAD: usize = 1;
        const DYNAMIC_SEGMENT: usize = 2;
        const READ: usize = 4;
        const READ_EXECUTE: usize = 5;
        const READ_WRITE: usize = 6;
        const DT_STRTAB: usize = 5;
        const DT_SONAME: usize = 14;
        let (machine, page, code_len) = (self.machine, self.page, self.code_len());
        self.at(0).bytes(b"\x7fELF").put::<1>(&[2, 1, 1]); // 64 bits, little-endian, version 1
        self.at(16)
            .put::<2>(&[SHARED_OBJECT, machine.elf_machine.into()])
            .put::<4>(&[1])
            .put::<8>(&[0, PROGRAM_HEADERS, SECTION_HEADERS])
            .put::<4>(&[machine.elf_flags as usize])
            .put::<2>(&[PROGRAM_HEADERS, 56, 3, SECTION_HEADER_SIZE, 7, NAME_SECTION])
            .put::<4>(&[LOAD, READ_EXECUTE])
            .put::<8>(&[0, 0, 0, code_len, code_len, page])
            .put::<4>(&[LOAD, READ_WRITE])
            .put::<8>(&[code_len, code_len, code_len, 8, 8, page])
            .put::<4>(&[DYNAMIC_SEGMENT, READ])
            .put::<8>(&[DYNAMIC, DYNAMIC, DYNAMIC, DYNAMIC_SIZE, DYNAMIC_SIZE, 8]);
        self.at(DYNAMIC)
            .put::<8>(&[DT_STRTAB, DYNAMIC + DYNAMIC_SIZE, DT_SONAME, 1, 0, 0])
            .bytes(SHARED_OBJECT_NAME.as_bytes());
    }

    /// Writes `.eh_frame`, with one unwind rule that covers all the stubs. Returns the section's length.
    fn write_unwind_table(&mut self) -> usize {
        const ENTRY: usize = 32;
        const MINUS_8: usize = 0x78;
        const PC_RELATIVE_32: usize = 0x1b;
        let machine = self.machine;
        self.at(EH_FRAME)
            .put::<4>(&[ENTRY - 4, 0])
            .bytes(b"\x01zR\0")
            .put::<1>(&[1, MINUS_8, machine.return_column.into(), 1, PC_RELATIVE_32])
            .bytes(machine.unwind_rules);
        let (at, len) = (EH_FRAME + ENTRY, self.code_len() - TEXT);
        self.at(at).put::<4>(&[ENTRY - 4, ENTRY + 4, TEXT - (at + 8), len]);
        2 * ENTRY + 4
    }

    fn write_sections(&mut self, eh_frame_len: usize) {
        const PROGBITS: usize = 1;
        const SYMTAB: usize = 2;
        const STRTAB: usize = 3;
        const WRITE: usize = 1;
        const ALLOC: usize = 2;
        const EXECUTE: usize = 4;
        let sections = [
            (".text", PROGBITS, ALLOC | EXECUTE, TEXT, self.code_len() - TEXT),
            (".eh_frame", PROGBITS, ALLOC, EH_FRAME, eh_frame_len),
            (".data", PROGBITS, ALLOC | WRITE, self.code_len(), 8),
            (".symtab", SYMTAB, 0, self.symbols(), 0),
            (".strtab", STRTAB, 0, self.strings(), 0),
            (".shstrtab", STRTAB, 0, SECTION_NAMES_AT, SECTION_NAMES.len()),
        ];
        self.at(SECTION_NAMES_AT).bytes(SECTION_NAMES.as_bytes());
        for (number, (name, kind, flags, offset, size)) in (1..).zip(sections) {
            let address = if flags & ALLOC == 0 { 0 } else { offset };
            let (link, first_global, entry_size) =
                if kind == SYMTAB { (STRING_SECTION, 1, SYMBOL_SIZE) } else { (0, 0, 0) };
            self.at(SECTION_HEADERS + number * SECTION_HEADER_SIZE)
                .put::<4>(&[SECTION_NAMES.find(name).unwrap_or(0), kind])
                .put::<8>(&[flags, address, offset, size])
                .put::<4>(&[link, first_global])
                .put::<8>(&[if kind == STRTAB { 1 } else { 8 }, entry_size]);
        }
    }
}

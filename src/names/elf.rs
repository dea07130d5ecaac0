//! The bytes of a stub image: the least ELF file whose symbols Valgrind will read.
//!
//! ```text
//! r-x   file header, 2 program headers, 7 section headers, section names, .eh_frame
//!       .text: STUBS stubs; the first is the stackless one
//! rw-   .data: one word, as Valgrind ignores an image with no such segment
//!       .symtab: a slot for each stub
//!       .strtab: grows with each name
//! ```
//!
//! Addresses equal file offsets. Only 64-bit, little-endian machines have stubs.

use core::fmt::{Display, Write};

use super::machine::Machine;
use crate::support::table::Table;

pub(super) const STUBS: usize = 320;

const PROGRAM_HEADERS: usize = 64;
const SECTION_HEADERS: usize = PROGRAM_HEADERS + 2 * 56;
const SECTION_HEADER_SIZE: usize = 64;
const SECTION_NAMES_AT: usize = SECTION_HEADERS + 7 * SECTION_HEADER_SIZE;
const SECTION_NAMES: &str = "\0.text\0.eh_frame\0.data\0.symtab\0.strtab\0.shstrtab\0";
const EH_FRAME: usize = 768;
const TEXT: usize = 1024;
const SYMBOL_SIZE: usize = 24;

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
    /// The length of the r-x segment, in whole pages.
    pub(super) code_len: usize,
    /// How many stubs have a symbol.
    pub(super) named: usize,
}

impl Elf {
    /// An image with every stub's code in place, and no symbol yet.
    pub(super) fn new(machine: &'static Machine, page: usize) -> Option<Self> {
        let code_len = (TEXT + STUBS * machine.stride).next_multiple_of(page);
        let mut elf = Self { bytes: Table::new(), machine, code_len, named: 0 };
        elf.bytes.resize(elf.strings() + 1, 0)?;
        elf.write_file_header(page);
        let eh_frame_len = elf.write_unwind_table();
        elf.write_sections(eh_frame_len);
        for stub in 0..STUBS {
            let [before, after] = if stub == 0 { machine.stackless } else { machine.named };
            let code = before.iter().chain(machine.trap).chain(after);
            code.fold(elf.at(elf.stub_offset(stub)), |fields, it| fields.bytes(it));
        }
        Some(elf)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn stub_offset(&self, stub: usize) -> usize {
        TEXT + stub * self.machine.stride
    }

    pub(super) fn strings_len(&self) -> usize {
        self.bytes.len() - self.strings()
    }

    /// Gives the next stub its symbol.
    pub(super) fn name_next(&mut self, name: &dyn Display) -> Option<()> {
        const GLOBAL_FUNCTION: usize = 0x12;
        let (name_at, stub) = (self.strings_len(), self.stub_offset(self.named));
        write!(self.bytes, "{name}\0").ok()?;
        self.named += 1;
        let (symbol, size) = (self.symbols() + self.named * SYMBOL_SIZE, self.machine.stride);
        let fields = self.at(symbol).put::<4>(&[name_at]).put::<1>(&[GLOBAL_FUNCTION, 0]);
        fields.put::<2>(&[TEXT_SECTION]).put::<8>(&[stub, size]);
        self.set_size(SYMBOL_SECTION, (self.named + 1) * SYMBOL_SIZE);
        self.set_size(STRING_SECTION, self.strings_len());
        Some(())
    }

    pub(super) fn forget_names(&mut self) {
        self.named = 0;
        self.bytes.truncate(self.strings() + 1);
    }

    fn symbols(&self) -> usize {
        self.code_len + 8
    }

    fn strings(&self) -> usize {
        self.symbols() + (STUBS + 1) * SYMBOL_SIZE
    }

    fn at(&mut self, offset: usize) -> Fields<'_> {
        Fields(&mut self.bytes[offset..])
    }

    fn set_size(&mut self, section: usize, size: usize) {
        self.at(SECTION_HEADERS + section * SECTION_HEADER_SIZE + 32).put::<8>(&[size]);
    }

    fn write_file_header(&mut self, page: usize) {
        const SHARED_OBJECT: usize = 3;
        const LOAD: usize = 1;
        const READ_EXECUTE: usize = 5;
        const READ_WRITE: usize = 6;
        let (machine, code_len) = (self.machine, self.code_len);
        self.at(0).bytes(b"\x7fELF").put::<1>(&[2, 1, 1]); // 64 bits, little-endian, version 1
        self.at(16)
            .put::<2>(&[SHARED_OBJECT, machine.elf_machine.into()])
            .put::<4>(&[1])
            .put::<8>(&[0, PROGRAM_HEADERS, SECTION_HEADERS])
            .put::<4>(&[machine.elf_flags as usize])
            .put::<2>(&[PROGRAM_HEADERS, 56, 2, SECTION_HEADER_SIZE, 7, NAME_SECTION])
            .put::<4>(&[LOAD, READ_EXECUTE])
            .put::<8>(&[0, 0, 0, code_len, code_len, page])
            .put::<4>(&[LOAD, READ_WRITE])
            .put::<8>(&[code_len, code_len, code_len, 8, 8, page]);
    }

    /// One rule for all the stubs. Returns the table's length.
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
        let (at, len) = (EH_FRAME + ENTRY, STUBS * machine.stride);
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
            (".text", PROGBITS, ALLOC | EXECUTE, TEXT, STUBS * self.machine.stride),
            (".eh_frame", PROGBITS, ALLOC, EH_FRAME, eh_frame_len),
            (".data", PROGBITS, ALLOC | WRITE, self.code_len, 8),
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

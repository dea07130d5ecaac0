//! Opens executables and libraries, and their debug information.

use std::fs::File;
use std::path::Path;

use gimli::{Dwarf, DwarfSections, EndianSlice, RunTimeEndian};
use memmap2::Mmap;
use object::{Object, ObjectSection};

pub fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: we only read the mapping. A rebuild replaces the file instead of modifying it in place.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).ok()
}

pub type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// Calls `read` with the file's debug information, which is empty if the file has none.
pub fn with_dwarf<T>(
    file: &object::File<'_>,
    read: impl FnOnce(Dwarf<Bytes<'_>>) -> gimli::Result<T>,
) -> gimli::Result<T> {
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = DwarfSections::load(|id| {
        let bytes = file.section_by_name(id.name()).and_then(|it| it.uncompressed_data().ok());
        gimli::Result::Ok(bytes.unwrap_or_default())
    })?;
    read(sections.borrow(|bytes| EndianSlice::new(bytes, endian)))
}

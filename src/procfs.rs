//! Reading files with no allocator.

use core::ffi::CStr;

use crate::sys::os;
use crate::table::Table;

/// The whole of a small file.
pub(crate) fn read(path: &CStr) -> Option<Table<u8>> {
    let mut contents = Table::new();
    os::read_file(path, |piece| contents.extend(piece))?;
    Some(contents)
}

/// What follows the first `needle`.
pub(crate) fn find<'a>(bytes: &'a [u8], needle: &[u8]) -> Option<&'a [u8]> {
    let at = os::find(bytes, needle)?;
    Some(&bytes[at + needle.len()..])
}

//! Reading files with no allocator.

use core::ffi::CStr;

use crate::support::table::Table;
use crate::sys::os;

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

/// What `read_line` makes of the first line of the process's memory map that it takes. It is only
/// shown lines with this `ending`, which ends in a line feed.
pub(crate) fn find_mapping<R>(ending: &[u8], read_line: impl Fn(&[u8]) -> Option<R>) -> Option<R> {
    let maps = read(c"/proc/self/maps")?;
    let mut rest = &maps[..];
    loop {
        rest = find(rest, ending)?;
        let line = maps[..maps.len() - rest.len() - 1].rsplit(|&byte| byte == b'\n').next()?;
        if let Some(found) = read_line(line) {
            return Some(found);
        }
    }
}

//! Reads and parses files, mainly in `/proc`, without using the global allocator.

use core::ffi::CStr;

use crate::support::table::Table;
use crate::support::text::with_c_string;
use crate::sys::os;

pub(crate) fn read(path: &CStr) -> Option<Table<u8>> {
    let mut contents = Table::new();
    os::read_file(path, |piece| contents.extend(piece))?;
    Some(contents)
}

/// Returns the bytes after the first occurrence of `needle`.
pub(crate) fn find<'a>(bytes: &'a [u8], needle: &[u8]) -> Option<&'a [u8]> {
    let at = os::find(bytes, needle)?;
    Some(&bytes[at + needle.len()..])
}

/// Calls `read_line` on each line of `/proc/self/maps` that ends with `ending`, and returns the first `Some`
/// result. `ending` must include the final line feed.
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

/// One line of `/proc/self/maps`.
pub(crate) struct Mapping<'line> {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) is_writable: bool,
    pub(crate) is_executable: bool,
    /// The path of the mapped file. Empty if the mapping has no file.
    pub(crate) path: &'line [u8],
}

impl<'line> Mapping<'line> {
    /// Parses a line such as `04a00000-04b55000 r-xp 00000000 08:01 1234 /usr/lib/libc.so.6`.
    pub(crate) fn parse(line: &'line [u8]) -> Option<Self> {
        let mut fields = line.splitn(3, |byte| matches!(byte, b'-' | b' '));
        let mut hex = || usize::from_str_radix(core::str::from_utf8(fields.next()?).ok()?, 16).ok();
        let (start, end, rest) = (hex()?, hex()?, fields.next()?);
        let path = os::find(rest, b"/").map_or(&[][..], |at| &rest[at..]);
        let (is_writable, is_executable) = (rest.starts_with(b"rw"), rest.get(2) == Some(&b'x'));
        Some(Self { start, end, is_writable, is_executable, path })
    }
}

/// Parses each line of `maps`, the contents of `/proc/self/maps`.
pub(crate) fn mappings(mut maps: &[u8]) -> impl Iterator<Item = Mapping<'_>> {
    core::iter::from_fn(move || {
        let (line, rest) = maps.split_at(os::find(maps, b"\n")?);
        maps = &rest[1..];
        Mapping::parse(line)
    })
}

/// Like [`mappings`], but yields only shared mappings. Parsing is slow, so other lines are skipped unparsed.
pub(crate) fn shared_mappings(maps: &[u8]) -> impl Iterator<Item = Mapping<'_>> {
    [b" rw-s ", b" rwxs ", b" ---s "].into_iter().flat_map(move |flags| {
        let mut rest = maps;
        core::iter::from_fn(move || {
            rest = find(rest, flags)?;
            let before = &maps[..maps.len() - rest.len()];
            let start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            mappings(&maps[start..]).next()
        })
    })
}

pub(crate) fn thread_count() -> Option<usize> {
    let status = read(c"/proc/self/status")?;
    let number = find(&status, b"\nThreads:\t")?.split(|&byte| byte == b'\n').next()?;
    core::str::from_utf8(number).ok()?.parse().ok()
}

/// Whether a thread of this process is waiting for something, and not just for a CPU. True if that can't be read.
pub(crate) fn is_asleep(thread: usize) -> bool {
    let mut is_busy = false;
    // The state follows the thread's name, which is in parentheses.
    let look = |line: &[u8]| {
        let name_end = line.iter().rposition(|&byte| byte == b')')?;
        is_busy = matches!(line.get(name_end + 2), Some(b'R' | b'D'));
        None
    };
    with_c_string(format_args!("/proc/self/task/{thread}/stat"), |path| os::read_file(path, look));
    !is_busy
}

//! Finds out the Valgrind options that affect the mirror, such as the size of the queue of freed blocks.

use core::ffi::CStr;

use crate::support::context::Locked;
use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::os;

pub(crate) const DEFAULT_VOLUME: usize = 20_000_000;

pub(crate) fn freelist_may_be_enlarged(_: Locked<'_>) -> bool {
    any_option(enlarges)
}

/// Whether `--track-origins=yes` may be set. Memcheck then clears each byte's origin when it marks a range,
/// which makes a large range about a thousand times as slow to mark.
pub(crate) fn tracks_origins(_: Locked<'_>) -> bool {
    any_option(|options| procfs::find(options, b"track-origins=yes").is_some())
}

/// Whether `matches` accepts the text of any source of Valgrind's options. No client request returns them.
pub(crate) fn any_option(matches: fn(&[u8]) -> bool) -> bool {
    let in_file = |path: &CStr| procfs::read(path).is_some_and(|options| matches(&options));
    let in_home = |home: &CStr| {
        let mut path = Table::<u8>::new();
        path.extend(home.to_bytes())?;
        path.extend(b"/.valgrindrc\0")?;
        Some(in_file(CStr::from_bytes_with_nul(&path).ok()?))
    };
    // Valgrind fakes /proc/self/cmdline to hide its own options, but does not intercept this path.
    in_file(c"/proc/thread-self/cmdline")
        || os::with_env(c"VALGRIND_OPTS", |options| matches(options.to_bytes())) == Some(true)
        || in_file(c".valgrindrc")
        || os::with_env(c"HOME", in_home).flatten() == Some(true)
}

fn enlarges(mut options: &[u8]) -> bool {
    while let Some(rest) = procfs::find(options, b"freelist-vol=") {
        let value =
            rest.split(|&byte| byte == 0 || byte.is_ascii_whitespace()).next().unwrap_or(rest);
        let volume = core::str::from_utf8(value).ok().and_then(|it| it.parse::<usize>().ok());
        if volume.is_none_or(|volume| volume > DEFAULT_VOLUME) {
            return true;
        }
        options = rest;
    }
    false
}

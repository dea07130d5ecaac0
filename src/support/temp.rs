//! Files that exist only while Valgrind reads them.

use core::ffi::CStr;
use core::fmt::{Display, Write};

use crate::support::table::Table;
use crate::sys::os::{self, TempFile};

/// Writes `contents` to a private temporary file, calls `read` with the file, and then deletes the file.
///
/// The file is named `NAME-PID`, and gets a random suffix only if that path is taken. Paths are reused because
/// Valgrind keeps the path of every file that was ever mapped in a table of limited size, and searches that
/// table at each new mapping (`aspacemgr-segnames.c`).
///
/// If writing or `read` fails, the next folder is tried, as a folder may be missing, full or mounted `noexec`.
pub(crate) fn with_file<R>(
    name: impl Display,
    contents: &[u8],
    read: impl Fn(&TempFile<'_>) -> Option<R>,
) -> Option<R> {
    let within = |folder: &CStr| {
        let mut path = Table::<u8>::new();
        path.extend(Some(folder.to_bytes()).filter(|folder| !folder.is_empty())?)?;
        write!(path, "/{name}-{}-XXXXXX\0", os::process_id()).ok()?;
        let file = TempFile::create(&mut path)?;
        file.write(contents)?;
        read(&file)
    };
    let others = || [c"/tmp", c"/var/tmp", c"/dev/shm"].into_iter().find_map(within);
    os::with_env(c"TMPDIR", within).flatten().or_else(others)
}

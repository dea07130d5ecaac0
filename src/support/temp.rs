//! Files that exist only while Valgrind reads them.

use core::ffi::CStr;

use crate::support::table::Table;
use crate::sys::os::{self, TempFile};

/// Writes `contents` to a private file, calls `read` with it, and deletes it.
///
/// If either fails it tries the next folder: one may be missing, full, or mounted `noexec`.
pub(crate) fn with_file<R>(
    name: &str,
    contents: &[u8],
    read: impl Fn(&TempFile<'_>) -> Option<R>,
) -> Option<R> {
    let within = |folder: &CStr| {
        let mut path = Table::<u8>::new();
        let folder = Some(folder.to_bytes()).filter(|folder| !folder.is_empty())?;
        [folder, b"/", name.as_bytes(), b"-XXXXXX\0"].iter().try_for_each(|it| path.extend(it))?;
        let file = TempFile::create(&mut path)?;
        file.write(contents)?;
        read(&file)
    };
    let others = || [c"/tmp", c"/var/tmp", c"/dev/shm"].into_iter().find_map(within);
    os::with_env(c"TMPDIR", within).flatten().or_else(others)
}

//! Which Valgrind is running: its tool, and its version.
//!
//! Before 3.27 no request tells either. But the tool's executable is mapped into the process, its
//! file is named for the tool, and it holds the text that `--version` prints.

use core::ffi::CStr;

use crate::Tool;
use crate::error::Version;
use crate::support::once::Once;
use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::os;

const TOOLS: [(&str, Tool); 6] = [
    ("memcheck", Tool::Memcheck),
    ("callgrind", Tool::Callgrind),
    ("cachegrind", Tool::Cachegrind),
    ("dhat", Tool::Dhat),
    ("helgrind", Tool::Helgrind),
    ("drd", Tool::Drd),
];

/// The tool, or `Tool::Valgrind` for one that has no requests. `None` if there is no telling.
#[cold]
pub(crate) fn tool() -> Option<Tool> {
    static CACHE: Once = Once::new();
    let number = CACHE.get(|| {
        let path = executable()?;
        let name = path.rsplit(|&byte| byte == b'/').next()?.split(|&byte| byte == b'-').next()?;
        Some(TOOLS.iter().position(|it| it.0.as_bytes() == name).unwrap_or(TOOLS.len()) as u32)
    })?;
    Some(TOOLS.get(number as usize).map_or(Tool::Valgrind, |it| it.1))
}

#[cold]
pub(crate) fn version() -> Option<Version> {
    static CACHE: Once = Once::new();
    let packed = CACHE.get(|| {
        let mut found = None;
        // It is there twice, so one copy may be cut by the end of a piece.
        os::read_file(CStr::from_bytes_until_nul(&executable()?).ok()?, |piece| {
            found = read_version(piece);
            found.is_none().then_some(())
        });
        found
    })?;
    Some(Version { major: (packed >> 16) as u16, minor: packed as u16 })
}

fn read_version(mut bytes: &[u8]) -> Option<u32> {
    loop {
        bytes = procfs::find(bytes, b"valgrind-")?;
        let mut parts = bytes[..bytes.len().min(12)].split(|&byte| byte == b'.');
        let mut number = || core::str::from_utf8(parts.next()?).ok()?.parse::<u16>().ok();
        if let (Some(major), Some(minor), Some(_)) = (number(), number(), parts.next()) {
            return Some(u32::from(major) << 16 | u32::from(minor));
        }
    }
}

/// The path of a mapped file such as `…/memcheck-amd64-linux`, and a NUL.
fn executable() -> Option<Table<u8>> {
    procfs::find_mapping(b"-linux\n", |line| {
        let mapping = procfs::Mapping::parse(line).filter(|it| it.is_executable)?;
        // The program's own name may end so too.
        let found = Some(mapping.path).filter(|it| !os::is_own_program(it))?;
        let mut path = Table::new();
        path.extend(found).and_then(|()| path.extend(b"\0")).map(|()| path)
    })
}

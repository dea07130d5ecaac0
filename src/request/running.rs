//! Finds out which Valgrind tool is running, and which version of Valgrind.
//!
//! Before Valgrind 3.27, no client request gives either fact. But the tool's executable is mapped into the
//! process. Its file name starts with the tool's name, and the file contains the text that `--version` prints.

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

/// Returns the running tool, or `Tool::Valgrind` for a tool that is not in `TOOLS`. `None` if it is unknown.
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
        // The file is read in pieces. The text occurs twice, so it's fine if a boundary splits one copy.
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

/// Returns the NUL-terminated path of the tool's mapped executable, such as `…/memcheck-amd64-linux`.
fn executable() -> Option<Table<u8>> {
    procfs::find_mapping(b"-linux\n", |line| {
        let mapping = procfs::Mapping::parse(line).filter(|it| it.is_executable)?;
        // Skip the program's own executable, whose name may also end in `-linux`.
        let found = Some(mapping.path).filter(|it| !os::is_own_program(it))?;
        let mut path = Table::new();
        path.extend(found).and_then(|()| path.extend(b"\0")).map(|()| path)
    })
}

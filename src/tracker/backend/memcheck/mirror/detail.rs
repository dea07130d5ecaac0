//! Reads `GRINDMARK_DETAIL`, which says whether the objects of garbage regions get chunks.

use core::ffi::CStr;

use crate::support::context::Locked;
use crate::sys::os;
use crate::tools::valgrind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Objects in a garbage region get marks but no chunks. A single chunk spans the whole region.
    Checks,
    Full,
}

impl Detail {
    pub(super) fn read(_: Locked<'_>) -> Self {
        os::with_env(c"GRINDMARK_DETAIL", Self::parse).unwrap_or(Self::Full)
    }

    fn parse(value: &CStr) -> Self {
        match value.to_bytes().trim_ascii() {
            b"checks" => Self::Checks,
            b"full" | b"" => Self::Full,
            _ => {
                valgrind::print(
                    "grindmark: GRINDMARK_DETAIL is neither \"checks\" nor \"full\", and is ignored.",
                );
                Self::Full
            }
        }
    }
}

//! Writes the hook's library and its frames image to disk. `cli/hook/hook.h` describes the hook.

pub mod marks;
pub mod ownership;
pub mod routing;
pub mod supervisor;
pub mod wrappers;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::StatVfsMountFlags;
use tempfile::TempDir;

use crate::exit::{Doing, Error, Result};
use crate::process::private;

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const FRAMES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/frames.so"));
/// The prefix of the hook's file names. A stack frame whose module starts with it belongs to the hook.
pub const MODULE_START: &str = "cargo-grind-hook";

/// The suffix of the file name of the frames image that a forked child maps.
pub const FORKED_MODULE_END: &str = "-framesF";

/// What the hook can be asked to do in a test harness.
#[derive(Clone, Copy)]
pub enum HarnessOption {
    /// Check that Memcheck sees the blocks of Rust's global allocator.
    CheckHeap,
    /// Search for leaks after each test, and report them.
    SearchAfterEach,
    /// Take a sample after each test. A sample is a leak search whose results are not reported as findings. It
    /// only shows which blocks were already lost at that point.
    SampleAfterEach,
    /// Take a sample after a test only while samples have used a small share of the running time.
    SampleSometimes,
    /// Stop each test's errors from merging with the next test's, even if Valgrind's error count has not risen.
    /// This is needed because the count leaves out suppressed errors.
    UnmergeAfterEach,
}

impl HarnessOption {
    /// The value of `GRIND_HARNESS`, which `hook/harness/harness.c` reads.
    pub fn list(options: impl Iterator<Item = Self>) -> String {
        let word = |option| match option {
            Self::CheckHeap => " check-heap",
            Self::SearchAfterEach => " search-after-each",
            Self::SampleAfterEach => " sample-after-each",
            Self::SampleSometimes => " sample-sometimes",
            Self::UnmergeAfterEach => " unmerge-after-each",
        };
        ["+"].into_iter().chain(options.map(word)).collect()
    }
}

pub struct Hook {
    folder: TempDir,
    library: File,
}

impl Hook {
    /// Writes the files to a folder that is not mounted `noexec`. Valgrind reads symbols only from real files.
    pub fn write(library: &[u8], target: Option<&Path>) -> Result<Self> {
        let own = env::current_exe().ok().and_then(|it| Some(it.parent()?.to_owned()));
        let places = [std::path::absolute(env::temp_dir()).ok(), target.map(Into::into), own];
        let can_run = |place: &PathBuf| {
            rustix::fs::statvfs(place)
                .is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
        };
        let place = places.into_iter().flatten().find(can_run).ok_or_else(|| {
            Error::unchecked("the temporary folder is mounted noexec: TMPDIR picks another place")
        })?;
        Self::write_in(library, &place)
            .doing(format_args!("write in {} (TMPDIR picks another place)", place.display()))
    }

    fn write_in(library: &[u8], place: &Path) -> io::Result<Self> {
        let folder = private::scratch_folder_in(place)?;
        let path = |end: &str| folder.path().join(format!("{MODULE_START}{end}"));
        fs::write(path(".so"), library)?;
        for end in ["-frames0", "-frames1", FORKED_MODULE_END] {
            fs::write(path(end), FRAMES)?;
        }
        Ok(Self { library: File::open(path(".so"))?, folder })
    }

    /// Returns a path to the library that has no space or colon, since `LD_PRELOAD` treats both as separators.
    pub fn preload(&self) -> PathBuf {
        crate::process::supervised::short_path(&self.library)
    }

    pub fn frames(&self) -> PathBuf {
        self.folder.path().join(format!("{MODULE_START}-frames"))
    }
}

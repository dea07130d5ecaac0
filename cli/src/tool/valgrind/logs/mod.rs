//! The log files of a pass: text logs, and an XML log for each program that each process ran.
//!
//! An XML log is named `PROCESS.LAUNCH.N.xml`. `LAUNCH` numbers our starts of Valgrind, and a forked child
//! keeps its parent's number. `N` is Valgrind's `%n`, which is 2 in a forked child and otherwise 1.

pub(super) mod reading;

mod children;
mod monitor;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use grindmark_report::{Event, read_events};

/// The subfolder to which the hook moves a child's log once it has written a `Child` mark for that child.
pub const SEEN: &str = "seen";

/// The field order matters: log files sort by process, and then in the order that they were written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LogFile {
    pub process: u32,
    pub launch: usize,
    /// False for the log that a child writes between its fork and its exec.
    pub is_of_new_program: bool,
    pub path: PathBuf,
}

impl LogFile {
    pub fn is_xml(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "xml")
    }

    pub fn read(&self, mut each: impl FnMut(Event)) {
        match File::open(&self.path) {
            Ok(file) => read_events(file, each),
            Err(error) => each(Event::Problem(format!("can't read Valgrind's log: {error}"))),
        }
    }
}

pub fn files(folder: &Path) -> Vec<LogFile> {
    let file = |path: PathBuf| {
        let mut parts = path.file_name()?.to_str()?.split('.');
        let (process, launch) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let is_of_new_program = parts.next() != Some("2");
        Some(LogFile { process, launch, is_of_new_program, path })
    };
    let folders = [folder, &folder.join(SEEN)].map(fs::read_dir);
    let entries = folders.into_iter().flatten().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(|entry| file(entry.path())).collect();
    files.sort();
    files
}

/// The word that the hook's marks start with, in the logs of `folder`.
pub fn token(folder: &Path) -> &str {
    folder.file_name().and_then(|it| it.to_str()).unwrap_or_default()
}

/// Returns `line` without Valgrind's `==PID== ` prefix, if it has one.
pub fn without_prefix(line: &str) -> &str {
    line.strip_prefix("==").and_then(|it| it.split_once("== ")).map_or(line, |(_, rest)| rest)
}

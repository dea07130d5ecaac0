//! The files that a pass leaves: an XML log and a text log for each program of each process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use grindmark_report::{Event, read_events};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LogFile {
    pub process: u32,
    /// The hook puts a time in a log's name, so a process's last log sorts last.
    pub path: PathBuf,
}

impl LogFile {
    pub fn is_xml(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "xml")
    }

    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        match File::open(&self.path) {
            Ok(file) => read_events(file, |event| events.push(event)),
            Err(error) => {
                events.push(Event::Problem(format!("can't read Valgrind's log: {error}")))
            }
        }
        events
    }
}

pub fn files(folder: &Path) -> Vec<LogFile> {
    let file = |path: PathBuf| {
        let process = path.file_name()?.to_str()?.split('.').next()?.parse().ok()?;
        Some(LogFile { process, path })
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(|entry| file(entry.path())).collect();
    files.sort();
    files
}

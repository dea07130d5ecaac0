//! Reads the logs of one pass. Each process that has something to say writes one, named after its id.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use grindmark_report::{Event, Finding, Report, read_events};
use rustix::process::{Pid, Signal, kill_process};

use crate::findings::placing::{Sighting, Source};
use crate::naming;
use crate::tool::Checker;

pub const NAME: &str = "asan";
const LONGEST_LOG: u64 = 64 << 20;

#[derive(Default)]
pub struct Logs {
    pub sightings: Vec<Sighting>,
    pub report: Report,
    /// The signal that the main process crashed with.
    pub signal: Option<String>,
    pub has_main_error: bool,
    /// Whether the main process, and whether any process, got as far as its exit handlers.
    pub has_main_end: bool,
    pub has_any_end: bool,
}

pub fn read(folder: &Path, main: u32, checker: &Checker) -> Logs {
    let (mut logs, mut findings) = (Logs::default(), Vec::<Finding>::new());
    let mut positions = HashMap::new();
    let mut paths =
        Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()));
    paths.sort();
    for path in paths.into_iter().filter(|it| it.file_stem().is_some_and(|it| it == NAME)) {
        let is_main = path.extension().is_some_and(|it| *it == *main.to_string());
        let file = File::open(&path).inspect_err(|it| {
            logs.report.add_problem(format!("can't read AddressSanitizer's log: {it}"))
        });
        let mut take = |event| match event {
            Event::Record { finding, .. } => {
                logs.has_main_error |= is_main && finding.leak.is_none();
                let at = *positions.entry(finding.identity()).or_insert(findings.len());
                match findings.get_mut(at) {
                    Some(known) => known.count += 1,
                    None => findings.push(*finding),
                }
            }
            Event::Killed { signal, .. } if is_main => logs.signal = Some(signal),
            Event::End { .. } => {
                (logs.has_any_end, logs.has_main_end) = (true, logs.has_main_end || is_main)
            }
            Event::Problem(problem) => logs.report.add_problem(problem),
            _ => {}
        };
        file.into_iter().for_each(|it| read_events(it, &mut take));
    }

    findings.retain(|it| it.leak.is_none_or(|it| checker.settings.leak_kinds().contains(&it.kind)));
    naming::symbolise(&mut findings);
    for finding in findings {
        match checker.rules.iter().find(|it| it.matches(&finding)) {
            Some(rule) => {
                *logs.report.suppressed.entry(rule.name.clone()).or_default() += finding.count
            }
            None => logs.sightings.push(Sighting {
                finding,
                source: Source::Unknown,
                during: None,
                is_doubtful: false,
            }),
        }
    }
    logs
}

/// ASan reports each repeat of an error, so an error in a loop could fill the disk.
#[derive(Default)]
pub struct Flood {
    process: Option<Pid>,
    has_ended_it: Cell<bool>,
}

impl Flood {
    pub fn watch(&mut self, process: u32) {
        self.process = Pid::from_raw(process as i32);
    }

    pub fn end_if_too_long(&self, folder: &Path) {
        let Some(process) = self.process else { return };
        if fs::metadata(folder.join(format!("{NAME}.{}", process.as_raw_pid())))
            .is_ok_and(|it| it.len() > LONGEST_LOG)
        {
            self.has_ended_it.set(kill_process(process, Signal::KILL).is_ok());
        }
    }

    pub fn has_ended_it(&self) -> bool {
        self.has_ended_it.get()
    }
}

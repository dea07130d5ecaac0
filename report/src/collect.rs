//! Builds a [`Report`] from a log's events, merging repeated records and applying suppressions.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;

use crate::event::{MOST_DISTINCT, Stop};
use crate::report::add;
use crate::suppress::Rule;
use crate::{Event, Finding, LeakKind, Report};

/// Reads a saved log into a report. Records that match one of `suppressions` are counted but not listed.
///
/// The findings are every record that the log counts as an error, with repeats merged.
///
/// ```
/// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
/// let report = grindmark_report::read(log.as_bytes(), &[]);
/// assert_eq!(report.findings.len(), 1);
/// ```
pub fn read(input: impl Read, suppressions: &[Rule]) -> Report {
    let mut collector = Collector::default();
    if let Err(stop) = crate::format::try_read(input, &mut |event| collector.take(event)) {
        collector.report.add_problem(stop);
    }
    collector.finish(suppressions)
}

struct Merged {
    finding: Finding,
    records: u64,
    is_warning: bool,
}

#[derive(Default)]
struct Collector {
    report: Report,
    merged: Vec<Merged>,
    by_identity: HashMap<u64, usize>,
    records: u64,
    /// Whether any process counts each `LeakKind` as an error. `None` until some process's log has ended.
    leak_kinds: Option<[bool; 4]>,
    ioctls: u64,
    large_ranges: u64,
}

impl Collector {
    fn take(&mut self, event: Event) -> Result<(), Stop> {
        match event {
            Event::Record { finding, .. } => return self.merge(*finding, false),
            Event::Warning(finding) => return self.merge(*finding, true),
            Event::Repeats { identity, more } => {
                if let Some(&known) = self.by_identity.get(&identity) {
                    add(&mut self.merged[known].finding.count, more);
                }
            }
            Event::Killed { signal, is_finding: false, .. } => {
                self.report.add_problem(format!("{signal} ended the program before its end"));
            }
            Event::End { errors, leak_kinds } => {
                errors
                    .into_iter()
                    .for_each(|it| add(self.report.summary_count.get_or_insert(0), it));
                let counted = self.leak_kinds.get_or_insert([true, false, false, false]);
                leak_kinds.into_iter().for_each(|kind| counted[kind as usize] = true);
            }
            Event::Suppressed { rule, count } if self.report.suppressed.len() < MOST_DISTINCT => {
                add(self.report.suppressed.entry(rule).or_default(), count);
            }
            Event::UnhandledIoctl => self.ioctls += 1,
            Event::LargeRange => self.large_ranges += 1,
            Event::UnknownInstruction(words) => self.report.add_note(format!(
                "Valgrind does not know an instruction: \"{words}\". Build for an older CPU."
            )),
            Event::Note(note) => self.report.add_note(note),
            Event::ToolError(error) => {
                self.records += 1;
                self.report.add_problem(error);
            }
            Event::Problem(problem) => self.report.add_problem(problem),
            Event::Stored(report) => self.report = *report,
            Event::Killed { .. }
            | Event::Started { .. }
            | Event::Unshown { .. }
            | Event::Message { .. }
            | Event::Description(_)
            | Event::Suppressed { .. }
            | Event::ValgrindGaveUp
            | Event::TrackerGaveUp
            | Event::StackOverflow => {}
        }
        Ok(())
    }

    fn merge(&mut self, finding: Finding, is_warning: bool) -> Result<(), Stop> {
        self.records += 1;
        match self.by_identity.entry(finding.identity() ^ u64::from(is_warning)) {
            Entry::Occupied(known) => {
                let known = &mut self.merged[*known.get()];
                known.records += 1;
                add(&mut known.finding.count, finding.count);
                known.finding.signal = known.finding.signal.take().or(finding.signal);
                // Each leak search reports the leak's total again, so keep the largest, and not the sum.
                if finding.leak.map(|it| it.bytes) > known.finding.leak.map(|it| it.bytes) {
                    (known.finding.leak, known.finding.message) = (finding.leak, finding.message);
                }
            }
            Entry::Vacant(_) if self.merged.len() == MOST_DISTINCT => {
                return Err(format!("there are more than {MOST_DISTINCT} distinct findings"));
            }
            Entry::Vacant(place) => {
                place.insert(self.merged.len());
                self.merged.push(Merged { finding, records: 1, is_warning });
            }
        }
        Ok(())
    }

    fn finish(self, suppressions: &[Rule]) -> Report {
        let mut report = self.report;
        let stored = std::mem::take(&mut report.findings);
        let counted = self.leak_kinds.unwrap_or([true, true, true, !stored.is_empty()]);
        if stored.is_empty() && report.tests.is_empty() {
            report.records_read.get_or_insert(self.records);
        }
        let stored =
            stored.into_iter().map(|finding| Merged { finding, records: 1, is_warning: false });

        let mut uncounted = [0; 4];
        for Merged { finding, records, is_warning } in stored.chain(self.merged) {
            if let Some(rule) = suppressions.iter().rfind(|rule| rule.matches(&finding)) {
                add(report.suppressed.entry(rule.name.clone()).or_default(), records);
            } else if let Some(leak) = finding.leak.filter(|leak| !counted[leak.kind as usize]) {
                uncounted[leak.kind as usize] += records;
            } else if is_warning {
                report.warnings.push(finding);
            } else {
                report.findings.push(finding);
            }
        }

        for (kind, count) in LeakKind::ALL.into_iter().zip(uncounted).filter(|(_, it)| *it > 0) {
            let kind = kind.word();
            report.add_note(format!(
                "left out, as no errors to this log: {count} {kind} leak records"
            ));
        }
        if self.ioctls + self.large_ranges > 0 {
            report.add_note(format!(
                "Valgrind's warnings: {} of unhandled ioctls, {} of large address ranges",
                self.ioctls, self.large_ranges
            ));
        }
        report
    }
}

//! Checks a process's records against its `ERROR SUMMARY`.

use crate::LeakKind::{self, Definite, Indirect, Possible, Reachable};
use crate::event::{MOST_DISTINCT, Sink, Stop};
use crate::scan::{number, number_after};
use crate::{Event, Finding};

/// Possible values of `--errors-for-leak-kinds`, likeliest first. A text log does not record it, so we guess.
const LEAK_KINDS: [&[LeakKind]; 7] = [
    &[Definite, Possible],
    &[Definite, Indirect],
    &[Definite, Indirect, Possible],
    &[Definite],
    &[Definite, Indirect, Possible, Reachable],
    &[Definite, Possible, Reachable],
    &[],
];

/// Counts the records that one process has printed.
#[derive(Default)]
pub(super) struct Tally {
    errors: u64,
    leaks: [u64; 4],
    /// Records of file descriptors left open at exit. Only the summary's count shows whether they are errors.
    descriptors: Vec<Finding>,
    /// The number of bytes that the latest leak summary reports as definitely lost.
    pub(super) lost_bytes: u64,
}

impl Tally {
    pub(super) fn count(&mut self, finding: &Finding) {
        match finding.leak {
            Some(leak) => self.leaks[leak.kind as usize] += 1,
            None => self.errors += 1,
        }
    }

    pub(super) fn hold_descriptor(&mut self, finding: Finding) -> Result<(), Stop> {
        self.descriptors.push(finding);
        match self.descriptors.len() > MOST_DISTINCT {
            true => Err(format!("there are more than {MOST_DISTINCT} open descriptors")),
            false => Ok(()),
        }
    }

    /// Sends each held descriptor record to `sink`, as an error if `is_error` accepts it and else as a warning.
    pub(super) fn release_descriptors(
        &mut self,
        is_error: impl Fn(&Finding) -> bool,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        self.descriptors.drain(..).map(Box::new).try_for_each(|finding| match is_error(&finding) {
            true => sink(Event::Record { finding, thread: None }),
            false => sink(Event::Warning(finding)),
        })
    }

    /// Reports a problem if `summary`, the text after `ERROR SUMMARY:`, disagrees with the records we counted.
    /// A forked child's summary includes its parent's earlier errors, so it may be higher by up to `inherited`.
    pub(super) fn check(
        &mut self,
        pid: u64,
        summary: &str,
        inherited: u64,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        let (Some(errors), Some(contexts)) = (number(summary), number_after(summary, " from "))
        else {
            return sink(Event::Problem(format!("process {pid}'s summary can't be read")));
        };
        let shown = |kinds: &[LeakKind]| {
            self.errors + kinds.iter().map(|&kind| self.leaks[kind as usize]).sum::<u64>()
        };
        // From Valgrind 3.23, open descriptors count as errors. An inherited descriptor has no stack trace.
        let opened = self.descriptors.iter().filter(|it| !it.stack.is_empty()).count() as u64;
        let all = self.descriptors.len() as u64;
        let fitting = |slack: u64| {
            let mut guesses =
                LEAK_KINDS.into_iter().flat_map(|it| [(it, all), (it, opened), (it, 0)]);
            guesses
                .find(|(it, more)| (0..=slack).contains(&contexts.wrapping_sub(shown(it) + more)))
        };
        let (leak_kinds, descriptors) = fitting(0).or_else(|| fitting(inherited)).unzip();
        if leak_kinds.is_none() {
            sink(Event::Problem(format!(
                "process {pid}'s summary counts {contexts} distinct errors, but the log shows {}",
                shown(LEAK_KINDS[0])
            )))?;
        }
        if self.lost_bytes > 0 && self.leaks[Definite as usize] == 0 {
            sink(Event::Problem(format!(
                "process {pid} definitely lost {} bytes, but the log does not show where: run it \
                 again with --leak-check=full",
                self.lost_bytes
            )))?;
        }
        let counted = descriptors.unwrap_or(opened);
        self.release_descriptors(|it| counted == all || counted > 0 && !it.stack.is_empty(), sink)?;
        sink(Event::End {
            errors: Some(errors),
            leak_kinds: leak_kinds.unwrap_or(LEAK_KINDS[2]).into(),
        })
    }
}

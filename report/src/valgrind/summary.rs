//! Checks a process's records against its `ERROR SUMMARY`.

use crate::LeakKind::{self, Definite, Indirect, Possible, Reachable};
use crate::event::{Sink, Stop};
use crate::scan::{number, number_after};
use crate::{Event, Finding};

/// What `--errors-for-leak-kinds` may have been, likeliest first. A text log does not say.
const LEAK_KINDS: [&[LeakKind]; 7] = [
    &[Definite, Possible],
    &[Definite, Indirect],
    &[Definite, Indirect, Possible],
    &[Definite],
    &[Definite, Indirect, Possible, Reachable],
    &[Definite, Possible, Reachable],
    &[],
];

/// The records that a process has shown.
#[derive(Default)]
pub(super) struct Tally {
    errors: u64,
    leaks: [u64; 4],
}

impl Tally {
    pub(super) fn count(&mut self, finding: &Finding) {
        match finding.leak {
            Some(leak) => self.leaks[leak.kind as usize] += 1,
            None => self.errors += 1,
        }
    }

    pub(super) fn has_definite_leaks(&self) -> bool {
        self.leaks[Definite as usize] > 0
    }

    /// `summary` is what follows `ERROR SUMMARY:`. A forked child's also counts what its parent
    /// had shown, which is at most `inherited`.
    pub(super) fn check(
        &self,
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
        let fitting = |slack: u64| {
            LEAK_KINDS.into_iter().find(|it| (shown(it)..=shown(it) + slack).contains(&contexts))
        };
        let leak_kinds = fitting(0).or_else(|| fitting(inherited));
        if leak_kinds.is_none() {
            sink(Event::Problem(format!(
                "process {pid}'s summary counts {contexts} distinct errors, but the log shows {}",
                shown(LEAK_KINDS[0])
            )))?;
        }
        sink(Event::End {
            errors: Some(errors),
            leak_kinds: leak_kinds.unwrap_or(LEAK_KINDS[2]).into(),
        })
    }
}

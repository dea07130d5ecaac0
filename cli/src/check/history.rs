//! The history of a finding's address, which a tracker logs if `GRINDMARK_WATCH` has that address.
//!
//! A first pass asks only which regions have had their bytes reused. A test with a finding in one
//! then runs again, with the address watched.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;

use grindmark_report::{Finding, Frame};

use super::hook::MODULE_START;
use crate::findings::placing::is_same_place;
use crate::findings::start_of_block;

pub const VARIABLE: &str = "GRINDMARK_WATCH";
/// The tracker takes no more.
const MOST_ADDRESSES: usize = 16;
/// For one test's histories.
const MOST_RUNS: usize = 6;
/// For a user's own watch, when no finding is at its address.
const MOST_EVENTS: usize = 20;

/// The variable's value.
pub fn setting(addresses: &[u64]) -> String {
    addresses.iter().fold("reuse".into(), |words, address| format!("{words},{address:#x}"))
}

pub fn announcement(test: &str) -> String {
    format!("running {test} again, for the history of an address")
}

/// The regions in which an object has taken the place of a dead one.
#[derive(Default)]
pub struct Reused(Vec<Range<u64>>);

impl Reused {
    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The findings' addresses that may have had another occupant. That does not matter for the
    /// target of a dangling pointer, which `verify` has found while it was the latest.
    pub fn addresses_to_watch<'a>(
        &self,
        findings: impl Iterator<Item = &'a Finding> + Clone,
    ) -> Vec<u64> {
        let targets: Vec<_> =
            findings.clone().filter(|it| it.holder.is_some()).map(start_of_block).collect();
        let wanted =
            findings.filter(|it| it.history.is_empty() && !targets.contains(&start_of_block(it)));
        wanted
            .filter_map(|it| it.address)
            .filter(|at| self.0.iter().any(|it| it.contains(at)))
            .collect()
    }
}

/// What one process has logged for the variable.
#[derive(Default)]
pub struct Watched {
    pub reused: Reused,
    latest_events: VecDeque<String>,
}

impl Watched {
    /// Returns whether the client's message is one of those.
    pub fn take(&mut self, text: &str, stack: &[Frame]) -> bool {
        if let Some(range) = text.strip_prefix("grindmark: watch: reuse in 0x") {
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            self.reused
                .0
                .extend(range.split_once("..0x").and_then(|it| Some(hex(it.0)?..hex(it.1)?)));
        } else if let Some(event) = text.strip_prefix("grindmark: watch ") {
            self.latest_events.drain(..self.latest_events.len().saturating_sub(MOST_EVENTS - 1));
            self.latest_events.push_back(with_stack(event.into(), &stack[..stack.len().min(10)]));
        } else {
            return false;
        }
        true
    }

    pub fn as_note(&self) -> Option<String> {
        let events = Vec::from_iter(self.latest_events.iter().map(String::as_str)).join("\n");
        (!events.is_empty()).then(|| format!("the latest events of {VARIABLE}:\n{events}"))
    }
}

/// A client's message, with a line for each frame.
pub fn with_stack(mut text: String, stack: &[Frame]) -> String {
    let is_hooks = |it: &Frame| it.module.as_deref().is_some_and(|it| it.starts_with(MODULE_START));
    for frame in stack.iter().filter(|it| !is_hooks(it)) {
        let _ = write!(text, "\n    {}", frame.function.as_deref().unwrap_or("?"));
        if let Some((file, line)) = frame.file.as_ref().zip(frame.line) {
            let _ = write!(text, " ({file}:{line})");
        }
    }
    text
}

/// Gives a history to each of one test's findings whose address has had several occupants. `rerun`
/// runs that test with some addresses watched.
///
/// A test that runs alone may get other addresses than it had after other tests, and they also depend on
/// how its start races with the harness's own allocations. So if a finding turns up at a new address, the
/// test runs again with that watched too.
pub fn fetch(mut findings: Vec<&mut Finding>, rerun: impl Fn(&[u64]) -> Option<Vec<Finding>>) {
    findings.truncate(MOST_ADDRESSES);
    let mut addresses: Vec<u64> = findings.iter().filter_map(|it| it.address).collect();
    for _ in 0..MOST_RUNS {
        let Some(seen) = rerun(&addresses) else { return };
        let watched = std::mem::take(&mut addresses);
        for finding in &mut findings {
            let is_twin = |it: &&Finding| is_same_place(it, finding) && it.block == finding.block;
            let Some(twin) = seen.iter().find(is_twin) else { continue };
            addresses.extend(twin.address);
            let arrivals =
                twin.history.iter().filter(|it| ["born", "moved in"].contains(&&*it.event));
            // With no block, the latest occupant has gone too, and its history is all that there is.
            let least = if twin.object.is_some() { 2 } else { 1 };
            if arrivals.count() >= least {
                finding.history.clone_from(&twin.history);
            }
        }
        if addresses.iter().all(|it| watched.contains(it)) {
            return;
        }
        addresses.extend(watched);
        addresses.truncate(MOST_ADDRESSES);
    }
}

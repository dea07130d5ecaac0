//! Groups findings that probably come from one bug. Two findings share a cause if any of these is true:
//!
//! - They have the same kind and line, and their memory is from the same line (one bug that many tests reach).
//!   Leaks must also have the same callers, apart from the tests' own functions.
//! - One is a lost block, and the other is leaked only because that block points at it.
//! - They come from the same call in the same test (such as the loads of an unrolled `memmove`).
//! - They use memory that died at the same line, with the same caller (objects that a collector lost).
//! - They are dangling pointers in the same field, or one is a use of the object that the other points at.
//! - One is a dangling pointer whose holder was allocated during the other's `held_across` call.

use std::collections::HashMap;

use grindmark_report::{Finding, Frame, Holder, LeakKind};

use super::{frames, held, holdings, split_off_holder, start_of_block};

/// Offsets from this value up, outside any named part, are treated as items of one array and so as one field.
const LONGEST_RECORD: u64 = 128;

/// The findings that share one cause, in the report's order. The list is never empty.
pub struct Cause<'a>(pub Vec<&'a Finding>);

impl<'a> Cause<'a> {
    /// Returns the finding to show for this cause: the first that has a test, or else the first of all.
    pub fn example(&self) -> &'a Finding {
        let shown = || self.0.iter().filter(|it| !self.is_held(it));
        shown().find(|it| it.test.is_some()).or(shown().next()).unwrap_or(&self.0[0])
    }

    /// Whether `finding` is leaked only because another of this cause's leaks points at it.
    pub fn is_held(&self, finding: &Finding) -> bool {
        let is_kind = |it: &Finding, kind| it.leak.is_some_and(|it| it.kind == kind);
        is_kind(finding, LeakKind::Indirect)
            && self.0.iter().any(|it| is_kind(it, LeakKind::Definite))
    }

    /// Returns the same cause without the findings that `is_held` accepts, and those findings.
    pub fn split_off_held(&self) -> (Self, Vec<&'a Finding>) {
        let (held, others) = self.0.iter().partition(|it| self.is_held(it));
        (Self(others), held)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |total, it| total.saturating_add(it.count))
    }

    /// Returns the tests that have this cause, without duplicates.
    pub fn tests(&self) -> Vec<&'a str> {
        distinct(self.0.iter().filter_map(|it| Some((&it.suite, it.test.as_deref()?))))
            .into_iter()
            .map(|(_, test)| test)
            .collect()
    }

    /// Returns the principal frames of the other findings, one per source line, omitting the example's line.
    pub fn other_places(&self) -> Vec<&'a Frame> {
        // Skip dangling pointers, whose stack traces only show where `verify` was called.
        let uses = self.0.iter().copied().filter(|it| it.holder.is_none());
        let all = [self.example()].into_iter().chain(uses);
        let places = distinct_lines(all.filter_map(|it| frames::principal(it, &it.stack)));
        places.into_iter().skip(1).collect()
    }

    /// Returns the findings' `held_across` calls, one per source line, with the example's call first.
    pub fn calls(&self) -> Vec<&'a Frame> {
        let all = [self.example()].into_iter().chain(self.0.iter().copied());
        distinct_lines(all.filter_map(|it| it.held_across.as_ref()))
    }

    /// Returns the holders of this cause's dangling pointers, except any at the same place as the example's.
    pub fn other_holders(&self) -> impl Iterator<Item = &'a Holder> {
        let place = |it: &'a Holder| (&it.object, it.offset);
        let example = self.example().holder.as_ref().map(place);
        self.0
            .iter()
            .filter_map(|it| it.holder.as_ref())
            .filter(move |it| Some(place(it)) != example)
    }

    /// Returns the distinct object names in this cause, except the name of the example's object.
    pub fn other_objects(&self) -> Vec<&'a str> {
        let others = self.0.iter().filter(|it| it.object != self.example().object);
        distinct(others.filter_map(|it| it.object.as_deref()))
    }
}

fn distinct<T: Copy + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|&item| seen.insert(item)).collect()
}

fn distinct_lines<'a>(frames: impl Iterator<Item = &'a Frame>) -> Vec<&'a Frame> {
    let mut seen = std::collections::HashSet::new();
    frames.filter(|frame| seen.insert(line(frame))).collect()
}

/// Identifies a frame's location: its file and line, or its function and address if it has no line.
type Line<'a> = (Option<&'a str>, Option<u64>);

fn line(frame: &Frame) -> Line<'_> {
    match frame.line {
        Some(line) => (frame.file.as_deref(), Some(line.into())),
        None => (frame.function.as_deref().or(frame.module.as_deref()), frame.address),
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Lines { kind: &'a str, object: Option<&'a str>, lines: Vec<Line<'a>> },
    Call { kind: &'a str, test: [Option<&'a str>; 2], stack: Vec<Line<'a>> },
    Death(Vec<Line<'a>>),
    Field { holder: &'a str, born_at: Option<&'a str>, part: Option<&'a str>, offset: Option<u64> },
    Target { test: [Option<&'a str>; 2], start: u64, born_at: &'a str },
    HeldAcross { test: [Option<&'a str>; 2], object: Option<&'a str>, call: Line<'a> },
}

fn held_across<'a>(finding: &'a Finding, call: &'a Frame) -> Key<'a> {
    let test = [&finding.suite, &finding.test].map(Option::as_deref);
    Key::HeldAcross { test, object: finding.object.as_deref(), call: line(call) }
}

fn keys(finding: &Finding) -> Vec<Key<'_>> {
    if finding.stack.is_empty() {
        return Vec::new();
    }
    let (kind, is_own) = (finding.kind.as_str(), frames::own_frames(finding));
    let test = [&finding.suite, &finding.test].map(Option::as_deref);
    let target = finding.block.as_ref().filter(|it| it.fate.is_some()).and_then(|block| {
        Some(Key::Target {
            test,
            start: start_of_block(finding)?,
            born_at: block.born_at.as_deref()?,
        })
    });
    if let Some(Holder { object, born_at, part, offset, .. }) = &finding.holder {
        let (born_at, part) = (born_at.as_deref(), part.as_deref());
        let offset = (born_at.is_some() && part.is_none()).then_some(LONGEST_RECORD.min(*offset));
        return target
            .into_iter()
            .chain([Key::Field { holder: object, born_at, part, offset }])
            .collect();
    }
    let mut lines = Vec::from_iter(
        frames::stacks(finding).filter_map(|it| frames::principal(finding, it)).map(line),
    );
    if finding.leak.is_some() {
        // The line that allocated may be in a wrapper that all callers share.
        let test = finding.test.as_deref().and_then(|it| it.rsplit([':', '.']).next());
        let is_test = |it: &Frame| {
            it.function.as_deref().zip(test).is_some_and(|(it, test)| {
                it.split([':', '<']).any(|it| it == test || it.ends_with(&format!("_{test}_Test")))
            })
        };
        let callers = finding.stack.iter().take_while(|it| !is_test(it)).filter(|it| is_own(it));
        lines.extend(distinct(callers.map(line)));
    }
    // Keep leaks of different objects apart: one line may allocate all of a VM's types, each a separate bug.
    let object = finding.object.as_deref().filter(|_| finding.leak.is_some());
    let mut keys = vec![Key::Lines { kind, object, lines }];
    if !["invalid-read", "invalid-write"].contains(&kind) {
        return keys;
    }

    let callers: Vec<_> = finding.stack.iter().skip_while(|it| !is_own(it)).map(line).collect();
    keys.extend(target);
    keys.extend((!callers.is_empty()).then_some(Key::Call { kind, test, stack: callers }));

    if let Some(death) = held::death_of(finding) {
        let first = frames::principal(finding, death).filter(|it| is_own(it));
        let onward = death.iter().skip_while(|it| Some(*it) != first);
        let lines: Vec<_> = onward.filter(|it| is_own(it)).take(2).map(line).collect();
        keys.extend((!lines.is_empty()).then_some(Key::Death(lines)));
    }
    keys
}

/// Groups `findings` by cause. The causes are ordered by their first finding.
pub fn group(findings: &[Finding]) -> Vec<Cause<'_>> {
    // Union-find: `earlier[i]` is the index of an earlier finding with the same cause, or `i` itself.
    let mut earlier: Vec<usize> = (0..findings.len()).collect();
    let first_of = |earlier: &[usize], mut at: usize| {
        while earlier[at] != at {
            at = earlier[at];
        }
        at
    };
    let calls = findings
        .iter()
        .zip(0..)
        .filter_map(|(it, at)| Some((held_across(it, it.held_across.as_ref()?), at)));
    let mut by_key: HashMap<Key<'_>, usize> = calls.collect();
    let holders = holdings::holders(findings);
    for (at, finding) in findings.iter().enumerate() {
        if holders.contains_key(&at) {
            continue;
        }
        let birth = split_off_holder(finding).1.iter().take(1).flat_map(|it| &it.stack);
        let stored = birth.map(|it| held_across(finding, it)).find(|it| by_key.contains_key(it));
        for key in keys(finding).into_iter().chain(stored) {
            let pair = [*by_key.entry(key).or_insert(at), at].map(|it| first_of(&earlier, it));
            earlier[pair[0].max(pair[1])] = pair[0].min(pair[1]);
        }
    }
    let mut causes: Vec<Vec<&Finding>> = vec![Vec::new(); findings.len()];
    for (at, finding) in findings.iter().enumerate() {
        causes[first_of(&earlier, holders.get(&at).copied().unwrap_or(at))].push(finding);
    }
    causes.into_iter().filter(|it| !it.is_empty()).map(Cause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Groups reads of freed blocks, each given as (test, read's lines, free's lines). Returns group sizes.
    fn sizes(reads: &[(&str, &[u32], &[u32])]) -> Vec<usize> {
        let stack = |lines: &[u32]| -> Vec<_> {
            let frame =
                |line| serde_json::json!({"function": "f", "file": "src/a.rs", "line": line});
            lines.iter().map(frame).collect()
        };
        let findings = reads.iter().map(|(test, used, died)| {
            serde_json::from_value(serde_json::json!({
                "kind": "invalid-read", "test": test, "stack": stack(used),
                "block": {"size": 8, "offset": 0, "fate": "freed"},
                "related": [{"message": "Address 0x1 is", "stack": stack(died)}],
            }))
        });
        let findings: Vec<Finding> = findings.map(Result::unwrap).collect();
        group(&findings).iter().map(|it| it.0.len()).collect()
    }

    #[test]
    fn one_bug_reached_by_many_paths_is_one_cause() {
        assert_eq!(sizes(&[("a", &[1, 10], &[2, 10]), ("b", &[1, 20], &[2, 20])]), [2]);
    }

    #[test]
    fn reads_of_what_died_in_one_place_are_one_cause() {
        assert_eq!(sizes(&[("a", &[1], &[5, 6, 7]), ("a", &[2], &[5, 6, 8])]), [2]);
    }

    #[test]
    fn a_pointer_that_was_stored_in_the_call_that_lost_it_has_that_cause() {
        let frame =
            |line: u32| serde_json::json!({"function": "f", "file": "src/a.rs", "line": line});
        let count = |holder_born_at: u32| {
            let findings = serde_json::json!([
                {"kind": "invalid-read", "object": "Array", "stack": [frame(1)], "held_across": frame(7)},
                {"object": "Array", "stack": [frame(2)], "holder": {}, "related": [
                    {"message": "Address 0x1 is", "stack": [frame(4), frame(7)]},
                    {"message": "Address 0x2 is", "stack": [frame(3), frame(holder_born_at)]},
                ]},
            ]);
            group(&serde_json::from_value::<Vec<Finding>>(findings).unwrap()).len()
        };
        assert_eq!((count(7), count(8)), (1, 2));
    }

    #[test]
    fn a_shared_destructor_or_getter_does_not_join_two_bugs() {
        assert_eq!(sizes(&[("a", &[1], &[5, 10]), ("b", &[2], &[5, 20])]), [1, 1]);
        assert_eq!(sizes(&[("a", &[1, 10], &[5]), ("b", &[1, 20], &[6])]), [1, 1]);
    }
}

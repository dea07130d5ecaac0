//! Works out which lost block holds each indirectly lost one.
//!
//! Memcheck says only how many bytes each lost block holds. So we look among the lost blocks of the same test that
//! still have enough bytes unexplained, and take the one whose stack has the most callers in common.

use std::collections::HashMap;

use grindmark_report::{Finding, LeakKind};

/// Maps the position of each indirect leak in `findings` to that of the definite leak that holds it.
pub fn holders(findings: &[Finding]) -> HashMap<usize, usize> {
    let of_kind = |kind: LeakKind| {
        let leaks = findings.iter().enumerate().filter_map(|(at, it)| Some((at, it, it.leak?)));
        leaks.filter(move |it| it.2.kind == kind)
    };
    // For each suite: its lost blocks that hold others, with the bytes that are not yet explained.
    let mut lost = HashMap::<_, Vec<(usize, u64)>>::new();
    for (at, finding, leak) in of_kind(LeakKind::Definite).filter(|it| it.2.indirect_bytes > 0) {
        lost.entry(&finding.suite).or_default().push((at, leak.indirect_bytes));
    }
    let mut held = Vec::from_iter(of_kind(LeakKind::Indirect));
    held.sort_by_key(|it| std::cmp::Reverse(it.2.bytes));
    let holder_of = |(at, finding, leak): (usize, &Finding, grindmark_report::Leak)| {
        let is_of_its_test = |it: usize| {
            findings[it].test.as_ref().zip(finding.test.as_ref()).is_none_or(|(a, b)| a == b)
        };
        let candidates =
            lost.get_mut(&finding.suite)?.iter_mut().filter(|it| it.1 > 0 && is_of_its_test(it.0));
        let (holder, left) = candidates.max_by_key(|(it, left)| {
            (
                findings[*it].test == finding.test,
                *left >= leak.bytes,
                shared_callers(&findings[*it], finding),
                *left == leak.bytes,
            )
        })?;
        // Blocks that were allocated by one line may have several holders. Don't let them use up the first.
        *left = left.checked_sub(leak.bytes).unwrap_or(*left);
        Some((at, *holder))
    };
    held.into_iter().filter_map(holder_of).collect()
}

fn shared_callers(a: &Finding, b: &Finding) -> usize {
    let pairs = a.stack.iter().rev().zip(b.stack.iter().rev());
    pairs.take_while(|(a, b)| (&a.function, a.line) == (&b.function, b.line)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leak(kind: &str, bytes: u64, indirect_bytes: u64, test: &str, caller: &str) -> Finding {
        let leak = serde_json::json!({"kind": kind, "bytes": bytes, "blocks": 1, "indirect_bytes": indirect_bytes});
        serde_json::from_value(
            serde_json::json!({"leak": leak, "test": test, "stack": [{"function": caller}]}),
        )
        .unwrap()
    }

    #[test]
    fn a_block_goes_to_a_holder_in_its_test_that_has_room_and_the_same_caller() {
        let findings = [
            leak("indirect", 10, 0, "a", "open"),
            leak("indirect", 10, 0, "a", "load"),
            leak("indirect", 10, 0, "b", "open"),
            leak("definite", 18, 10, "a", "load"),
            leak("definite", 18, 10, "a", "open"),
            leak("definite", 8, 0, "b", "open"),
        ];
        assert_eq!(holders(&findings), HashMap::from([(0, 4), (1, 3)]));
    }
}

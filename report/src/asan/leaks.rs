//! Parses LeakSanitizer's records, and gives them the shape that Memcheck's have.

use crate::scan::number_after;
use crate::{Finding, Leak, LeakKind};

/// Parses `Direct leak of 77 byte(s) in 1 object(s) allocated from:`.
pub(super) fn read_headline(line: &str) -> Option<Finding> {
    let (bytes, blocks) =
        (number_after(line, "irect leak of ")?, number_after(line, " byte(s) in ")?);
    let kind = if line.contains("Indirect leak") { LeakKind::Indirect } else { LeakKind::Definite };
    Some(Finding {
        leak: Some(Leak { kind, bytes, blocks, indirect_bytes: 0 }),
        ..Finding::default()
    })
}

/// Gives each record of one search its kind and its headline.
///
/// LeakSanitizer does not say how much a lost block holds. So each indirect leak is added to the direct one that has
/// most callers in common with it. It also calls every block of a lost cycle indirect, where Memcheck picks one.
pub(super) fn add_up(mut leaks: Vec<Finding>) -> Vec<Finding> {
    /// Matching takes time for each pair, so a search with more direct leaks than this is left as it is.
    const MOST_MATCHED: usize = 1000;
    const POINTER_BYTES: u64 = 8;
    let is_direct = |it: &Finding| it.leak.is_some_and(|it| it.kind == LeakKind::Definite);
    let can_hold = |it: &Finding| {
        is_direct(it)
            && it.leak.is_some_and(|it| it.direct_bytes() / it.blocks.max(1) >= POINTER_BYTES)
    };
    if !leaks.iter().any(can_hold) {
        let first_of_cycle =
            leaks.iter_mut().find(|it| !is_direct(it)).and_then(|it| it.leak.as_mut());
        first_of_cycle.into_iter().for_each(|it| it.kind = LeakKind::Definite);
    }
    let (mut direct, indirect): (Vec<_>, Vec<_>) = leaks.into_iter().partition(is_direct);
    let can_match = direct.len() <= MOST_MATCHED;
    for (held, bytes) in
        indirect.iter().filter_map(|it| Some((it, it.leak.filter(|_| can_match)?.bytes)))
    {
        let shared = |it: &Finding| {
            it.stack.iter().rev().zip(held.stack.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        if let Some(holder) = direct
            .iter_mut()
            .filter(|it| can_hold(it))
            .max_by_key(|it| shared(it))
            .and_then(|it| it.leak.as_mut())
        {
            (holder.bytes, holder.indirect_bytes) =
                (holder.bytes.saturating_add(bytes), holder.indirect_bytes.saturating_add(bytes));
        }
    }
    direct.into_iter().chain(indirect).map(with_headline).collect()
}

pub(super) fn with_headline(finding: Finding) -> Finding {
    let Some(Leak { kind, bytes, blocks, .. }) = finding.leak else { return finding };
    let how = if kind == LeakKind::Definite { "definitely" } else { "indirectly" };
    let message = format!("{bytes} bytes in {blocks} blocks are {how} lost");
    Finding { kind: format!("leak-{how}-lost"), message, count: 1, ..finding }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_not_put_on_a_block_too_small_to_hold_it() {
        let headlines = |direct: &str| {
            let lines = [direct, "Indirect leak of 200 byte(s) in 2 object(s)"];
            let leaks = add_up(lines.into_iter().filter_map(read_headline).collect());
            Vec::from_iter(leaks.into_iter().map(|it| it.message)).join("; ")
        };
        assert_eq!(
            headlines("Direct leak of 10 byte(s) in 2 object(s)"),
            "10 bytes in 2 blocks are definitely lost; 200 bytes in 2 blocks are definitely lost"
        );
        assert_eq!(
            headlines("Direct leak of 8 byte(s) in 1 object(s)"),
            "208 bytes in 1 blocks are definitely lost; 200 bytes in 2 blocks are indirectly lost"
        );
    }
}

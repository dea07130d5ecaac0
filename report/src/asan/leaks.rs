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
    let is_direct = |it: &Finding| it.leak.is_some_and(|it| it.kind == LeakKind::Definite);
    if !leaks.iter().any(is_direct) {
        leaks
            .iter_mut()
            .take(1)
            .flat_map(|it| &mut it.leak)
            .for_each(|it| it.kind = LeakKind::Definite);
    }
    let (mut direct, indirect): (Vec<_>, Vec<_>) = leaks.into_iter().partition(is_direct);
    let can_match = direct.len() <= MOST_MATCHED;
    for (held, bytes) in
        indirect.iter().filter_map(|it| Some((it, it.leak.filter(|_| can_match)?.bytes)))
    {
        let shared = |it: &Finding| {
            it.stack.iter().rev().zip(held.stack.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        if let Some(holder) =
            direct.iter_mut().max_by_key(|it| shared(it)).and_then(|it| it.leak.as_mut())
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

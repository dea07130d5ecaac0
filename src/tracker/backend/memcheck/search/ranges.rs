//! Sets of addresses, as sorted lists of ranges that do not touch.

use crate::tracker::ledger::Extent;

/// Sorts `ranges`, and joins those that are at most `gap` bytes apart. Returns how many are left, at
/// the start of the slice.
pub(super) fn join(ranges: &mut [Extent], gap: usize) -> usize {
    ranges.sort_unstable_by_key(|it| it.lo);
    let mut count = 0;
    for at in 0..ranges.len() {
        let next = ranges[at];
        if count > 0 && next.lo <= ranges[count - 1].hi.saturating_add(gap) {
            ranges[count - 1] = ranges[count - 1].hull(next);
        } else if !next.is_empty() {
            ranges[count] = next;
            count += 1;
        }
    }
    count
}

/// Returns a `gap` with which [`join`] would reduce `set` to at most `most` ranges.
pub(super) fn gap_to_leave(set: &[Extent], most: usize) -> usize {
    let mut gap = 0;
    while set.windows(2).filter(|it| it[1].lo - it[0].hi > gap).count() >= most {
        gap = 2 * gap + 1;
    }
    gap
}

/// The ranges of `set` that overlap `range`.
pub(super) fn overlapping(set: &[Extent], range: Extent) -> &[Extent] {
    let rest = &set[set.partition_point(|it| it.hi <= range.lo)..];
    &rest[..if range.is_empty() { 0 } else { rest.partition_point(|it| it.lo < range.hi) }]
}

/// Emits each part of `range` that is not in `holes`.
pub(super) fn subtract(mut range: Extent, holes: &[Extent], emit: &mut dyn FnMut(Extent)) {
    for &hole in overlapping(holes, range) {
        let [before, after] = range.outside(hole);
        if !before.is_empty() {
            emit(before);
        }
        range = after;
    }
    if !range.is_empty() {
        emit(range);
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn joining_and_subtracting_agree_with_a_set_of_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut draw = || Extent::new(random.usize(..60), random.usize(..9));
            let (range, mut holes) = (draw(), [draw(), draw(), draw(), draw(), draw(), draw()]);
            let is_in_hole = |at: &usize| holes.iter().any(|it| (it.lo..it.hi).contains(at));
            let expected: Vec<usize> = (range.lo..range.hi).filter(|it| !is_in_hole(it)).collect();

            let (count, mut found) = (join(&mut holes, 0), Vec::new());
            assert!(holes[..count].windows(2).all(|it| it[0].hi < it[1].lo));
            subtract(range, &holes[..count], &mut |it| found.extend(it.lo..it.hi));
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_small_gap_is_bridged() {
        let mut ranges = [Extent::new(30, 5), Extent::new(0, 10), Extent::new(14, 6)];
        assert_eq!(join(&mut ranges, 4), 2);
        assert_eq!(ranges[..2], [Extent::new(0, 20), Extent::new(30, 5)]);
        assert_eq!([1, 2].map(|most| gap_to_leave(&ranges[..2], most)), [15, 0]);
    }
}

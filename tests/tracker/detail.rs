//! `GRINDMARK_DETAIL=checks`: the same findings, with no names in garbage regions.

use grindmark::{Name, Tracker, Unreachable};
use testkit::{Run, heap};

use crate::common;

const PAIR: Name = Name::from_static("Pair");
const UNNAMED: &str = "grindmark_names_need_GRINDMARK_DETAIL_full";

fn checks() -> Run {
    Run::new(&["--track-origins=yes"]).env("GRINDMARK_DETAIL", "checks")
}

#[test]
fn a_stale_read_and_an_unwritten_byte_say_how_to_get_names() {
    let log = checks().closure(|| {
        let (start, tracker) = (heap(4096), Tracker::new());
        tracker.add_region_with(start, 4096, Unreachable::Garbage);
        tracker.alloc(start, 24, PAIR);
        testkit::branch_on(start);
        tracker.reset();
        testkit::read(start);
    });
    let [unwritten, stale] = log.expect();
    unwritten.has(&["Uninitialised value was created", UNNAMED]);
    stale.has(&["Invalid read", "0 bytes inside a block of size 4,096", UNNAMED]).lacks("Pair");
}

/// The leak search skips a heap block that holds a chunk, and the other region's object is one.
#[test]
fn what_an_unnamed_object_points_at_is_no_leak_but_a_promoted_object_can_be() {
    let log = checks().closure(|| {
        static TRACKER: Tracker = Tracker::new();
        let (start, tracker) = (heap(4096), &TRACKER);
        let old = start.wrapping_add(2048);
        tracker.add_region_with(start, 2048, Unreachable::Garbage);
        tracker.add_region(old, 2048);
        for offset in [64, 128] {
            tracker.alloc_zeroed(start.wrapping_add(offset), 24, PAIR);
        }
        // SAFETY: the object is live, and aligned.
        unsafe { start.add(64).cast_mut().cast::<Box<[u8; 99]>>().write(Box::new([0; 99])) };
        let (from, to) = (start.wrapping_add(128), old.wrapping_add(64));
        tracker.relocate(from, to, common::copy(from, to, 24));
        common::forget_addresses();
    });
    let [leak] = log.expect();
    leak.has(&["24 bytes in 1 blocks are definitely lost", "Pair (born at"]);
}

#[test]
fn a_region_gets_its_names_once_another_is_nested_in_it() {
    let log = checks().closure(|| {
        let (start, outer, inner) = (heap(64 << 10), Tracker::new(), Tracker::new());
        outer.add_region_with(start, 64 << 10, Unreachable::Garbage);
        (0..1000).for_each(|number| outer.alloc_zeroed(start.wrapping_add(64 * number), 64, PAIR));
        inner.add_region(start, 64);
        inner.alloc_zeroed(start, 8, Name::from_static("Cell"));
        // A search aborts Valgrind if any two chunks overlap.
        grindmark::memcheck::search_leaks(grindmark::memcheck::LeakReport::Summary).unwrap();
        common::describe(start);
        common::describe(start.wrapping_add(64 * 999));
    });
    log.expect::<0>();
    let [cell, pair] = log.descriptions();
    cell.has(&["Cell (born at"]);
    pair.has(&["Pair (born at"]);
}

#[test]
fn a_level_that_is_not_known_is_said_and_keeps_the_names() {
    let log = Run::new(&[]).env("GRINDMARK_DETAIL", "fast").closure(|| {
        let (start, tracker) = (heap(64), Tracker::new());
        tracker.add_region_with(start, 64, Unreachable::Garbage);
        tracker.alloc(start, 24, PAIR);
        common::describe(start);
    });
    log.assert_has("GRINDMARK_DETAIL is neither");
    log.descriptions::<1>()[0].has(&["Pair (born at"]);
}

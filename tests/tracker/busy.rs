//! What a nursery gives up once it is busy, and what it keeps.

use std::hint::black_box;

use crate::common::{describe, mapped};
use grindmark::{Name, Tracker, Unreachable};
use testkit::{Log, Run};

const OBJECTS: usize = 6000;
/// How many bytes of dead objects lose their names at once.
const PAGE: usize = 8192;

#[inline(never)]
fn give_birth(tracker: &Tracker, at: *const u8) {
    tracker.alloc(at, 64, Name::from_static("Pair"));
    black_box(());
}

#[inline(never)]
fn evacuate(tracker: &Tracker, from: *const u8, to: *const u8) {
    tracker.relocate(from, to, || ());
    black_box(());
}

/// After several collections, describes a survivor and three dead objects ahead of the allocator.
fn collect(run: Run) -> Log {
    run.closure(|| {
        let (tracker, nursery, survivors) =
            (Tracker::new(), mapped(64 * OBJECTS + PAGE), mapped(64 * OBJECTS));
        let nursery = nursery.wrapping_add(nursery.align_offset(PAGE));
        tracker.add_region_with(nursery, 64 * OBJECTS, Unreachable::Garbage);
        tracker.add_region_with(survivors, 64 * OBJECTS, Unreachable::Garbage);
        let at = |slot: usize| nursery.wrapping_add(64 * slot);
        for _ in 0..4 {
            (0..OBJECTS).for_each(|slot| give_birth(&tracker, at(slot)));
            tracker.reset_region(survivors);
            (0..OBJECTS / 10)
                .for_each(|it| evacuate(&tracker, at(10 * it), survivors.wrapping_add(64 * it)));
            tracker.reset_region(nursery);
        }
        // The last of these is the first object of its page.
        (0..=640).for_each(|slot| give_birth(&tracker, at(slot)));
        [survivors, at(641), at(768), at(770)].into_iter().for_each(describe);
    })
}

#[test]
fn a_busy_region_names_all_but_the_dead_of_the_page_that_is_being_reused() {
    let log = collect(Run::new(&[]));
    log.assert_clean();
    let [survivor, same_page, reset, moved] = log.descriptions();
    survivor.has(&[
        ": Pair (born at tests/tracker/busy.rs:",
        "; last moved or renamed here)",
        "evacuate",
    ]);
    same_page.lacks("Pair");
    reset.has(&["0 bytes inside a block of size 64 ", ": Pair (reset; "]);
    moved.has(&["0 bytes inside a block of size 64 ", ": Pair (moved; ", "evacuate"]);
}

#[test]
fn the_environment_can_keep_every_description() {
    let log = collect(Run::new(&[]).env("GRINDMARK_BUSY_AFTER", "never"));
    let [survivor, same_page, ..] = log.descriptions::<4>();
    survivor.has(&[": Pair (born at", "give_birth"]).lacks("last moved");
    same_page.has(&[": Pair (reset; "]);
}

//! Whatever a tracker does, Memcheck's queue of freed blocks keeps the program's own.

use std::hint::black_box;

use crate::common::mapped;
use grindmark::{Name, Tracker, Unreachable};
use testkit::{Run, read};

const OBJECT: Name = Name::from_static("Object");

/// Frees a small and a large block, runs `work`, and asserts that reads of both are still found.
#[track_caller]
fn stale_reads_are_found_after(work: impl FnOnce(&Tracker, *const u8)) {
    stale_reads_are_found_in(Run::new(&[]), work);
}

#[track_caller]
fn stale_reads_are_found_in(run: Run, work: impl FnOnce(&Tracker, *const u8)) {
    const SIZES: [usize; 2] = [200, 2_000_000];
    let log = run.closure(|| {
        let (tracker, start) = (Tracker::new(), mapped(1 << 26));
        tracker.add_region_with(start, 1 << 26, Unreachable::Garbage);
        let blocks = SIZES.map(|size| black_box(vec![1u8; size]));
        let stale = blocks.each_ref().map(|block| block.as_ptr());
        drop(blocks);
        work(&tracker, start);
        // These would take the blocks' addresses, had the blocks left the queue.
        let others = [SIZES; 8].map(|sizes| sizes.map(|size| black_box(vec![0u8; size])));
        read(stale[0]);
        read(stale[1]);
        drop(others);
    });
    let [small, large] = log.expect();
    small.has(&["0 bytes inside a block of size 200 free'd"]);
    large.has(&["0 bytes inside a block of size 2,000,000 free'd"]);
}

fn churn(tracker: &Tracker, at: *const u8, size: usize) {
    for _ in 0..20_000 {
        tracker.alloc(at, size, OBJECT);
        tracker.free(at);
    }
}

#[test]
fn a_nested_arena() {
    stale_reads_are_found_after(|tracker, start| {
        churn(tracker, start.wrapping_add(128), 32);
        tracker.alloc(start.wrapping_add(8192), 4000, OBJECT);
        Tracker::new().add_region(start.wrapping_add(8192), 4000);
    });
}

#[test]
fn handing_back_a_busy_region() {
    stale_reads_are_found_after(|tracker, start| {
        churn(tracker, start.wrapping_add(128), 32);
        tracker.remove_region(start);
    });
}

#[test]
fn freeing_more_than_the_queue_holds() {
    stale_reads_are_found_after(|tracker, start| {
        churn(tracker, start.wrapping_add(128), 4000);
        tracker.alloc(start, 50 << 20, OBJECT);
        tracker.free(start);
    });
}

#[test]
fn collecting_more_than_the_queue_holds() {
    stale_reads_are_found_after(|tracker, start| {
        let at = |slot: usize| start.wrapping_add(slot * 256);
        for _ in 0..40 {
            (0..5000).for_each(|slot| tracker.alloc(at(slot), 256, OBJECT));
            (0..500).for_each(|slot| tracker.relocate(at(slot * 10), at(5000 + slot), || ()));
            tracker.reset();
        }
    });
}

#[test]
fn with_a_larger_queue_or_with_origins() {
    let option = "--freelist-vol=100000000";
    for run in [
        Run::new(&[option]),
        Run::new(&[]).env("VALGRIND_OPTS", option),
        Run::new(&["--track-origins=yes"]),
    ] {
        stale_reads_are_found_in(run, |tracker, start| {
            for _ in 0..100 {
                tracker.alloc(start, 1 << 18, OBJECT);
                tracker.free(start);
            }
        });
    }
}

//! Bytes that the allocator has opened for itself, while objects move and die in them.

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use crate::common::copy;
use grindmark::{Name, Tracker, Unreachable};
use testkit::{Run, branch_on, fill, heap, memcheck, read};

const OBJECT: Name = Name::from_static("Object");

fn arena(len: usize) -> (Tracker, impl Fn(usize) -> *const u8 + Sync) {
    let (tracker, start) = (Tracker::new(), heap(len) as usize);
    tracker.add_region_with(start as *const u8, len, Unreachable::Garbage);
    (tracker, move |offset| (start + offset) as *const u8)
}

#[test]
fn an_access_lasts_through_moves_frees_and_resets() {
    let log = memcheck(|| {
        let (tracker, at) = arena(4096);
        (0..40).for_each(|slot| tracker.alloc(at(32 * slot), 32, OBJECT));
        tracker.access(at(0), 1024, || {
            tracker.relocate(at(0), at(2048), copy(at(0), at(2048), 32));
            branch_on(at(0));
            tracker.free(at(32));
            branch_on(at(32));
            tracker.reset_region(at(0));
            branch_on(at(1023));
            read(at(1024));
        });
        read(at(0));
    });
    let [outside, after] = log.expect();
    outside.has(&[": Object (reset; "]);
    after.has(&[": Object (moved; "]);
}

#[test]
fn an_exposed_header_stays_open_and_the_rest_of_the_object_closes() {
    let log = memcheck(|| {
        let (tracker, at) = arena(4096);
        for offset in [0, 32] {
            tracker.alloc(at(offset), 32, OBJECT);
            tracker.expose(at(offset), 8);
        }
        tracker.relocate(at(0), at(2048), || ());
        tracker.free(at(32));
        tracker.access(at(0), 64, || ());
        [0, 7, 32].into_iter().for_each(|offset| branch_on(at(offset)));
        read(at(8));
        // A new object ends the exposure.
        tracker.alloc(at(32), 16, OBJECT);
        tracker.free(at(32));
        read(at(32));
    });
    let [rest, reused] = log.expect();
    rest.has(&["8 bytes inside a block of size 32 ", ": Object (moved; "]);
    reused.has(&["0 bytes inside a block of size 16 ", ": Object (freed; "]);
}

#[test]
fn a_second_thread_reads_headers_during_many_moves() {
    // Valgrind changes threads after a count of blocks, and an optimised move takes few of those.
    const MOVES: usize = if cfg!(debug_assertions) { 20_000 } else { 100_000 };
    let log = Run::new(&["--fair-sched=yes"]).closure(|| {
        let (tracker, at) = arena(64 * MOVES);
        let (current, is_done, reads) =
            (AtomicUsize::new(0), AtomicBool::new(false), AtomicUsize::new(0));
        (0..MOVES).for_each(|slot| tracker.alloc_zeroed(at(32 * slot), 32, OBJECT));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    branch_on(at(current.load(SeqCst)));
                    reads.fetch_add(1, SeqCst);
                    thread::yield_now();
                }
            });
            for from in (0..MOVES).map(|slot| 32 * slot) {
                current.store(from, SeqCst);
                tracker.expose(at(from), 8);
                tracker.relocate(at(from), at(from + 32 * MOVES), || ());
            }
            is_done.store(true, SeqCst);
        });
        assert!(reads.into_inner() > 10);
    });
    log.assert_clean();
}

#[test]
fn pairs_leave_the_tracker_free_to_be_borrowed() {
    struct Heap(Tracker, usize);
    impl Heap {
        fn copy(&mut self, from: *const u8, to: *const u8) {
            copy(from, to, 16)();
            self.1 += 16;
        }
    }
    let log = memcheck(|| {
        let (tracker, at) = arena(4096);
        let mut heap = Heap(tracker, 0);
        heap.0.alloc_zeroed(at(0), 16, OBJECT);
        let moving = heap.0.begin_move(at(0), at(64));
        heap.copy(at(0), at(64));
        heap.0.end_move(moving);
        let moving = heap.0.begin_reallocate(at(64), at(128), 24);
        heap.copy(at(64), at(128));
        drop(moving);
        branch_on(at(128 + 15));
        branch_on(at(128 + 16));

        // They overlap, and end in the order that they began.
        let (first, second) = (heap.0.begin_access(at(0), 16), heap.0.begin_access(at(8), 72));
        heap.0.end_access(first);
        heap.copy(at(8), at(64));
        read(at(7));
        heap.0.end_access(second);
        read(at(64));
    });
    let [grown, first, second] = log.expect();
    grown.has(&["Conditional jump"]);
    first.has(&["7 bytes inside", ": Object (moved; ", "pairs_leave_the_tracker"]);
    second.has(&["0 bytes inside", ": Object (moved; "]);
}

#[test]
fn access_to_all_opens_only_the_trackers_regions_and_only_meanwhile() {
    let log = memcheck(|| {
        let ((tracker, at), (_other, elsewhere)) = (arena(4096), arena(64));
        let (added, block) = (heap(64), black_box(vec![0u8; 8]));
        let stale = block.as_ptr();
        drop(block);
        tracker.alloc(at(0), 32, OBJECT);
        tracker.access_all(|| {
            tracker.free(at(0));
            tracker.add_region(added, 64);
            tracker.access_all(|| fill(at(0), 4096));
            branch_on(at(8));
            fill(added, 64);
            read(stale);
            read(elsewhere(0));
        });
        read(at(8));
        read(added);
    });
    let [freed_block, other_tracker, dead, in_added] = log.expect();
    freed_block.has(&["block of size 8 free'd"]);
    other_tracker.has(&["block of size 64 alloc'd"]);
    dead.has(&[": Object (freed; "]);
    in_added.has(&["block of size 64 alloc'd"]);
}

#[test]
fn an_access_to_all_that_never_ends_is_not_passed_over() {
    let log = memcheck(|| std::mem::forget(arena(64).0.begin_access_all()));
    log.assert_has("grindmark: not checked: an access, an access_all or a move was never ended");
}

#[test]
fn an_access_or_a_move_that_is_never_ended_is_not_clean() {
    for kind in ["access", "move"] {
        let log = testkit::Run::new(&[]).env("KIND", kind).closure(|| {
            let (tracker, start) = (Tracker::new(), heap(64));
            tracker.add_region(start, 64);
            tracker.alloc(start, 8, Name::new("Word"));
            match &*std::env::var("KIND").unwrap() {
                "access" => std::mem::forget(tracker.begin_access(start, 64)),
                _ => std::mem::forget(tracker.begin_move(start, start.wrapping_add(8))),
            }
        });
        log.assert_has(
            "grindmark: not checked: an access, an access_all or a move was never ended",
        );
    }
}

//! What a tracker promises under AddressSanitizer, beyond what the model shows.

mod interruptions;

use std::hint::black_box;

use grindmark::{Name, Quarantine, Tracker, Unreachable};
use testkit::asan::{self, Log};
use testkit::{fill, heap, read};

use crate::common::{copy, mapped};

const PAIR: Name = Name::from_static("Pair");

fn tracker_over(start: *const u8, len: usize) -> Tracker {
    let tracker = Tracker::new();
    tracker.add_region(start, len);
    tracker
}

#[test]
fn a_birth_survives_moves() {
    #[inline(never)]
    fn give_birth(tracker: &Tracker, at: *const u8) {
        tracker.alloc(at, 24, PAIR.with_parts(&[("car", 0..8), ("cdr", 8..24)]));
    }
    #[inline(never)]
    fn promote(tracker: &Tracker, from: *const u8) {
        tracker.relocate(from, from.wrapping_add(64), copy(from, from.wrapping_add(64), 24));
    }
    let [moved, freed] = asan::closure(|| {
        let start = heap(4096);
        let tracker = tracker_over(start, 4096);
        give_birth(&tracker, start);
        promote(&tracker, start);
        promote(&tracker, start.wrapping_add(64));
        read(start.wrapping_add(72));
        tracker.free(start.wrapping_add(128));
        fill(start.wrapping_add(128), 1);
    })
    .expect();
    let place = "is Pair.cdr, 8 bytes inside Pair (24 bytes), which was moved; born at tests/";
    moved.has(&["READ of size 1", place, "born here:", "give_birth", "moved here:", "promote"]);
    freed.has(&["WRITE", "which was freed", "born here:", "give_birth", "freed here:"]);
}

#[test]
fn the_allocators_own_mistakes_are_errors() {
    let [twice, overlap, outside, leak] = asan::closure(|| {
        let start = heap(4096);
        let tracker = tracker_over(start, 1024);
        tracker.alloc(start, 24, PAIR);
        (0..2).for_each(|_| tracker.free(start));
        (0..2).for_each(|_| tracker.alloc(start, 16, PAIR));
        tracker.alloc(start.wrapping_add(2048), 8, PAIR);
        assert_eq!(tracker.census().unwrap().get("Pair").bytes, 16);
        assert_eq!(tracker.report_leaks(), Ok(1));
    })
    .expect();
    twice.has(&["no live object starts here", "inside Pair (24 bytes), which was freed"]);
    overlap.has(&["object overlaps a live object"]);
    outside.has(&["outside every region"]);
    leak.has(&["never freed", "inside Pair (16 bytes)"]);
}

#[test]
fn openings_and_a_quarantine_work_and_requests_do_nothing() {
    let [after_window, after_all] = asan::closure(|| {
        let start = heap(4096);
        let tracker = tracker_over(start, 4096);
        tracker.alloc(start, 24, PAIR);
        tracker.free(start);
        assert_eq!(Quarantine::new(100).hold(start, 24), None);
        assert!(!grindmark::valgrind::is_running());
        tracker.access(start, 8, || read(start));
        read(start);
        tracker.access_all(|| fill(start, 4096));
        read(start.wrapping_add(8));
        tracker.expose(start, 8);
        read(start);
    })
    .expect();
    after_window.has(&["0 bytes inside Pair"]);
    after_all.has(&["8 bytes inside Pair"]);
}

#[test]
fn no_poison_outlives_a_region() {
    static mut IN_A_STATIC: [u64; 512] = [0; 512];
    let [stale] = asan::closure(|| {
        let mut on_the_stack = [0u64; 512];
        let others = [(&raw mut IN_A_STATIC).cast(), black_box(&mut on_the_stack).as_ptr().cast()];
        for start in [heap(4096), mapped(4096)].into_iter().chain(others) {
            tracker_over(start, 4096).alloc(start, 20, PAIR);
            fill(start, 4096);
            let tracker = tracker_over(start.wrapping_add(3), 4090);
            tracker.resize_region(start.wrapping_add(3), 1001);
            fill(start.wrapping_add(1004), 3000);
            tracker.remove_region(start.wrapping_add(3));
            fill(start, 4096);
        }
        // Removing a region must not open a block that has been freed.
        let block = black_box(vec![0u8; 4096]);
        let (start, tracker) = (block.as_ptr(), tracker_over(block.as_ptr(), 4096));
        tracker.retire();
        drop((block, tracker));
        read(start);
    })
    .expect();
    stale.has(&["heap-use-after-free"]);
}

#[test]
fn a_block_is_a_leak_only_if_no_live_object_points_at_it() {
    static TRACKER: Tracker = Tracker::new();
    let [leaks] = asan::closure(|| {
        let link = || {
            for start in [mapped(4096), heap(4096)] {
                TRACKER.add_region_with(start, 4096, Unreachable::Garbage);
                for (object, size) in [(start, 111), (start.wrapping_add(8), 222)] {
                    TRACKER.alloc(object, 8, PAIR);
                    // SAFETY: the object is live, and aligned.
                    unsafe {
                        object.cast::<*const u8>().cast_mut().write(vec![0u8; size].leak().as_ptr())
                    };
                }
                TRACKER.free(start.wrapping_add(8));
            }
        };
        // The thread takes the stale addresses on its stack with it.
        std::thread::spawn(link).join().unwrap();
    })
    .expect();
    leaks.has(&["SUMMARY: AddressSanitizer: 444 byte(s) leaked in 2 allocation"]);
}

#[test]
fn a_program_that_takes_the_callback_can_ask_for_the_description() {
    let [report] = asan::closure(|| {
        #[cfg(under_asan)]
        {
            static TRACKER: Tracker = Tracker::new();
            unsafe extern "C" {
                safe fn __asan_set_error_report_callback(callback: extern "C" fn(*const u8));
                safe fn __asan_get_report_address() -> *const u8;
            }
            extern "C" fn on_report(_: *const u8) {
                eprintln!(
                    "OURS {}",
                    TRACKER.describe(__asan_get_report_address()).unwrap().unwrap()
                );
            }
            __asan_set_error_report_callback(on_report);
            let start = heap(64);
            TRACKER.add_region(start, 64);
            TRACKER.alloc(start, 24, PAIR);
            TRACKER.reset();
            read(start);
        }
    })
    .expect();
    report.has(&["OURS 0 bytes inside Pair (24 bytes), which was reset"]).lacks("born here:");
}

#[test]
fn the_example_vms_bugs_are_named() {
    let vm = asan::build(["--example", "nursery_vm"]);
    let run = |bug: &[&str]| Log::of(asan::command(&vm).args(bug).args(["--depth", "3"]));
    run(&[]).expect::<0>();
    run(&["--stress", "--rounds", "1"]).expect::<0>();
    for (bug, parts) in [
        (
            "missed-root",
            ["8 bytes inside Closure (24 bytes), which was moved", "eval.rs", "collect"],
        ),
        (
            "missed-barrier",
            ["Tally.count, 8 bytes inside Tally, points at Pair", "builtins.rs", "reset here"],
        ),
        ("late-read", ["inside String", "which was reset", "eval.rs"]),
        (
            "read-after-reset",
            ["8 bytes inside String (22 bytes), which was reset", "eval.rs", "nursery.rs"],
        ),
        ("overrun", ["WRITE of size 1", "0 bytes after String (30 bytes)", "builtins.rs"]),
        ("underrun", ["READ", "8 bytes before Tally (24 bytes)", "builtins.rs"]),
        (
            "double-free",
            ["no live object starts here", "String (13 bytes), which was freed", "sweep"],
        ),
    ] {
        run(&[bug]).reports().first().unwrap_or_else(|| panic!("{bug} was missed")).has(&parts);
    }
}

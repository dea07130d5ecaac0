//! A region's memory is protected, mapped anew, unmapped or freed.

mod common;

use std::sync::atomic::{AtomicUsize, Ordering};

use common::mapped;
use grindmark::{Name, Span, Tracker, Unreachable, memcheck};
use libc::{MAP_ANON, MAP_FIXED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};
use testkit::{Log, branch_on, fill, heap, memcheck, read};

const OBJECT: Name = Name::from_static("Object");
const PAGE: usize = 4096;
const WRITABLE: i32 = PROT_READ | PROT_WRITE;

fn protect(at: *const u8, len: usize, access: i32) {
    // SAFETY: tests pass pages of their own.
    assert_eq!(unsafe { libc::mprotect(at as *mut _, len, access) }, 0);
}

fn protect_by_raw_call(at: *const u8, len: usize) {
    // SAFETY: as in `protect`.
    assert_eq!(unsafe { libc::syscall(libc::SYS_mprotect, at, len, WRITABLE) }, 0);
}

fn map_at(at: *const u8, len: usize, access: i32, flags: i32) -> *const u8 {
    // SAFETY: as in `protect`.
    unsafe { libc::mmap(at as *mut _, len, access, MAP_PRIVATE | MAP_ANON | flags, -1, 0) }.cast()
}

fn unmap(at: *const u8, len: usize) {
    // SAFETY: as in `protect`.
    assert_eq!(unsafe { libc::munmap(at as *mut _, len) }, 0);
}

/// A region of 16 pages that are reserved and not committed.
fn reserved() -> (Tracker, impl Fn(usize) -> *const u8) {
    let (tracker, start) = (Tracker::new(), map_at(std::ptr::null(), 16 * PAGE, PROT_NONE, 0));
    tracker.add_region_with(start, 16 * PAGE, Unreachable::Garbage);
    (tracker, move |offset| start.wrapping_add(offset))
}

#[track_caller]
fn assert_says_nothing(log: &Log) {
    assert!(!log.text.contains("grindmark: "), "{}", log.text);
}

#[test]
fn committed_pages_are_off_limits_until_they_are_allocated() {
    let log = memcheck(|| {
        let (tracker, at) = reserved();
        // The kernel rounds the length up.
        protect(at(0), PAGE + 1, WRITABLE);
        tracker.alloc_zeroed(at(PAGE), 64, OBJECT);
        read(at(PAGE + 63));
        read(at(PAGE + 64));
        map_at(at(4 * PAGE), PAGE, WRITABLE, MAP_FIXED);
        read(at(4 * PAGE));
    });
    assert_says_nothing(&log);
    log.expect::<2>().iter().for_each(|record| _ = record.has(&["Invalid read"]));
}

#[test]
fn a_change_of_protection_keeps_the_dead_closed_and_the_live_as_they_were() {
    let log = memcheck(|| {
        let (tracker, at) = reserved();
        protect(at(0), PAGE, WRITABLE);
        (0..3).for_each(|slot| tracker.alloc(at(32 * slot), 32, OBJECT));
        fill(at(0), 8);
        tracker.free(at(32));
        tracker.free(at(64));
        tracker.expose(at(64), 8);
        protect(at(0), PAGE, PROT_NONE);
        protect(at(0), PAGE, PROT_READ);
        branch_on(at(7));
        branch_on(at(64));
        branch_on(at(8));
        read(at(40));
    });
    let [undefined, dead] = log.expect();
    undefined.has(&["Conditional jump"]);
    dead.has(&["8 bytes inside a block of size 32 ", ": Object (freed; "]);
}

#[test]
fn each_way_to_decommit_and_commit_again_keeps_the_dead_closed() {
    let log = memcheck(|| {
        let (tracker, at) = reserved();
        protect(at(0), 16 * PAGE, WRITABLE);
        (0..16).for_each(|page| tracker.alloc(at(page * PAGE), 16 + page, OBJECT));
        tracker.reset();
        map_at(at(0), PAGE, WRITABLE, MAP_FIXED);
        read(at(0));
        map_at(at(PAGE), PAGE, PROT_NONE, MAP_FIXED);
        protect(at(PAGE), PAGE, WRITABLE);
        read(at(PAGE));
        unmap(at(2 * PAGE), PAGE);
        assert_eq!(map_at(at(2 * PAGE), PAGE, WRITABLE, 0), at(2 * PAGE));
        read(at(2 * PAGE));
    });
    assert_says_nothing(&log);
    for (record, size) in log.expect::<3>().iter().zip([16, 17, 18]) {
        record.has(&[&format!("0 bytes inside a block of size {size} "), ": Object (reset; "]);
    }
}

#[test]
fn a_mapping_that_shrinks_and_grows_in_place_keeps_the_dead_closed() {
    const LARGE: usize = 1 << 26;
    let log = memcheck(|| {
        // Valgrind can't grow a mapping that it has joined to a neighbour with the same access.
        let (tracker, start) = (Tracker::new(), map_at(std::ptr::null(), LARGE, PROT_READ, 0));
        tracker.add_region(start, LARGE);
        tracker.alloc(start.wrapping_add(LARGE - 16), 16, OBJECT);
        tracker.reset();
        for (old, new) in [(LARGE, PAGE), (PAGE, LARGE)] {
            // SAFETY: the pages are the test's own.
            assert_eq!(unsafe { libc::mremap(start as *mut _, old, new, 0) }, start as *mut _);
        }
        read(start.wrapping_add(LARGE - 1));
    });
    log.expect::<1>()[0].has(&[": Object (reset; "]);
}

#[test]
fn a_nested_region_is_closed_again_too() {
    let log = memcheck(|| {
        let ((outer, at), inner) = (reserved(), Tracker::new());
        outer.alloc(at(0), 2 * PAGE, OBJECT);
        inner.add_region(at(0), 2 * PAGE);
        inner.alloc(at(8), 24, Name::from_static("Inner"));
        inner.reset();
        protect(at(0), 16 * PAGE, WRITABLE);
        read(at(8));
    });
    log.expect::<1>()[0].has(&[": Inner (reset; "]);
}

#[test]
fn a_write_barrier_may_unprotect_a_page_from_its_fault_handler() {
    static PAGE_START: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn unprotect(_: i32) {
        protect(PAGE_START.load(Ordering::Relaxed) as *const u8, PAGE, WRITABLE);
    }
    let run = testkit::Run::new(&["--px-default=allregs-at-mem-access"]);
    let log = run.closure(|| {
        let (tracker, at) = reserved();
        PAGE_START.store(at(0) as usize, Ordering::Relaxed);
        // SAFETY: the handler makes only a system call.
        unsafe { libc::signal(libc::SIGSEGV, unprotect as *const () as usize) };
        protect(at(0), PAGE, PROT_READ);
        tracker.alloc(at(0), 16, OBJECT);
        fill(at(0), 16);
        read(at(16));
    });
    log.expect::<1>()[0].has(&["Invalid read"]);
}

#[test]
fn a_raw_system_call_is_covered_by_remap() {
    let log = memcheck(|| {
        let (tracker, at) = reserved();
        tracker.remap(at(0), 1, || protect_by_raw_call(at(0), 1));
        tracker.alloc(at(0), 64, OBJECT);
        tracker.reset();
        tracker.remap(at(0), PAGE, || protect_by_raw_call(at(0), PAGE));
        read(at(8));
    });
    assert_says_nothing(&log);
    log.expect::<1>()[0].has(&[": Object (reset; "]);
}

const UNSEEN: &str = "grindmark: not checked: the dead memory at 0x";

#[test]
fn a_raw_commit_is_noticed_and_closed_again() {
    let log = memcheck(|| {
        let (tracker, at) = reserved();
        protect_by_raw_call(at(0), PAGE);
        tracker.alloc(at(0), 64, OBJECT);
        read(at(64));
    });
    log.assert_has(UNSEEN);
    log.expect::<1>()[0].has(&["Invalid read"]);
}

#[test]
fn a_raw_call_after_the_last_object_is_noticed_at_the_drop_or_at_exit() {
    for ending in ["drop", "exit"] {
        let log = testkit::Run::new(&[]).env("ENDING", ending).closure(|| {
            let (tracker, at) = reserved();
            tracker.alloc(at(5 * PAGE), 64, OBJECT);
            tracker.reset();
            protect_by_raw_call(at(5 * PAGE), PAGE);
            if std::env::var("ENDING").unwrap() == "exit" {
                std::mem::forget(tracker);
            }
        });
        log.assert_has(UNSEEN);
    }
}

#[test]
fn bytes_that_the_program_opens_by_hand_stay_open() {
    memcheck(|| {
        let (tracker, at) = reserved();
        protect(at(0), PAGE, WRITABLE);
        memcheck::make_defined(Span::new(at(0), PAGE));
        tracker.alloc(at(0), 64, OBJECT);
        protect(at(0), PAGE, WRITABLE);
        read(at(64));
    })
    .assert_clean();
}

const FREED_FIRST: &str = "grindmark_error_region_was_freed_before_it_was_removed";

#[test]
fn a_heap_block_that_is_freed_first_stays_off_limits_wherever_the_region_starts() {
    for offset in [0, 24, 1 << 21] {
        let log = testkit::Run::new(&[]).env("OFFSET", offset.to_string()).closure(|| {
            let offset = std::env::var("OFFSET").unwrap().parse().unwrap();
            let (memory, tracker) = (vec![0u8; offset + 2 * PAGE], Tracker::new());
            let regions = [offset, offset + PAGE].map(|at| memory.as_ptr().wrapping_add(at));
            for start in regions {
                tracker.add_region(start, PAGE);
                tracker.alloc_zeroed(start.wrapping_add(64), 16, OBJECT);
            }
            drop(memory);
            drop(tracker);
            read(regions[0].wrapping_add(64));
            read(regions[1]);
        });
        let [mistake, reads @ ..] = log.expect::<3>();
        mistake.has(&[FREED_FIRST, "a_heap_block_that_is_freed_first"]);
        reads.iter().for_each(|read| _ = read.has(&["Invalid read", " free'd"]).lacks("Object"));
    }
}

#[test]
fn a_vector_that_has_grown_has_left_its_region_behind() {
    let log = memcheck(|| {
        let (mut memory, tracker) = (Vec::<u8>::with_capacity(PAGE), Tracker::new());
        let start = memory.as_ptr();
        tracker.add_region(start, PAGE);
        memory.reserve(2 * PAGE);
        tracker.alloc(start, 16, OBJECT);
        read(start);
    });
    let [mistake, stale] = log.expect();
    mistake.has(&[FREED_FIRST]);
    stale.has(&["Invalid read", "0 bytes inside a block of size 4,096 free'd"]);
}

#[test]
fn unmapped_memory_is_not_opened_and_its_next_owner_is_left_alone() {
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), mapped(PAGE));
        tracker.add_region(start, PAGE);
        unmap(start, PAGE);
        drop(tracker);
        assert!(memcheck::get_validity(start, &mut [0]).is_err());

        let (tracker, start) = (Tracker::new(), mapped(1 << 27));
        tracker.add_region(start, 1 << 27);
        tracker.alloc(start, 1 << 27, OBJECT);
        tracker.reset();
        unmap(start, 1 << 27);
        let next = mapped(1 << 27);
        assert!((next as usize).abs_diff(start as usize) < 1 << 26);
        drop(tracker);
        read(next.wrapping_add(1 << 26));
    });
    log.expect::<2>().iter().for_each(|mistake| _ = mistake.has(&[FREED_FIRST]));
}

#[test]
fn a_tracker_that_is_never_dropped_is_only_wrong_if_it_uses_freed_memory() {
    let run = |uses: &str| {
        testkit::Run::new(&[]).env("USES", uses).closure(|| {
            static TRACKER: Tracker = Tracker::new();
            let memory = vec![0u8; PAGE];
            let start = memory.as_ptr();
            TRACKER.add_region_with(start, PAGE, Unreachable::Garbage);
            (0..5).for_each(|slot| TRACKER.alloc(start.wrapping_add(8 * slot), 8, OBJECT));
            drop(memory);
            if std::env::var("USES").unwrap() == "yes" {
                TRACKER.alloc(start.wrapping_add(64), 8, OBJECT);
            }
        })
    };
    run("no").assert_clean();
    run("yes").expect::<1>()[0].has(&[FREED_FIRST]);
}

#[test]
fn a_heap_grows_and_shrinks_in_place() {
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), heap(PAGE));
        let at = |offset| start.wrapping_add(offset);
        tracker.add_region_with(start, 1024, Unreachable::Garbage);
        tracker.resize_region(start, 2048);
        tracker.alloc(at(1000), 64, OBJECT);
        fill(at(1000), 64);
        read(at(1064));
        tracker.free(at(1000));
        tracker.resize_region(start, 1024);
        fill(at(1024), 1024);

        tracker.add_region(at(1024), 1024);
        tracker.alloc(at(1000), 64, OBJECT);
    });
    let [grown, across] = log.expect();
    grown.has(&["Invalid read"]);
    across.has(&["grindmark_error_range_spans_two_regions"]);
}

#[test]
fn threads_may_map_and_unmap_regions_at_each_others_addresses() {
    let log = testkit::Run::new(&["--fair-sched=yes"]).closure(|| {
        let work = || {
            for _ in 0..4000 {
                let (tracker, start) = (Tracker::new(), mapped(PAGE));
                tracker.add_region(start, PAGE);
                tracker.alloc(start, 8, OBJECT);
                drop(tracker);
                unmap(start, PAGE);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    });
    log.assert_clean();
}

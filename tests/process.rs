//! A tracker as part of a process: threads, forks, other tools, and the memory that it takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use grindmark::{Name, Tracker, Unreachable, memcheck, valgrind};
use testkit::{Run, fill, heap, memcheck, read};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as the caller promised.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: as the caller promised.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// Fills `start..start + 24 * count` with objects, moves one in ten, and kills them all.
fn cycle(tracker: &Tracker, start: *const u8, count: usize, name: Name) {
    let at = |index: usize| start.wrapping_add(24 * index);
    let born = count * 9 / 10;
    (0..born).for_each(|index| tracker.alloc(at(index), 17 + index % 8, name));
    (0..born / 10).for_each(|index| tracker.relocate(at(index * 10), at(born + index), || ()));
    fill(at(1), 17);
    tracker.reset_range(start, 24 * count);
}

#[test]
fn it_calls_no_global_allocator_and_keeps_errno() {
    let log = memcheck(|| {
        let start = heap(240_000);
        let before = ALLOCATIONS.get();
        // SAFETY: this is the thread's own `errno`, and no other thread reads the environment.
        let errno = unsafe {
            libc::setenv(c"TMPDIR".as_ptr(), c"/no/such/folder".as_ptr(), 1);
            libc::__errno_location()
        };
        // SAFETY: as above.
        unsafe { errno.write(1234) };
        let tracker = Tracker::new();
        tracker.add_region(start, 240_000);
        cycle(&tracker, start, 10_000, Name::new("Cell"));
        valgrind::print(format_args!("{}", 5));
        read(start);
        drop(tracker);
        // SAFETY: as above.
        assert_eq!((ALLOCATIONS.get(), unsafe { errno.read() }), (before, 1234));
    });
    log.expect::<1>()[0].has(&[": Cell (moved; "]);
}

#[test]
fn many_threads_share_one_tracker() {
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), heap(8 * 24_000) as usize);
        tracker.add_region(start as *const u8, 8 * 24_000);
        thread::scope(|scope| {
            for number in 0..8 {
                let tracker = &tracker;
                scope.spawn(move || {
                    let name = Name::new(&format!("Thread{number}"));
                    (0..8).for_each(|_| cycle(tracker, (start + number * 24_000) as _, 1000, name));
                });
            }
        });
        read((start + 5 * 24_000 + 24) as *const u8);
    });
    log.expect::<1>()[0].has(&["inside a block of size 18 ", ": Thread5 (reset; "]);
}

#[test]
fn a_forked_child_goes_on_tracking_while_another_thread_was_busy() {
    let log = Run::new(&["--leak-check=no", "--fair-sched=yes"]).closure(|| {
        let (tracker, start, stop) =
            (Tracker::new(), heap(48_000) as usize, AtomicBool::new(false));
        let (theirs, ours) = (start, (start + 24_000) as *const u8);
        tracker.add_region(start as *const u8, 48_000);
        tracker.alloc(ours, 8, Name::new("Inherited"));
        // The first unaligned object makes Valgrind print a line, which could cut a child's report.
        tracker.alloc(ours.wrapping_add(101), 8, Name::new("Unaligned"));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) {
                    cycle(&tracker, theirs as _, 1000, Name::from_static("Busy"));
                }
            });
            for _ in 0..5 {
                thread::sleep(std::time::Duration::from_millis(30));
                // SAFETY: the child uses only the tracker, and then ends.
                unsafe {
                    let child = libc::fork();
                    if child == 0 {
                        libc::alarm(60);
                        tracker.alloc(ours.add(8), 16, Name::new("OfTheChild"));
                        tracker.free_range(ours, 24);
                        read(ours);
                        read(ours.add(8));
                        libc::_exit(0);
                    }
                    let mut status = 1;
                    libc::waitpid(child, &mut status, 0);
                    assert_eq!(status, 0);
                }
            }
            stop.store(true, Ordering::Relaxed);
        });
        fill(ours, 8);
    });
    for pair in log.expect::<10>().chunks(2) {
        pair[0].has(&[": Inherited (freed; "]);
        pair[1].has(&[": OfTheChild (freed; "]);
    }
}

#[test]
fn it_is_idle_under_other_tools() {
    for tool in ["none", "helgrind", "drd", "callgrind", "massif", "dhat"] {
        let output = format!("--{tool}-out-file=/dev/null");
        let tool_option = format!("--tool={tool}");
        let mut options = vec![tool_option.as_str(), "--trace-syscalls=yes"];
        options.extend(["callgrind", "massif", "dhat"].contains(&tool).then_some(output.as_str()));
        let log = Run::new(&options).closure(|| {
            assert!(valgrind::is_running() && !memcheck::is_running());
            let (tracker, start) = (Tracker::with_red_zone(8), heap(2400));
            assert_eq!(tracker.red_zone(), 0);
            tracker.add_region(start, 2400);
            cycle(&tracker, start, 100, Name::new("Cell"));
        });
        for sign in ["grindmark-names", "grindmark_", "Warning: unknown"] {
            assert!(!log.text.contains(sign), "{tool}: {sign}");
        }
    }
}

#[test]
fn its_memory_follows_the_region_and_not_the_run() {
    fn resident_pages() -> usize {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse().unwrap()
    }
    // Memcheck's own queue of freed blocks grows to a fixed size, which is made small here.
    let log = Run::new(&["--freelist-vol=1000001"]).closure(|| {
        let (tracker, start) = (Tracker::new(), heap(120_000));
        tracker.add_region_with(start, 120_000, Unreachable::Garbage);
        let run = |cycles: usize| {
            (0..cycles).for_each(|it| {
                cycle(&tracker, start.wrapping_add(it % 3 * 8), 4990, Name::of::<u8>())
            });
            resident_pages()
        };
        let (early, late) = (run(12), run(60));
        // 270,000 more objects. Even 4 bytes for each would be 260 pages.
        assert!(late < early + 130, "{early} pages, then {late}");
    });
    log.assert_clean();
}

#[test]
fn eight_threads_free_each_others_objects() {
    const OPERATIONS: usize = if cfg!(debug_assertions) { 200_000 } else { 1_000_000 };
    const CELLS: usize = 512;
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), heap(CELLS * 32) as usize);
        tracker.add_region(start as *const u8, CELLS * 32);
        // 0 is free, and else 1 + the thread that allocated it. `BUSY` is a cell being changed.
        const BUSY: usize = 99;
        let (cells, others_freed) = ([const { AtomicUsize::new(0) }; CELLS], AtomicUsize::new(0));
        let work = |number: usize| {
            let (mut done, mut at) = (0, number * 64);
            while done < OPERATIONS / 8 {
                at = (at + 2 * number + 1) % CELLS;
                let (cell, state) =
                    ((start + at * 32) as *mut u8, cells[at].swap(BUSY, Ordering::Acquire));
                if state == BUSY {
                    continue;
                } else if state == 0 {
                    tracker.alloc(cell, 32, Name::from_static("Cell"));
                    // SAFETY: the cell is this thread's for now.
                    unsafe { *cell = number as u8 + 1 };
                } else {
                    // SAFETY: as above.
                    assert!(unsafe { *cell } as usize == state);
                    tracker.free(cell);
                    others_freed.fetch_add(usize::from(state != number + 1), Ordering::Relaxed);
                }
                cells[at].store(if state == 0 { number + 1 } else { 0 }, Ordering::Release);
                done += 1;
            }
        };
        thread::scope(|scope| (0..8).for_each(|number| _ = scope.spawn(move || work(number))));
        assert!(others_freed.into_inner() > 1000);
    });
    log.assert_clean();
}

/// A child makes an object in a shared mapping, and its parent reads and frees it. With `FILE` set, the
/// mapping is of a file, and is checked until the fork.
#[test]
fn a_region_that_two_processes_share_is_not_checked_and_has_no_false_finding() {
    for has_file in ["", "yes"] {
        let log =
            Run::new(&["--child-silent-after-fork=yes"]).env("FILE", has_file).closure(|| {
                let has_file = !std::env::var("FILE").unwrap().is_empty();
                // SAFETY: a new mapping replaces nothing, and the child makes only tracker calls and system calls.
                unsafe {
                    let file = if has_file { libc::memfd_create(c"pool".as_ptr(), 0) } else { -1 };
                    assert!(!has_file || libc::ftruncate(file, 4096) == 0);
                    let flags = libc::MAP_SHARED | if has_file { 0 } else { libc::MAP_ANON };
                    let access = libc::PROT_READ | libc::PROT_WRITE;
                    let pool =
                        libc::mmap(std::ptr::null_mut(), 4096, access, flags, file, 0).cast();
                    let tracker = Tracker::new();
                    tracker.add_region(pool, 4096);
                    assert_eq!(
                        grindmark::memcheck::get_validity(pool, &mut [0]).is_err(),
                        has_file
                    );
                    if libc::fork() == 0 {
                        tracker.alloc(pool, 32, Name::from_static("Call"));
                        testkit::fill(pool, 32);
                        libc::_exit(0);
                    }
                    libc::wait(std::ptr::null_mut());
                    testkit::branch_on(pool);
                    tracker.free(pool);
                    tracker.remove_region(pool);
                }
            });
        log.expect::<0>();
        log.assert_has("is in memory that is shared with another process");
    }
}

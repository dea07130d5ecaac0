//! Leak searches, in the cases that `differential.rs` does not generate.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::common::{forget_addresses, mapped};
use grindmark::memcheck::{self, LeakReport};
use grindmark::valgrind::Pool;
use grindmark::{Name, Span, Tracker, Unreachable};
use testkit::{Run, memcheck, read};

static TRACKER: Tracker = Tracker::new();
static ROOT: AtomicUsize = AtomicUsize::new(0);

fn store(at: *const u8, pointer: *const u8) {
    // SAFETY: tests pass aligned places in their own memory.
    unsafe { at.cast::<*const u8>().cast_mut().write_volatile(pointer) };
}

fn node(at: *const u8) -> *const u8 {
    TRACKER.alloc_zeroed(at, 32, Name::from_static("Node"));
    at
}

/// Two nodes that point at each other.
#[inline(never)]
fn lose_cycle_in(start: *const u8) {
    let (a, b) = (node(start.wrapping_add(64)), node(start.wrapping_add(128)));
    store(a, b);
    store(b, a);
}

/// A heap block of `size` bytes. Its header points at a block of 7 bytes, and at its one node.
#[inline(never)]
fn pool_with_header(size: usize, policy: Unreachable) -> *const u8 {
    let block = vec![0u8; size].leak().as_ptr();
    TRACKER.add_region_with(block.wrapping_add(16), size - 16, policy);
    store(block, vec![0u8; 7].leak().as_ptr());
    store(block.wrapping_add(8), node(block.wrapping_add(64)));
    block
}

fn lost_blocks() -> usize {
    forget_addresses();
    memcheck::search_leaks(LeakReport::Summary).unwrap().lost.blocks
}

#[test]
fn a_lost_block_is_found_whatever_region_it_holds_and_its_twin_is_not() {
    let log = memcheck(|| {
        ROOT.store(pool_with_header(1000, Unreachable::Leak) as usize, Relaxed);
        pool_with_header(2000, Unreachable::Garbage);
        assert_eq!(lost_blocks(), 2);
        pool_with_header(3000, Unreachable::Leak);
        forget_addresses();
    });
    let [marks, other_marks, garbage, pool] = log.expect();
    [marks, other_marks]
        .iter()
        .for_each(|it| _ = it.has(&["7 bytes in 1 blocks are indirectly lost"]));
    garbage.has(&["2,007 (2,000 direct, 7 indirect) bytes in 1 blocks", "pool_with_header"]);
    pool.has(&["3,007 (3,000 direct, 7 indirect) bytes in 1 blocks", "pool_with_header"]);
}

#[test]
fn a_header_that_is_found_from_an_object_keeps_its_blocks() {
    memcheck(|| {
        ROOT.store(pool_with_header(1000, Unreachable::Leak) as usize + 64, Relaxed);
        forget_addresses();
    })
    .expect::<0>();
}

#[test]
fn a_cycle_is_found_after_a_quick_exit_and_where_libc_is_not_tidied() {
    for (ending, option) in [("_exit", "-s"), ("exit", "--run-libc-freeres=no")] {
        let log = Run::new(&[option]).env("ENDING", ending).closure(|| {
            // SAFETY: the child makes only tracker calls and system calls.
            unsafe {
                if libc::fork() != 0 {
                    libc::wait(std::ptr::null_mut());
                    return;
                }
                let start = mapped(4096);
                TRACKER.add_region(start, 4096);
                lose_cycle_in(start);
                forget_addresses();
                match &*std::env::var("ENDING").unwrap() {
                    "_exit" => libc::_exit(0),
                    _ => libc::exit(0),
                }
            }
        });
        let cycle = "64 (32 direct, 32 indirect) bytes in 1 blocks are definitely lost";
        assert!(log.text.contains(cycle), "after {ending}:\n{}", log.text);
    }
}

#[test]
fn a_search_leaves_names_marks_and_protection_as_they_were() {
    let log = memcheck(|| {
        let start = mapped(4096);
        TRACKER.add_region(start, 2048);
        let (live, dead) = (node(start.wrapping_add(64)), node(start.wrapping_add(128)));
        ROOT.store(live as usize, Relaxed);
        TRACKER.free(dead);
        memcheck::make_no_access(Span::new(live.wrapping_add(9), 3));
        memcheck::make_no_access(Span::new(start.wrapping_add(3000), 5));
        assert_eq!(lost_blocks(), 0);

        let is_open = |at: usize| memcheck::get_validity(start.wrapping_add(at), &mut [0]).is_ok();
        let open = Vec::from_iter((0..4096).filter(|&at| is_open(at)));
        assert_eq!(
            open,
            Vec::from_iter((64..73).chain(76..96).chain(2048..3000).chain(3005..4096))
        );
        // Valgrind checks this argument against its own record of the pages.
        let signals = start.wrapping_add(2048).cast_mut().cast();
        // SAFETY: there is room for a set of signals.
        assert_eq!(unsafe { libc::sigprocmask(libc::SIG_BLOCK, std::ptr::null(), signals) }, 0);
        read(dead);
    });
    log.expect::<1>()[0].has(&["Invalid read", ": Node (freed; "]);
}

#[test]
fn other_threads_go_on_writing_during_searches() {
    let log = Run::new(&["--fair-sched=yes"]).closure(|| {
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        let start = mapped(4096);
        TRACKER.add_region(start, 4096);
        ROOT.store(node(start.wrapping_add(64)) as usize, Relaxed);
        let writer = std::thread::spawn(|| {
            while !IS_DONE.load(Relaxed) {
                let kept = ROOT.load(Relaxed) as *const u8;
                store(kept, node(kept.wrapping_add(64)));
                TRACKER.free(kept.wrapping_add(64));
                (0..1000).for_each(|_| store(kept, kept));
            }
        });
        (0..30).for_each(|_| _ = lost_blocks());
        IS_DONE.store(true, Relaxed);
        writer.join().unwrap();
    });
    log.assert_clean();
}

#[test]
fn objects_in_memory_that_was_unmapped_or_decommitted_are_no_leaks() {
    let log = memcheck(|| {
        let (start, page) = (mapped(3 << 16), 1 << 16);
        TRACKER.add_region_with(start, 3 * page, Unreachable::Garbage);
        let [gone, decommitted] = [1, 2].map(|it| node(start.wrapping_add(it * page)).cast_mut());
        TRACKER.free(gone);
        TRACKER.expose(start, 8);
        // SAFETY: nothing uses those pages again.
        unsafe {
            libc::munmap(gone.cast(), page);
            libc::mprotect(decommitted.cast(), page, libc::PROT_NONE);
        }
        assert_eq!(lost_blocks(), 0);
    });
    log.assert_clean();
}

#[test]
fn a_host_is_searched_like_a_heap_block() {
    let log = memcheck(|| {
        static INNER: Tracker = Tracker::new();
        #[inline(never)]
        fn arena_at(host: *const u8, policy: Unreachable) -> usize {
            TRACKER.alloc_zeroed(host, 512, Name::from_static("Arena"));
            store(host, vec![0u8; 7].leak().as_ptr());
            INNER.add_region_with(host.wrapping_add(16), 496, policy);
            INNER.alloc_zeroed(host.wrapping_add(32), 24, Name::from_static("Inner"));
            host as usize
        }
        let start = mapped(4096);
        TRACKER.add_region(start, 4096);
        ROOT.store(arena_at(start.wrapping_add(64), Unreachable::Leak), Relaxed);
        arena_at(start.wrapping_add(1024), Unreachable::Garbage);
        forget_addresses();
    });
    let [marks, inner, arena] = log.expect();
    marks.has(&["7 bytes in 1 blocks are indirectly lost"]);
    inner.has(&["24 bytes in 1 blocks are definitely lost", ": Inner ("]);
    arena.has(&["519 (512 direct, 7 indirect)", ": Arena ("]);
}

#[test]
fn a_pool_of_the_programs_own_may_lie_in_an_object() {
    let log = memcheck(|| {
        static CHUNKS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
        let pool = Pool::new();
        for (number, root) in CHUNKS.iter().enumerate() {
            let start = if number < 2 { testkit::heap(4096) } else { mapped(4096) };
            TRACKER.add_region_with(
                start,
                4096,
                [Unreachable::Leak, Unreachable::Garbage][number % 2],
            );
            TRACKER.alloc(start, 1024, Name::from_static("Block"));
            pool.alloc(Span::new(start.wrapping_add(64), 32));
            root.store(start as usize + 64, Relaxed);
        }
        assert_eq!(lost_blocks(), 0);
        std::mem::forget(pool);
    });
    log.assert_clean();
}

#[test]
fn an_object_of_no_size_is_reported_when_its_pool_is_destroyed() {
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), testkit::heap(64));
        tracker.add_region(start, 64);
        tracker.alloc(start, 0, Name::from_static("Unit"));
        tracker.alloc(start, 8, Name::from_static("Word"));
        tracker.alloc(start.wrapping_add(8), 0, Name::from_static("Freed"));
        tracker.free(start.wrapping_add(8));
        assert_eq!(tracker.report_leaks(), Ok(2));
    });
    let [unit, word] = log.expect();
    unit.has(&["0 bytes in 1 blocks are definitely lost", ": Unit ("]);
    word.has(&["8 bytes in 1 blocks are definitely lost", ": Word ("]);
}

#[test]
fn a_thread_that_is_blocked_in_a_read_is_not_disturbed() {
    let log = memcheck(|| {
        let (start, len) = (mapped(8 << 20), 8 << 20);
        TRACKER.add_region(start, len);
        TRACKER.alloc_zeroed(start, len, Name::from_static("Buffer"));
        ROOT.store(start as usize, Relaxed);
        let mut child = std::process::Command::new("sh");
        child.args(["-c", "for count in $(seq 100); do echo; sleep 0.01; done"]);
        let mut child = child.stdout(std::process::Stdio::piped()).spawn().unwrap();
        let mut output = child.stdout.take().unwrap();
        let reader = std::thread::spawn(move || {
            // SAFETY: nothing else uses the object's bytes.
            let buffer =
                unsafe { std::slice::from_raw_parts_mut(ROOT.load(Relaxed) as *mut u8, 64) };
            while std::io::Read::read(&mut output, buffer).unwrap() > 0 {}
        });
        while !reader.is_finished() {
            lost_blocks();
        }
        assert!(reader.join().is_ok() && child.wait().unwrap().success());
    });
    log.assert_clean();
}

#[test]
fn a_sparse_heap_does_not_fill_valgrinds_table_of_mappings() {
    let log = memcheck(|| {
        for _ in 0..20 {
            let start = mapped(1001 * 8192);
            // SAFETY: nothing uses the page, which keeps the kernel from joining the mappings.
            unsafe { libc::mprotect(start.wrapping_add(1000 * 8192).cast_mut().cast(), 8192, 0) };
            TRACKER.add_region(start, 1000 * 8192);
            (0..1000).for_each(|number| _ = node(start.wrapping_add(64 + number * 8192)));
        }
        forget_addresses();
    });
    log.expect::<1>()[0].has(&["640,000 bytes in 20,000 blocks are definitely lost"]);
}

#[test]
fn a_lost_pool_is_found_though_its_header_points_at_the_object_that_owns_it() {
    #[inline(never)]
    fn lose_a_pool() {
        let parent = pool_with_header(1000, Unreachable::Leak);
        let (owner, child) =
            (node(parent.wrapping_add(128)), pool_with_header(2000, Unreachable::Leak));
        store(owner, child);
        store(child.wrapping_add(64), owner);
        ROOT.store(parent as usize, Relaxed);
    }
    let log = memcheck(|| {
        lose_a_pool();
        forget_addresses();
    });
    log.assert_has("2,039 (");
}

//! Threads that really run side by side, and are interrupted in the middle of a tracker's call.
//!
//! Each scenario sets an alarm, so a deadlock fails its test.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};

use grindmark::{Tracker, Unreachable};
use testkit::{asan, fill, heap, read};

use super::PAIR;
use crate::common::copy;

static TRACKER: Tracker = Tracker::new();
static IS_DONE: AtomicBool = AtomicBool::new(false);
/// The start of the region. Each actor has a share of it, and neighbours meet inside a granule.
static START: AtomicUsize = AtomicUsize::new(0);
const SHARE: usize = 1001;
/// Objects are packed, and their size is odd, so that most granules are shared.
const SIZE: usize = 13;

fn begin(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the handlers here use only atomics, system calls and the tracker.
    unsafe {
        libc::alarm(120);
        libc::signal(signal, handler as *const () as usize);
    }
    START.store(heap(8 * SHARE) as usize, SeqCst);
    TRACKER.add_region_with(share(0), 8 * SHARE, Unreachable::Garbage);
}

fn share(actor: usize) -> *const u8 {
    (START.load(SeqCst) + actor * SHARE) as _
}

fn use_share(actor: usize, objects: usize) {
    let at = |slot: usize| share(actor).wrapping_add(SIZE * slot);
    for slot in 0..objects {
        TRACKER.alloc(at(slot), SIZE, PAIR);
        fill(at(slot), SIZE);
    }
    TRACKER.relocate(at(0), at(objects), copy(at(0), at(objects), SIZE));
    TRACKER.free(at(1));
    TRACKER.reset_range(at(0), SHARE);
}

fn spawn_mutators() -> [JoinHandle<()>; 4] {
    let mutate = |actor| {
        while !IS_DONE.load(SeqCst) {
            use_share(actor, SHARE / SIZE - 1);
        }
    };
    [0, 1, 2, 3].map(|actor| thread::spawn(move || mutate(actor)))
}

/// Ends the mutators, and reads a dead object to show that checking has gone on.
fn end(mutators: [JoinHandle<()>; 4]) {
    IS_DONE.store(true, SeqCst);
    mutators.into_iter().for_each(|it| it.join().unwrap());
    read(share(0).wrapping_add(2 * SIZE));
}

#[test]
fn four_threads_allocate_under_a_timer_while_a_fifth_forks() {
    static TICKS: AtomicUsize = AtomicUsize::new(0);
    static IS_TICKING: AtomicBool = AtomicBool::new(false);
    extern "C" fn tick(_: i32) {
        if !IS_TICKING.swap(true, SeqCst) {
            use_share(5, 2);
            TICKS.fetch_add(1, SeqCst);
            IS_TICKING.store(false, SeqCst);
        }
    }
    let set_timer = |tv_usec| {
        let period = libc::timeval { tv_sec: 0, tv_usec };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: `timer` is valid, and the old one is not wanted.
        unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &timer, 0) };
    };
    let [last] = asan::closure(|| {
        begin(libc::SIGPROF, tick);
        set_timer(500);
        let mutators = spawn_mutators();
        for _ in 0..100 {
            let mut status = -1;
            // SAFETY: the child uses only the tracker, and then exits.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(60);
                    use_share(4, 20);
                    libc::_exit(TRACKER.describe(share(4)).is_err().into());
                }
                while libc::waitpid(child, &mut status, 0) != child {}
            }
            assert_eq!(status, 0);
        }
        set_timer(0);
        assert!(TICKS.load(SeqCst) > 10);
        end(mutators);
    })
    .expect();
    last.has(&["inside Pair (13 bytes), which was reset"]);
}

#[test]
fn a_collector_can_call_while_the_other_threads_are_parked() {
    static PARKED: AtomicUsize = AtomicUsize::new(0);
    static MUST_PARK: AtomicBool = AtomicBool::new(false);
    fn wait_until(condition: impl Fn() -> bool) {
        while !condition() {
            thread::yield_now();
        }
    }
    extern "C" fn park(_: i32) {
        PARKED.fetch_add(1, SeqCst);
        wait_until(|| !MUST_PARK.load(SeqCst));
        PARKED.fetch_sub(1, SeqCst);
    }
    asan::closure(|| {
        begin(libc::SIGUSR1, park);
        let mutators = spawn_mutators();
        for _ in 0..100 {
            MUST_PARK.store(true, SeqCst);
            for mutator in &mutators {
                // SAFETY: the thread is alive.
                unsafe { libc::pthread_kill(mutator.as_pthread_t(), libc::SIGUSR1) };
            }
            wait_until(|| PARKED.load(SeqCst) == 4);
            use_share(4, 20);
            MUST_PARK.store(false, SeqCst);
            wait_until(|| PARKED.load(SeqCst) == 0);
        }
        end(mutators);
    })
    .expect::<1>();
}

//! A thread is stopped in the middle of a tracker's call: by a signal, a jump or a fork.
//!
//! Each scenario sets an alarm, so a deadlock fails its test.

mod common;

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable};
use grindmark_report::Finding;
use testkit::{Log, Run, fill, heap, read};

static TRACKER: Tracker = Tracker::new();
static IS_DONE: AtomicBool = AtomicBool::new(false);
const REGION: usize = 1 << 16;

fn run(scenario: impl FnOnce(usize)) -> Log {
    Run::new(&["--fair-sched=yes"]).closure(|| {
        // SAFETY: `alarm` has no precondition.
        unsafe { libc::alarm(120) };
        let start = heap(REGION);
        TRACKER.add_region_with(start, REGION, Unreachable::Garbage);
        scenario(start as usize);
    })
}

fn nap() {
    thread::sleep(Duration::from_millis(1));
}

fn handle(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the handlers here use only atomics, system calls and the tracker.
    unsafe { libc::signal(signal, handler as *const () as usize) };
}

/// Calls of every length, with new names too. A lost or a repeated request would be an error.
fn mutate(start: usize, round: usize) {
    let at = |slot: usize| (start + 16 * slot) as *const u8;
    let count = if round % 8 == 0 { 600 } else { 3 };
    let name = Name::from_static("Cell").born_at("script", (round % 40) as u32);
    for slot in 0..count {
        TRACKER.alloc(at(slot), 16, name);
        fill(at(slot), 1);
    }
    TRACKER.relocate(at(0), at(count), common::copy(at(0), at(count), 16));
    TRACKER.free(at(1));
    TRACKER.reset_range(at(0), 16 * (count + 1));
}

fn mutate_until_done(start: usize) {
    (0..).take_while(|_| !IS_DONE.load(SeqCst)).for_each(|round| mutate(start, round));
}

/// One object's life in the upper half of the region, where no mutator works.
fn collect(start: usize, name: &'static str) -> *const u8 {
    let at = (start + REGION / 2) as *const u8;
    TRACKER.alloc(at, 24, Name::from_static(name));
    fill(at, 24);
    TRACKER.free_range(at, REGION / 2);
    at
}

#[test]
fn a_collector_works_while_a_mutator_is_parked_by_a_signal() {
    static MUST_STOP: AtomicBool = AtomicBool::new(false);
    static IS_PARKED: AtomicBool = AtomicBool::new(false);
    extern "C" fn park(_: i32) {
        IS_PARKED.store(true, SeqCst);
        while MUST_STOP.load(SeqCst) {
            nap();
        }
        IS_PARKED.store(false, SeqCst);
    }
    let log = run(|start| {
        handle(libc::SIGUSR1, park);
        let mutator = thread::spawn(move || mutate_until_done(start));
        for _ in 0..60 {
            nap();
            MUST_STOP.store(true, SeqCst);
            // SAFETY: the thread is running.
            unsafe { libc::pthread_kill(mutator.as_pthread_t(), libc::SIGUSR1) };
            while !IS_PARKED.load(SeqCst) {
                nap();
            }
            collect(start, "Collected");
            assert_eq!(memcheck::search_leaks(LeakReport::Summary).unwrap().lost.blocks, 0);
            MUST_STOP.store(false, SeqCst);
            while IS_PARKED.load(SeqCst) {
                nap();
            }
        }
        IS_DONE.store(true, SeqCst);
        mutator.join().unwrap();
        read(collect(start, "Collected"));
    });
    log.expect::<1>()[0].has(&[": Collected (freed; "]);
}

/// Sends `signal` to this thread again and again, until [`IS_DONE`].
fn pester(signal: i32) -> thread::JoinHandle<()> {
    // SAFETY: `pthread_self` has no precondition.
    let target = unsafe { libc::pthread_self() };
    thread::spawn(move || {
        while !IS_DONE.load(SeqCst) {
            // SAFETY: the target joins this thread before it ends.
            unsafe { libc::pthread_kill(target, signal) };
            nap();
        }
    })
}

#[test]
fn a_signal_handlers_calls_count_even_when_it_interrupts_another() {
    static START: AtomicUsize = AtomicUsize::new(0);
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn allocate(_: i32) {
        collect(START.load(SeqCst), "OfTheHandler");
        IS_DONE.fetch_or(CALLS.fetch_add(1, SeqCst) >= 100, SeqCst);
    }
    let log = run(|start| {
        START.store(start, SeqCst);
        handle(libc::SIGUSR1, allocate);
        let sender = pester(libc::SIGUSR1);
        mutate_until_done(start);
        sender.join().unwrap();
        read((start + REGION / 2) as *const u8);
    });
    log.expect::<1>()[0].has(&[": OfTheHandler (freed; "]);
}

fn signal_this_thread_after(delay: Duration) {
    // SAFETY: zeros are valid for these structs, and each call gets pointers to locals.
    unsafe {
        let (mut event, mut time, mut timer): (libc::sigevent, libc::itimerspec, _) =
            std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGUSR1);
        event.sigev_notify_thread_id = libc::gettid();
        time.it_value.tv_nsec = delay.subsec_nanos() as _;
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        libc::timer_settime(timer, 0, &time, std::ptr::null_mut());
    }
}

/// A call with a new name blocks signals while it makes the stubs. A signal that comes then is handled
/// before the call has finished.
#[test]
fn a_report_drops_the_frames_of_a_handler_that_finished_another_call() {
    static START: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn interrupt(_: i32) {
        collect(START.load(SeqCst), "OfTheHandler");
    }
    let log = Run::new(&["--fair-sched=yes", "--num-callers=30"]).closure(|| {
        let start = heap(REGION);
        TRACKER.add_region(start, REGION);
        START.store(start as usize, SeqCst);
        handle(libc::SIGUSR1, interrupt);
        for line in 1..=100 {
            let name = Name::from_static("Cell").born_at("script", line);
            signal_this_thread_after(Duration::from_micros(10 * u64::from(line)));
            TRACKER.alloc(start.wrapping_add(16 * line as usize), 16, name);
            nap();
        }
        TRACKER.report_leaks().unwrap();
    });
    let is_helper = |function: &str| function.ends_with("::finish_interrupted_call");
    let finished_by_handler =
        log.records().iter().filter(|it| it.0.contains("::finish_interrupted_call")).count();
    let with_prefixes: String = log.text.lines().map(|line| format!("==1== {line}\n")).collect();
    let findings = grindmark_report::read(with_prefixes.as_bytes(), &[]).findings;
    let ends_at_helper =
        |it: &&Finding| it.stack.last().unwrap().function.as_deref().is_some_and(is_helper);
    assert!(finished_by_handler > 0, "{}", log.text);
    let blocks = findings.iter().filter(ends_at_helper).map(|it| it.count);
    assert_eq!(blocks.sum::<u64>(), finished_by_handler as u64);
}

/// `setcontext` leaves a handler as `siglongjmp` does, and Rust can call it soundly.
#[cfg(target_env = "gnu")]
#[test]
fn tracking_goes_on_after_a_jump_out_of_a_call() {
    use std::mem::MaybeUninit;
    static mut HOME: MaybeUninit<libc::ucontext_t> = MaybeUninit::zeroed();
    static START: AtomicUsize = AtomicUsize::new(0);
    static MAY_JUMP: AtomicBool = AtomicBool::new(false);
    extern "C" fn jump(_: i32) {
        if MAY_JUMP.swap(false, SeqCst) {
            // SAFETY: `swapcontext` has filled it in, and has not returned yet.
            unsafe { libc::setcontext((&raw const HOME).cast()) };
        }
    }
    extern "C" fn interpret() {
        let at = |slot: usize| (START.load(SeqCst) + 16 * slot) as *const u8;
        MAY_JUMP.store(true, SeqCst);
        loop {
            (0..300).for_each(|slot| TRACKER.alloc(at(slot), 16, Name::from_static("Cell")));
            TRACKER.reset();
        }
    }
    let log = run(|start| {
        START.store(start, SeqCst);
        handle(libc::SIGUSR1, jump);
        let sender = pester(libc::SIGUSR1);
        for _ in 0..60 {
            let mut stack = vec![0u8; 1 << 18];
            let _registered = grindmark::valgrind::Stack::register(&stack[..]);
            let mut context = MaybeUninit::<libc::ucontext_t>::zeroed();
            // SAFETY: the context gets a stack of its own, which holds nothing to drop.
            unsafe {
                libc::getcontext(context.as_mut_ptr());
                (*context.as_mut_ptr()).uc_stack = libc::stack_t {
                    ss_sp: stack.as_mut_ptr().cast(),
                    ss_flags: 0,
                    ss_size: stack.len(),
                };
                libc::makecontext(context.as_mut_ptr(), interpret, 0);
                libc::swapcontext((&raw mut HOME).cast(), context.as_ptr());
            }
            TRACKER.reset();
        }
        IS_DONE.store(true, SeqCst);
        sender.join().unwrap();
        read(collect(start, "AfterTheJumps"));
    });
    log.expect::<1>()[0].has(&[": AfterTheJumps (freed; "]);
}

#[test]
fn an_allocator_may_hold_its_own_lock_across_a_fork() {
    static mut LOCK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    extern "C" fn lock() {
        // SAFETY: the mutex is a static.
        unsafe { libc::pthread_mutex_lock(&raw mut LOCK) };
    }
    extern "C" fn unlock() {
        // SAFETY: as in `lock`.
        unsafe { libc::pthread_mutex_unlock(&raw mut LOCK) };
    }
    let log = Run::new(&["--fair-sched=yes", "--leak-check=no"]).closure(|| {
        // Its handlers are older than the tracker's, and so run after them.
        // SAFETY: they are safe functions.
        unsafe {
            libc::alarm(120);
            libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock));
        }
        let start = heap(REGION) as usize;
        TRACKER.add_region_with(start as *const u8, REGION, Unreachable::Garbage);
        let mutator = thread::spawn(move || {
            for round in (0..).take_while(|_| !IS_DONE.load(SeqCst)) {
                lock();
                nap();
                mutate(start, 2 * round + 1);
                unlock();
                nap();
            }
        });
        for _ in 0..8 {
            nap();
            // SAFETY: the child uses only the tracker, and then ends.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(60);
                    read(collect(start, "OfTheChild"));
                    libc::_exit(0);
                }
                let mut status = 1;
                libc::waitpid(child, &mut status, 0);
                assert_eq!(status, 0);
            }
        }
        IS_DONE.store(true, SeqCst);
        mutator.join().unwrap();
    });
    log.expect::<8>().iter().for_each(|record| _ = record.has(&[": OfTheChild (freed; "]));
}

//! Each tool's requests, under that real tool.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use grindmark::helgrind::{self, Access, Locking, MutexKind};
use grindmark::memcheck::{self, LeakReport};
use grindmark::valgrind::{self, Version};
use grindmark::{Error, Tool, cachegrind, callgrind, dhat, drd};
use testkit::{Run, scratch, valgrind_version};

macro_rules! work {
    ($($name:ident)*) => {$(
        #[inline(never)]
        fn $name() {
            (0..100).for_each(|step| _ = black_box((step, stringify!($name))));
        }
    )*};
}
work!(work_inside work_outside work_zeroed);

/// Runs `scenario` under a profiler, and returns each file that it wrote, by name.
fn profile(tool: &str, options: &[&str], scenario: impl FnOnce()) -> Vec<String> {
    let folder = scratch(&format!("{tool}-{}-{}", options.len(), std::process::id()));
    let ours = [format!("--tool={tool}"), format!("--{tool}-out-file={}/out", folder.display())];
    Run::new(&[&[&*ours[0], &*ours[1]], options].concat()).closure(scenario);
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    files.iter().map(|it| fs::read_to_string(it).unwrap()).collect()
}

fn needs(minor: u16) -> Result<(), Error> {
    let is_new_enough = valgrind_minor() >= minor;
    if is_new_enough {
        Ok(())
    } else {
        Err(Error::Unsupported { needs: Version { major: 3, minor } })
    }
}

fn valgrind_minor() -> u16 {
    valgrind::version().unwrap().unwrap().minor
}

#[test]
fn callgrind_counts_only_the_toggled_region() {
    let files = profile("callgrind", &["--collect-atstart=no"], || {
        work_outside();
        let toggled = callgrind::toggle_collect();
        work_zeroed();
        callgrind::zero_stats();
        work_inside();
        drop(toggled);
        work_outside();
        callgrind::dump_stats_at("my label");
        callgrind::dump_stats();
    });
    assert!(files.len() == 3 && files[1].contains("my label") && files[1].contains("work_inside"));
    assert!(files.iter().all(|it| !it.contains("work_outside") && !it.contains("work_zeroed")));
}

#[test]
fn callgrind_instruments_only_the_guards_scope() {
    let files = profile("callgrind", &["--instr-atstart=no", "--dump-line=no"], || {
        work_outside();
        let instrumented = callgrind::instrument();
        work_inside();
        drop(instrumented);
        work_outside();
    });
    assert!(files[0].contains("work_inside") && !files[0].contains("work_outside"));
}

#[test]
fn cachegrind_counts_only_the_guards_scope_or_says_unsupported() {
    let is_new = env::var_os("TESTKIT_INSIDE").is_none() && valgrind_version() >= (3, 22);
    let files = profile("cachegrind", if is_new { &["--instr-at-start=no"] } else { &[] }, || {
        work_outside();
        let instrumented = cachegrind::instrument();
        work_inside();
        assert_eq!(instrumented.map(drop), needs(22));
        work_outside();
    });
    assert_eq!(
        (files[0].contains("work_inside"), files[0].contains("work_outside")),
        (true, !is_new)
    );
}

#[test]
fn dhat_counts_ad_hoc_events() {
    let files =
        profile("dhat", &["--mode=ad-hoc"], || [40, 2].into_iter().for_each(dhat::ad_hoc_event));
    let total: usize = files[0]
        .split("\"tb\":")
        .skip(1)
        .map(|it| it.split(',').next().unwrap().parse::<usize>().unwrap())
        .sum();
    assert_eq!(total, 42);
}

#[test]
fn dhat_keeps_a_histogram_of_a_large_block_or_says_unsupported() {
    let files = profile("dhat", &[], || {
        let block = vec![0u8; 7777];
        assert_eq!(dhat::histogram_memory(block.as_ptr()), needs(21));
        testkit::read(&block[5]);
    });
    let record = files[0].split("{\"tb\":").find(|it| it.starts_with("7777,")).unwrap();
    assert_eq!(record.contains("\"acc\""), valgrind_version() >= (3, 21));
}

#[test]
fn the_core_tells_of_itself() {
    extern "C" fn add(_thread: u32, a: usize, b: usize) -> usize {
        a * 10 + b
    }
    let log = Run::new(&[]).closure(|| {
        valgrind::print(format_args!("this is {}.", valgrind::version().unwrap().unwrap()));
        assert_eq!(valgrind::tool_name(&mut [0; 20]), needs(27).map(|()| "memcheck"));
        assert_eq!(valgrind::replaces_malloc(), needs(27).map(|()| true));
        assert_eq!(memcheck::search_leaks(LeakReport::New).map(drop), needs(21));
        assert_eq!(drd::thread_id(), Err(Error::NotRunning(Tool::Drd)));
        let place =
            valgrind::source_location(add as *const (), &mut [0; 64]).unwrap().map(String::from);
        assert!(place.unwrap().starts_with("tools.rs:"));
        // SAFETY: the function only computes, and the option only changes what is printed.
        unsafe {
            assert_eq!(valgrind::call_natively2(add, 4, 2), Ok(42));
            valgrind::change_option(c"--show-reachable=yes").unwrap();
        }
    });
    let (major, minor) = valgrind_version();
    log.assert_has(&format!("this is {major}.{minor}."));
    log.assert_has("are still reachable in loss record");
    assert!(!log.text.contains("Warning"));
}

struct Shared {
    is_locked: AtomicBool,
    value: UnsafeCell<u64>,
}

// SAFETY: `value` is only changed under `is_locked`.
unsafe impl Sync for Shared {}

#[inline(never)]
fn increment(shared: &Shared) {
    // SAFETY: the caller holds the lock.
    unsafe { *shared.value.get() += 1 };
}

/// Two threads take turns at a spin lock, which the tool is told of in the way that `WAY` names.
fn contend() {
    let (way, shared) =
        (env::var("WAY").unwrap(), Box::new(Shared { is_locked: false.into(), value: 0.into() }));
    let lock = &shared.is_locked;
    match way.as_str() {
        "rwlock" => helgrind::rwlock_create(lock),
        "mutex" => helgrind::mutex_init_post(lock, MutexKind::Plain),
        "semaphore" => helgrind::sem_init_post(lock, 1),
        "drd semaphore" => drd::sem_init_pre(lock, 1),
        _ => {}
    }
    let _ignored = (way == "ignored")
        .then(|| (helgrind::disable_checking(&shared.value), drd::disable_checking(&shared.value)));
    let arrived = std::sync::atomic::AtomicUsize::new(0);
    let work = || {
        drd::set_thread_name("contender");
        arrived.fetch_add(1, Ordering::Relaxed);
        while arrived.fetch_add(0, Ordering::Relaxed) < 2 || lock.swap(true, Ordering::Acquire) {
            thread::yield_now();
        }
        match way.as_str() {
            "order" => {
                helgrind::happens_after(lock);
                increment(&shared);
                helgrind::happens_before(lock);
            }
            "rwlock" => {
                let _held = helgrind::rwlock_acquired(lock, Access::Write);
                increment(&shared);
            }
            "mutex" => {
                helgrind::mutex_lock_pre(lock, Locking::Wait);
                helgrind::mutex_lock_post(lock);
                increment(&shared);
                drop(helgrind::mutex_unlocking(lock));
            }
            "semaphore" => {
                helgrind::sem_wait_post(lock);
                increment(&shared);
                helgrind::sem_post_pre(lock);
            }
            "drd semaphore" => {
                drd::sem_wait_pre(lock);
                drd::sem_wait_post(lock);
                increment(&shared);
                drd::sem_post_pre(lock);
            }
            "drd accesses" => {
                let _ignored = (drd::ignore_reads(), drd::ignore_writes());
                increment(&shared);
            }
            _ => increment(&shared),
        }
        lock.swap(false, Ordering::Release);
        // A thread's end would order it before the other.
        arrived.fetch_add(1, Ordering::Relaxed);
        while arrived.fetch_add(0, Ordering::Relaxed) < 4 {
            thread::yield_now();
        }
    };
    thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(work)));
}

/// The frames of each access that Helgrind or DRD reports as racing.
fn stacks_of_races(log: &str) -> String {
    let records =
        ["Possible data race", "Conflicting "].into_iter().flat_map(|it| log.split(it).skip(1));
    let frames = records.flat_map(|record| {
        let stack = record.lines().skip_while(|it| !it.starts_with("   at 0x"));
        stack.take_while(|it| it.starts_with("   at 0x") || it.starts_with("   by 0x"))
    });
    frames.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_thread_checkers_go_quiet_for_an_annotated_lock_and_not_for_a_bare_one() {
    let ways = [("helgrind", ["mutex", "semaphore"]), ("drd", ["drd semaphore", "drd accesses"])];
    for (tool, own_ways) in ways {
        for way in ["bare", "order", "rwlock", "ignored"].into_iter().chain(own_ways) {
            // With chasing, DRD puts a callee's first instructions on the line of the call.
            let chase = "--vex-guest-chase=no";
            let run = Run::new(&[&format!("--tool={tool}"), "--fair-sched=yes", chase]);
            // The standard library's own locks are not annotated, so only this function's races count.
            let log = run.env("WAY", way).closure(contend);
            let races = stacks_of_races(&log.text);
            assert_eq!(
                races.contains("::increment"),
                way == "bare",
                "{tool}, {way}:\n{}",
                log.text
            );
            assert!(!races.contains("grindmark"), "{tool}, {way}: the library races:\n{races}");
            assert!(tool != "drd" || way != "bare" || log.text.contains("contender"));
        }
    }
}

#[test]
fn helgrinds_queries() {
    let log = Run::new(&["--tool=helgrind"]).closure(|| {
        let (block, mut bits) = (vec![0u8; 24], [7; 4]);
        assert_eq!(helgrind::clean_heap_block(&block[3]), Ok(Some(24)));
        assert_eq!(helgrind::clean_heap_block(&bits[0]), Ok(None));
        assert_eq!(
            (helgrind::get_addressability(block.as_ptr(), &mut bits), bits),
            (Ok(4), [0xff; 4])
        );
        helgrind::report_unimplemented(
            c"a name that is far longer than the fifty bytes that Helgrind allows",
        );
    });
    log.assert_has("Unimplemented client request macro \"(a long name)\"");
}

//! Assertions about what Memcheck finds, for use in tests.
//!
//! Each assertion panics if it fails. Outside Memcheck it returns [`Error::NotRunning`], so that a test can
//! tell that nothing was checked.
//!
//! ```
//! let checked = grindmark::assert::no_errors(|| drop(vec![0u8; 16]));
//! if checked.is_err() {
//!     eprintln!("not under Memcheck");
//! }
//! ```
//!
//! Memcheck counts errors and leaks for the whole process. So if an error or leak appears while other tests may
//! be running, the assertion panics and asks for `--test-threads=1`. You don't need that option under
//! `cargo grind test` or nextest.

use crate::support::procfs;
use crate::sys::{self, os};
use crate::tools::memcheck::{self, LeakReport};
use crate::tools::valgrind;
use crate::{Error, Tool};

/// Runs `work`, and panics if Memcheck finds an error meanwhile.
///
/// ```
/// let _ = grindmark::assert::no_errors(|| vec![3, 1, 2].sort());
/// ```
#[track_caller]
pub fn no_errors(work: impl FnOnce()) -> Result<(), Error> {
    let (before, was_alone) = (errors(), is_alone());
    work();
    let found = errors()? - before?;
    if found > 0 {
        require_alone(was_alone);
        panic!("Memcheck found {found} errors in the closure: see its report");
    }
    Ok(())
}

/// Runs `work`, and panics if more blocks are definitely or indirectly lost after it than before.
///
/// ```
/// let _ = grindmark::assert::no_leaks(|| drop(String::from("freed")));
/// ```
#[track_caller]
pub fn no_leaks(work: impl FnOnce()) -> Result<(), Error> {
    let (before, was_alone) = (memcheck::search_leaks(LeakReport::Summary), is_alone());
    run_and_forget(work);
    let (before, after) = (before?.lost, memcheck::search_leaks(LeakReport::Added)?.lost);
    if after.blocks > before.blocks {
        require_alone(was_alone);
        let (bytes, blocks) =
            (after.bytes.saturating_sub(before.bytes), after.blocks - before.blocks);
        panic!("the closure leaked {bytes} bytes in {blocks} blocks: see Memcheck's report");
    }
    Ok(())
}

/// Runs `work`, and panics unless Memcheck finds an error meanwhile. `cargo grind` does not count
/// the errors that `work` causes on this thread as findings.
///
/// Outside Memcheck `work` is not run, since it is meant to misbehave.
///
/// ```
/// let empty = Vec::<u8>::with_capacity(1);
/// let unwritten = grindmark::Span::new(empty.as_ptr(), 1);
/// let _ = grindmark::assert::causes_error(|| _ = grindmark::memcheck::check_defined(unwritten));
/// ```
#[track_caller]
pub fn causes_error(work: impl FnOnce()) -> Result<(), Error> {
    /// On drop, logs the number of errors in `work` for `cargo grind`, even if `work` panics.
    struct Expecting(usize);
    impl Drop for Expecting {
        fn drop(&mut self) {
            valgrind::print(format_args!(
                "grindmark:expected {}",
                errors().unwrap_or(self.0) - self.0
            ));
        }
    }
    let (before, was_alone) = (errors()?, is_alone());
    valgrind::print("grindmark:expecting");
    let expecting = Expecting(before);
    work();
    drop(expecting);
    assert!(errors()? > before, "Memcheck found no error in the closure");
    require_alone(was_alone);
    Ok(())
}

fn errors() -> Result<usize, Error> {
    if memcheck::is_running() {
        valgrind::error_count()
    } else {
        Err(Error::NotRunning(Tool::Memcheck))
    }
}

/// Runs `work`, and leaves none of its pointers in a live frame or a register, where they would hide leaks.
#[inline(never)]
fn run_and_forget(work: impl FnOnce()) {
    work();
    sys::clear_registers();
}

/// Returns `true` if we can be sure that no other test is running in this process.
fn is_alone() -> bool {
    let has_one_test_thread = || {
        let words = procfs::read(c"/proc/self/cmdline")?;
        Some(
            [&b"\0--test-threads=1\0"[..], b"\0--test-threads\x001\0"]
                .iter()
                .any(|it| procfs::find(&words, it).is_some()),
        )
    };
    // Two threads are expected: the test harness's main thread, and the thread of this test.
    let has_few_threads = || procfs::thread_count().is_some_and(|count| count <= 2);
    memcheck::is_running()
        && (os::with_env(c"RUST_TEST_THREADS", |it| it == c"1") == Some(true)
            || os::with_env(c"NEXTEST", |_| ()).is_some()
            || has_one_test_thread() == Some(true)
            || has_few_threads())
}

#[track_caller]
fn require_alone(was_alone: bool) {
    assert!(
        was_alone && is_alone(),
        "Memcheck found something, but it may be another test's. Run one test at a time: with \
         `cargo grind test`, `--test-threads=1` or RUST_TEST_THREADS=1"
    );
}

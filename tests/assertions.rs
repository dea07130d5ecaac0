//! The assertions for tests.

use std::hint::black_box;
use std::panic::catch_unwind;

use grindmark::{Error, Tool, assert};
use testkit::{Run, heap, read};

fn panic_of(assertion: fn() -> Result<(), Error>) -> String {
    let panic = catch_unwind(assertion).expect_err("the assertion should fail");
    panic
        .downcast_ref::<String>()
        .cloned()
        .unwrap_or_else(|| panic.downcast_ref::<&str>().unwrap().to_string())
}

fn overrun() {
    read(heap(8).wrapping_add(8));
}

#[test]
fn outside_valgrind_they_say_that_nothing_was_checked() {
    let (absent, mut ran) = (Err(Error::NotRunning(Tool::Memcheck)), 0);
    let results = [
        assert::no_errors(|| ran += 1),
        assert::no_leaks(|| ran += 1),
        assert::causes_error(|| ran += 10),
    ];
    assert_eq!((results, ran), ([absent; 3], 2));
}

#[test]
fn each_passes_and_fails_as_it_should() {
    let log = Run::new(&["--leak-check=no"]).closure(|| {
        let results = [
            assert::no_errors(|| ()),
            assert::no_leaks(|| drop(black_box(vec![1; 9]))),
            assert::causes_error(overrun),
        ];
        assert_eq!(results, [Ok(()); 3]);
        assert!(panic_of(|| assert::no_errors(overrun)).contains("found 1 errors"));
        assert!(
            panic_of(|| assert::no_leaks(|| _ = black_box(vec![1u8; 55].leak())))
                .contains("leaked 55 bytes in 1 blocks")
        );
        assert!(panic_of(|| assert::causes_error(|| ())).contains("found no error"));
    });
    log.assert_has("55 (+55) bytes in 1 (+1) blocks are definitely lost");
}

#[test]
fn beside_other_tests_they_say_what_they_need() {
    let log = Run::new(&[]).env("RUST_TEST_THREADS", "4").closure(|| {
        // SAFETY: no other thread is reading the environment.
        unsafe { std::env::remove_var("NEXTEST") };
        std::thread::spawn(std::thread::park);
        assert_eq!(assert::no_errors(|| ()), Ok(()));
        for assertion in [|| assert::no_errors(overrun), || assert::causes_error(overrun)] {
            assert!(panic_of(assertion).contains("--test-threads=1"));
        }
    });
    log.assert_has("ERROR SUMMARY: 2 errors");
}

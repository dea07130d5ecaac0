//! What the first run settles, what runs again, and how one cause is shown.

mod common;

use common::{grind, grind_with, in_project, project, run_script};
use serde_json::Value;

#[test]
fn leaks_and_equal_errors_are_placed_with_no_test_run_alone_and_each_cause_is_shown_once() {
    let ran = run_script("read read thread-read leak leak scoped-leak clean", "");
    assert_eq!(ran.each("findings", "test"), ["t00", "t01", "t02", "t03", "t04", "t05"]);
    // The scoped thread's leak has other callers, and so is a cause of its own.
    ran.says("in 3 tests: t00, t01, t02").says("207 bytes in all").says("6 findings with 3 causes");
    ran.says("the repeats may have touched other objects");
    assert_eq!(ran.stderr.matches("error[").count(), 3, "{}", ran.stderr);
    assert!(!ran.stderr.contains("alone") && !ran.stderr.contains("grind_"), "{}", ran.stderr);
    let errors = run_script("read read thread-read", "");
    assert!(!errors.stderr.contains(" again, "), "{}", errors.stderr);
}

#[test]
fn a_suppressed_error_hides_no_other_tests() {
    let ran = run_script("known read known thread-read", "--suppressions planted/known.supp");
    assert_eq!(ran.each("findings", "test"), ["t01", "t03"], "{}", ran.stderr);
}

#[test]
fn stacks_too_deep_to_say_are_placed_by_running_again() {
    let ran = run_script("deep-read deep-read deep-leak deeper-leak fork-read", "");
    assert_eq!(ran.each("findings", "test"), ["t00", "t01", "t02", "t03", "t04"], "{}", ran.stderr);
    ran.says("with deeper stacks").says("running t01, t04 again, alone");
}

#[test]
fn a_childs_repeated_error_is_not_cancelled_by_its_parents_leak_searches() {
    for script in [
        "search fork-read fork-clean",
        "clean fork_between_searches-read",
        "clean fork_of_a_searching_fork-read fork_of_a_searching_fork-clean",
    ] {
        let ran = run_script(&format!("deep-read leak leak {script}"), "");
        assert_eq!(ran.each("findings", "test"), ["t00", "t01", "t02", "t04"], "{}", ran.stderr);
    }
}

#[test]
fn a_leak_is_not_put_on_a_test_that_kept_the_block_reachable() {
    // The searches of a first run are few, so the later pair has none between its tests.
    let late = "clean clean clean clean clean clean clean leak keep lose clean";
    for (script, options, tests) in [
        ("keep lose", "", &[""][..]),
        (late, "", &["t07", ""]),
        (late, "--rerun-budget 0", &["t07", ""]),
    ] {
        let ran = run_script(script, options);
        assert_eq!((ran.status, &ran.each("findings", "test")[..]), (99, tests), "{}", ran.stderr);
    }
}

#[test]
fn a_program_that_a_shell_starts_late_is_not_put_on_the_test_that_was_running() {
    let ran = run_script("orphan-read adopt clean", "");
    assert_ne!(ran.is(99, &["invalid-read"]).each("findings", "test"), ["t01"]);
}

#[test]
fn a_long_suite_with_errors_moves_to_fresh_processes_and_runs_each_test_once() {
    let body = r#"fn run(number: usize) {
        use std::io::Write;
        let mut log = std::fs::File::options().append(true).create(true).open("ran").unwrap();
        log.write_all(format!("{}\n", std::process::id()).as_bytes()).unwrap();
        if number % 500 == 499 { unsafe { *vec![0u8; 4].as_mut_ptr().add(4) = 1 } }
    }"#;
    let tests = (0..1600).map(|it| format!("#[test] fn t{it:04}() {{ run({it}) }}\n"));
    let root = project("", &String::from_iter([body.into()].into_iter().chain(tests)));
    let rule = common::fixtures().join("planted/known.supp");
    let ran = grind_with("test --lib -q --suppressions", |it| in_project(&root)(it.arg(rule)));
    assert_eq!(ran.says("1600 passed").each("findings", "test"), ["t0499", "t0999", "t1499"]);
    let log = std::fs::read_to_string(root.join("ran")).unwrap();
    let lines = Vec::from_iter(log.lines());
    assert_eq!(Vec::from_iter(lines.chunk_by(|a, b| a == b).map(<[_]>::len)), [1000, 600]);
}

#[test]
fn past_the_budget_a_finding_has_no_test() {
    let ran = run_script("pool-clean pool-leak pool-read", "--rerun-budget 0");
    assert_eq!(ran.says("--rerun-budget raises it").each("findings", "test"), ["", ""]);
    assert!(ran.status == 99 && !ran.stderr.contains(" again, "), "{}", ran.stderr);
}

#[test]
fn no_output_changes_a_verdict() {
    let ran = run_script("noise noise fail clean noise read", "-q");
    let outcomes = ran.is(99, &["invalid-read"]).each("tests", "outcome");
    assert_eq!(
        (&outcomes[..4], outcomes.len()),
        (&["passed", "passed", "failed", "passed"][..], 12)
    );
    assert_eq!(ran.each("findings", "test"), ["t05"]);
}

#[test]
fn an_unrolled_copy_is_shown_once() {
    let ran = grind("test -p planted --test troubles one_copy");
    assert!(ran.each("findings", "kind").len() > 1, "{}", ran.stderr);
    assert_eq!(ran.stderr.matches("error[").count(), 1, "{}", ran.stderr);
}

#[test]
fn split_tests_keep_their_order_their_outcomes_and_their_findings() {
    let ran = run_script("clean read leak fail read", "--split-tests -j 3");
    assert_eq!(ran.each("findings", "test"), ["t01", "t02", "t04"], "{}", ran.stderr);
    assert_eq!(ran.each("tests", "name"), Vec::from_iter((0..12).map(|it| format!("t{it:02}"))));
    assert_eq!((ran.status, ran.each("tests", "outcome")[3]), (99, "failed"));
}

#[test]
fn origins_from_a_second_run_are_those_of_a_first_run_with_origins() {
    let source = r#"
        unsafe extern "C" { fn memalign(_: usize, _: usize) -> *mut u8; fn getcwd(_: *mut u8, _: usize) -> *mut u8; }
        fn branch_on(at: *const u8) { if unsafe { at.read_volatile() } == 7 { std::thread::yield_now() } }
        #[test] fn own() { branch_on(unsafe { memalign(8, 8) }) }
        #[test] fn libcs() { branch_on(unsafe { getcwd(std::ptr::null_mut(), 4096).add(4000) }) }"#;
    let root = project("", source);
    for skipped in ["libcs", "own"] {
        let stacks = |option: &str| {
            let line = format!("test --lib -j2 --leak-kinds none{option} -- --skip {skipped}");
            let ran = grind_with(&line, in_project(&root));
            let finding = &ran.is(99, &["uninit-condition"]).json["findings"][0];
            [&finding["stack"], &finding["related"][0]["stack"]].map(|stack| {
                let place = |it: &Value| format!("{} {}", it["function"], it["line"]);
                Vec::from_iter(stack.as_array().unwrap().iter().map(place))
            })
        };
        assert_eq!(stacks(""), stacks(" --track-origins"));
    }
}

#[test]
fn a_cycle_in_a_tracked_mapping_is_put_on_the_test_that_lost_it() {
    let tests = r#"use grindmark::{Name, Tracker};
        static TRACKER: Tracker = Tracker::new();
        static mut POOL: [usize; 64] = [0; 64];
        static mut KEPT: *mut usize = std::ptr::null_mut();
        fn cycle(number: usize) -> *mut usize {
            let a = (&raw mut POOL).cast::<usize>().wrapping_add(8 * number + 1);
            let b = a.wrapping_add(2);
            TRACKER.add_region(a.wrapping_sub(1).cast(), 64);
            [a, b].map(|it| TRACKER.alloc_zeroed(it.cast(), 16, Name::from_static("Node")));
            unsafe { (*a, *b) = (b as usize, a as usize) };
            a
        }
        #[test] fn a_keeps() { unsafe { KEPT = cycle(0) } }
        #[test] fn b_loses() { cycle(1); }
        #[test] fn c_passes() { assert!(unsafe { !KEPT.is_null() }); }"#;
    let dependency = format!("[dependencies]\ngrindmark.path = {:?}", testkit::root());
    let ran =
        common::grind_with("test --lib", common::in_project(&common::project(&dependency, tests)));
    assert_eq!(
        (ran.status, ran.each("findings", "test")),
        (99, vec!["b_loses"; 2]),
        "{}",
        ran.stderr
    );
}

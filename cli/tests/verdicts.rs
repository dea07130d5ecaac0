//! Each finding is put on the test that caused it, and on no other.

mod common;

use common::{Ran, grind, planted_at};

const KINDS: [&str; 7] = [
    "invalid-read",
    "invalid-write",
    "uninit-condition",
    "invalid-free",
    "leak-definitely-lost",
    "null-pointer",
    "stack-overflow",
];

fn check_planted_suite(flags: &str) -> Ran {
    let ran = grind(&format!("test -p planted --test verdicts{flags}"));
    let mut expected = Vec::new();
    for (test, outcome) in ran.each("tests", "name").into_iter().zip(ran.each("tests", "outcome")) {
        let fails = ["null_pointer", "stack_overflow", "panics"].iter().any(|it| test.contains(it));
        let right = if test.contains("ignored") {
            "ignored"
        } else if fails {
            "failed"
        } else {
            "passed"
        };
        assert_eq!(outcome, right, "{test}");
        let kind = KINDS.into_iter().find(|kind| test.replace('_', "-").ends_with(kind));
        expected.extend(kind.filter(|_| right != "ignored").map(|kind| (test, kind)));
    }
    let mut found: Vec<_> =
        ran.each("findings", "test").into_iter().zip(ran.each("findings", "kind")).collect();
    found.sort_unstable();
    assert_eq!((ran.status, &found), (99, &expected), "{}", ran.stderr);
    assert_eq!(
        (ran.each("tests", "name").len(), found.len(), &ran.json["complete"]),
        (38, 18, &true.into())
    );

    let held = &ran.finding_of("k_closure::invalid_read")["held_across"];
    assert_eq!(
        format!("{}:{}", held["file"].as_str().unwrap_or(""), held["line"]),
        planted_at("moved")
    );
    assert!(ran.finding_of("c_overrun::invalid_write")["held_across"].is_null());
    // Here each such call is the free or the move itself, which the report shows already.
    assert!(!ran.stderr.contains("held across"), "{}", ran.stderr);

    // Both read the same line, so Valgrind alone would give both the first one's name.
    assert_eq!(ran.finding_of("k_closure::invalid_read")["object"], "Closure");
    assert_eq!(ran.finding_of("l_pair::invalid_read")["object"], "Pair");
    assert_eq!(ran.finding_of("g_same_leak::leak_definitely_lost")["leak"]["bytes"], 100);
    // In release the test's own frame is inlined, and Valgrind 3.19 has no name for it.
    let deep = ran.finding_of("j_deep::leak_definitely_lost")["stack"].as_array().unwrap();
    let calls = || deep.iter().skip_while(|it| it["function"] != "verdicts::deep");
    assert_eq!(calls().take_while(|it| it["function"] == "verdicts::deep").count(), 31, "{deep:?}");
    assert_eq!(calls().nth(31).unwrap()["file"], "planted/tests/verdicts.rs");

    ran.says("8 bytes inside Closure (72 bytes), which was moved")
        .says("address 0x10 is a field 16 bytes into a null pointer")
        .says("error[stack-overflow]: stack overflow")
        .says("after the bug")
        .says(&format!(
            "cargo grind test{flags} -p planted --test verdicts -- --exact c_overrun::invalid_write"
        ));
    for marker in ["use-after-free", "origin", "leak", "moved", "null", "double-free"] {
        ran.says(&format!("--> {}", planted_at(marker))).says(&format!("; // {marker}\n"));
    }
    // A birth points at the allocator's caller, and its stack has the allocator's own line.
    ran.says(&format!("planted::stale_object ({})", planted_at("born")));
    for folded in ["core::ops", "test::run_test", "grindmark::", "shim.c"] {
        assert!(!ran.stderr.contains(folded), "{folded} in:\n{}", ran.stderr);
    }
    ran
}

#[test]
fn planted_suite_in_debug() {
    let ran = check_planted_suite("");
    let frame = &ran.finding_of("a_first::invalid_read")["stack"][0];
    assert_eq!(
        [&frame["function"], &frame["file"]],
        ["planted::use_after_free", "planted/src/lib.rs"]
    );
    assert_eq!(ran.json["version"], 1);
}

#[test]
fn planted_suite_in_release() {
    check_planted_suite(" --release");
}

#[test]
fn correct_programs_that_leave_memory_behind_are_clean() {
    for flags in ["", " --release"] {
        let ran = grind(&format!("test -p quiet{flags}"));
        assert_eq!(ran.is(0, &[]).each("tests", "outcome"), ["passed"; 5]);
    }
}

#[test]
fn doctests_of_both_kinds() {
    let ran = grind("test --doc -p planted -p old_edition");
    ran.is(99, &["invalid-read", "leak-definitely-lost"]);
    let mut tests = ran.each("findings", "test");
    tests.sort_unstable();
    assert_eq!(
        tests,
        ["old_edition/src/lib.rs - leak (line 7)", "planted/src/lib.rs - use_after_free (line 7)"]
    );
    assert_eq!(ran.each("tests", "outcome"), ["passed"; 6]);
}

#[test]
fn a_test_with_no_harness() {
    assert_eq!(
        grind("test -p planted --test no_harness").is(0, &[]).each("tests", "name"),
        ["no_harness"]
    );
    let ran = grind("test -p planted --test no_harness -- --bug");
    ran.is(99, &["uninit-condition"]).says(&planted_at("origin"));
    assert_eq!(ran.each("findings", "test"), ["no_harness"]);
}

#[test]
fn filters_features_and_ignored_tests() {
    let names = |line: &str| grind(&format!("test -p {line}")).each("tests", "name").join(" ");
    let with_feature = names("old_edition --test features passes --features extra");
    assert_eq!(with_feature, "passes passes_with_a_feature");
    assert_eq!(names("old_edition --test features -F extra -- --exact passes"), "passes");
    assert_eq!(
        names("planted --test statuses -j1 -- --skip ail --test-threads 4 --skip=exits"),
        "hangs passes"
    );
    grind("test -p planted --test verdicts -- --ignored")
        .is(99, &["invalid-write"])
        .says("-- --ignored --exact u_ignored");
    grind("test -p planted --test statuses -- --list").says("passes: test");
}

#[test]
fn a_named_target() {
    let version = testkit::succeed(std::process::Command::new("rustc").arg("-vV")).stdout;
    let version = String::from_utf8(version).unwrap();
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    grind(&format!("test -p old_edition --target {host}")).is(99, &["leak-definitely-lost"]);
}

#[test]
fn failures_keep_their_own_status_and_show_their_output() {
    let ran = grind("test -p planted --test statuses -- --skip exits");
    ran.is(101, &[]).says("printed by fails").says("left: 2");
    assert!(!ran.stderr.contains("printed by passes") && ran.stdout.is_empty());

    let ran = grind("test -p planted --test statuses -- --skip fails --nocapture");
    assert_eq!(ran.is(3, &[]).each("tests", "outcome"), ["failed", "ignored", "passed"]);
    assert_eq!(ran.stdout, "printed by passes, in planted\n");
}

#[test]
fn partitions_cover_each_test_once() {
    for way in ["hash", "count"] {
        let share = |share| {
            grind(&format!(
                "test -p planted --test verdicts --partition {way}:{share}/2 -- clean --skip n_ --skip p_ --skip q_"
            ))
        };
        let shares = [share(1), share(2)];
        let mut names: Vec<_> =
            shares.iter().flat_map(|it| it.is(0, &[]).each("tests", "name")).collect();
        assert!(shares.iter().all(|it| it.each("tests", "name").len() > 2));
        let count = names.len();
        names.sort_unstable();
        names.dedup();
        assert_eq!((count, names.len()), (16, 16));
    }
}

#[test]
fn exec_is_a_runner_for_cargo_and_nextest() {
    let runner = format!("target.'cfg(all())'.runner=['{}', 'exec', '--']", common::GRIND);
    let run = |subcommand: &[&str]| {
        let mut cargo = testkit::cargo();
        cargo
            .current_dir(common::fixtures())
            .env("CARGO_TARGET_DIR", common::target())
            .args(subcommand);
        let output = cargo
            .args(["--config", &runner, "-p", "planted", "--test", "verdicts", "c_overrun"])
            .output();
        let ran = Ran::new(&output.unwrap(), "".as_ref());
        ran.says("0 bytes after Vec<u8> (10 bytes)").says("in test c_overrun::invalid_write");
        ran
    };
    assert_eq!(run(&["test"]).says("test c_overrun::clean ... ok").status, 99);

    if testkit::cargo().args(["nextest", "--version"]).output().unwrap().status.success() {
        run(&["nextest", "run", "--no-fail-fast"]).says("1 passed, 1 failed");
    } else {
        assert!(std::env::var_os("CI").is_none(), "CI must have cargo-nextest");
    }
}

#[test]
fn an_expected_error_is_no_finding_and_hides_no_other() {
    grind("test -p planted --test expectations a_expected").is(0, &[]);
    let ran = grind("test -p planted --test expectations");
    assert_eq!(
        ran.each("findings", "test"),
        ["b_the_same_error_unexpected", "c_expected_and_then_not"],
        "{}",
        ran.stderr
    );
}

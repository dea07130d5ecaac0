//! `run` and `exec`, on programs that trip tools up.

mod common;

use std::fs::{self, File};

use common::{folder, grind, grind_with, in_project, planted_at, project};

fn scenario(words: &str) -> [common::Ran; 2] {
    ["", "--release "].map(|flags| grind(&format!("run -p planted {flags}-- {words}")))
}

#[test]
fn an_exit_with_live_data_keeps_its_status() {
    scenario("exit").iter().for_each(|ran| _ = ran.is(3, &[]));
}

#[test]
fn a_null_write_is_one_finding_with_its_line() {
    scenario("null")
        .iter()
        .for_each(|ran| _ = ran.is(99, &["null-pointer"]).says(&planted_at("null")));
}

#[test]
fn endless_recursion_is_one_finding() {
    scenario("recurse")
        .iter()
        .for_each(|ran| _ = ran.is(99, &["stack-overflow"]).says("planted::recurse"));
}

#[test]
fn raw_names_and_messages_are_text() {
    for ran in scenario("raw-text") {
        ran.is(99, &["invalid-read"])
            .says("0 bytes inside Vec<u8> (32 bytes)")
            .says("bell \\u{7} <b> & co");
        assert_eq!(ran.json["complete"], true);
    }
}

#[test]
fn rarer_kinds_are_shown_with_their_stacks() {
    scenario("fishy").iter().for_each(|ran| _ = ran.is(99, &["fishy-value"]).says("planted::main"));
    let ran = grind("run -p planted --valgrind-arg=--track-fds=yes -- newer-kinds");
    if testkit::valgrind_version() >= (3, 24) {
        ran.is(99, &["realloc-size-zero", "fd-bad-close"]).says("planted::main");
    } else {
        ran.is(0, &[]);
    }
}

#[test]
fn a_bug_on_each_side_of_a_fork() {
    scenario("fork").iter().for_each(|ran| _ = ran.is(99, &["invalid-read", "invalid-write"]));
}

#[test]
fn a_programs_leak_search_neither_hides_nor_invents_an_error_in_its_fork() {
    let run = |line: &str| grind(&format!("run -p planted -- search-and-fork{line}"));
    run("").is(99, &["invalid-read", "leak-definitely-lost"]);
    run(" again").is(99, &["invalid-read", "leak-definitely-lost", "repeated-error"]);
}

#[test]
fn a_leak_search_before_an_exec_invents_no_error_in_the_next_programs_fork() {
    grind("run -p planted -- search-fork-and-exec")
        .is(99, &["invalid-read", "leak-definitely-lost"]);
}

#[test]
fn helgrind_sees_no_race_in_the_hook_when_two_threads_fork() {
    let flags = "--tool helgrind --suppressions planted/stream_lock.supp";
    grind(&format!("run -p planted {flags} -- two-threads-fork")).is(0, &[]);
}

#[test]
fn overlapping_chunks_and_valgrinds_abort_are_not_clean() {
    scenario("overlap").iter().for_each(|ran| _ = ran.is(99, &["overlapping-chunks"]));
    for ran in scenario("abort-valgrind") {
        assert_eq!(ran.says("Valgrind stopped").json["complete"], false);
        assert!([98, 99].contains(&ran.status));
    }
}

#[test]
fn input_output_and_messages_pass_through() {
    let input = folder().join("input");
    fs::write(&input, "typed").unwrap();
    let ran = grind_with("run -p planted -- --help --emit x", |it| {
        _ = it.stdin(File::open(&input).unwrap())
    });
    assert_eq!(ran.is(0, &[]).stdout, "out [\"--help\", \"--emit\", \"x\"] typed\n");
    ran.says("\nerr\na message\n");
}

#[test]
fn a_program_gets_origins_on_request() {
    grind("run -p planted -- uninitialised")
        .is(99, &["uninit-condition"])
        .says("--track-origins shows");
    grind("run -p planted --track-origins -- uninitialised").says(&planted_at("origin"));
}

#[test]
fn exec_runs_anything_and_other_tools() {
    grind("exec -- false").is(1, &[]);
    grind("exec --tool helgrind -- true").is(0, &[]);
    grind("exec --tool none -- true").is(0, &[]).says("Nulgrind");
    grind("exec -- no-such-program").is(98, &[]).says("no such program");
    grind("exec --valgrind-arg=--no-such-option -- true").is(98, &[]).says("--no-such-option");
}

#[test]
fn named_parts_are_said() {
    let ran = grind("run -p planted --track-origins -- part");
    ran.is(99, &["uninit-condition", "invalid-read"]).says("value(s), from Pair.car");
    ran.says("Pair.cdr, 16 bytes inside Pair (24 bytes), which was reset");
}

#[test]
fn a_renamed_objects_stack_is_not_called_its_birth() {
    let ran = grind("run -p planted -- renamed");
    ran.is(99, &["invalid-read"]).says("0 bytes after Closure (8 bytes)\n");
    ran.says("note: born here").says("script.lua:12").says("note: last moved or renamed here");
}

#[test]
fn a_region_that_was_opened_unseen_or_freed_first_is_not_clean() {
    grind("run -p planted -- raw-commit").is(98, &[]).says("Tracker::remap");
    let ran = grind("run -p planted -- freed-first");
    assert_eq!(ran.json["findings"].as_array().unwrap().len(), 1);
    ran.says("a region's memory was freed before its tracker handed it back");
}

#[test]
fn a_constructor_sees_the_terminals_name_and_so_does_a_test_that_runs_again() {
    let source = r#"
        static AT_START: std::sync::OnceLock<String> = std::sync::OnceLock::new();
        extern "C" fn start() { AT_START.set(std::env::var("TERM").unwrap()).unwrap() }
        #[used] #[unsafe(link_section = ".init_array")] static START: extern "C" fn() = start;
        #[test] fn a_constructor() { assert_eq!(AT_START.get().unwrap(), "vt100") }
        #[test] fn runs_again() {
            assert_eq!(std::env::var("TERM").unwrap(), "vt100");
            let mut bytes = Vec::<u8>::with_capacity(1);
            if unsafe { bytes.as_mut_ptr().read_volatile() } == 7 { std::thread::yield_now() }
        }"#;
    let root = project("", source);
    let ran = grind_with("test --lib", |command| in_project(&root)(command.env("TERM", "vt100")));
    ran.is(99, &["uninit-condition"]).says("2 passed").says("the value is from memory born here");
}

//! From a collector's symptom to its cause: holders, calls, histories and the debugger.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use common::{Ran, folder, grind, grind_with};
use testkit::{Record, example, line_of, optimised_example, root};

fn vm(program: &Path, words: &str, watch: Option<&str>) -> Ran {
    grind_with("exec --", |command| {
        command.current_dir(root()).arg(program).args(words.split(' ')).args(["--depth", "3"]);
        command.envs(watch.map(|it| ("GRINDMARK_WATCH", it)));
    })
}

fn held_across(finding: &serde_json::Value) -> String {
    let (file, line) = (&finding["held_across"]["file"], &finding["held_across"]["line"]);
    format!("{}:{line}", file.as_str().unwrap_or("").rsplit('/').next().unwrap())
}

#[test]
fn each_of_the_vms_bugs_leads_to_its_line_or_its_field() {
    let eval = |marker| line_of("examples/nursery_vm/eval.rs", marker);
    for program in [example("nursery_vm"), optimised_example("nursery_vm")] {
        for (bug, object, call) in [
            ("missed-root", "Closure", "self.push_all(arguments"),
            ("late-read", "String", "self.push_all(body"),
        ] {
            let ran = vm(&program, bug, None);
            assert_eq!(ran.is(99, &["invalid-read"]).each("findings", "object"), [object]);
            assert_eq!(held_across(&ran.json["findings"][0]), eval(call), "{}", ran.stderr);
        }
        let ran = vm(&program, "missed-barrier", None);
        ran.is(99, &["dangling-pointer", "invalid-read"]).says("2 findings with 1 cause");
        ran.says(": Tally.count, 8 bytes inside Tally, points at Pair, which was reset\n");
        assert_eq!(ran.json["notes"], serde_json::json!([]));
    }
}

#[test]
fn a_program_is_told_how_to_get_a_history_and_that_names_the_earlier_occupant() {
    let program = example("nursery_vm");
    let first = vm(&program, "late-read --hold 0", None);
    let watch = first.stderr.split("GRINDMARK_WATCH=").nth(1).unwrap().split(' ').next();
    let second = vm(&program, "late-read --hold 0", watch);
    second.is(99, &["invalid-read"]).says("an earlier occupant: String (9 bytes), born at");
    assert!(!second.stderr.contains("GRINDMARK_WATCH"));
}

#[test]
fn tests_get_their_holders_their_histories_and_their_monitor_output() {
    let line = |marker| line_of("cli/tests/fixtures/planted/tests/collector.rs", marker);
    let ran = grind("test -p planted --test collector");
    ran.is(99, &["dangling-pointer", "invalid-read"]);

    let dangling = ran.finding_of("holds_a_dead_pair");
    assert_eq!(
        (&dangling["object"], &dangling["block"]["fate"]),
        (&"Pair".into(), &"freed".into())
    );
    assert_eq!(
        (&dangling["holder"]["object"], &dangling["holder"]["offset"]),
        (&"Tally".into(), &8.into())
    );
    Record(ran.stderr.clone()).has(&[
        "the holder was born here",
        &line("// tally"),
        "stack: collector::Heap::alloc",
    ]);

    let history = ran.finding_of("reads_after_reuse")["history"].as_array().unwrap();
    let events =
        history.iter().map(|it| format!("{} {}", it["object"], it["event"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(events),
        ["Closure born", "Closure reset", "Pair born", "Pair reset"]
    );
    Record(ran.stderr.clone())
        .has(&[&line("// held across"), "an earlier occupant: Closure (24 bytes)"]);

    let notes = ran.json["notes"].as_array().unwrap();
    assert_eq!(notes.len(), 1, "{notes:?}");
    Record(notes[0].as_str().unwrap().into())
        .has(&["inside a block of size 1 alloc'd", " collector::uses_the_monitor "])
        .lacks("Tally");
}

#[test]
fn with_checks_alone_a_test_runs_again_for_its_names_and_a_program_is_told_how() {
    let ran = grind("test -p planted --test collector --detail checks");
    ran.is(99, &["dangling-pointer", "invalid-read"]).says("again, for the names of objects");
    assert_eq!(ran.each("findings", "object"), ["Pair", "Pair"]);
    assert!(!ran.stderr.contains("GRINDMARK_DETAIL"), "{}", ran.stderr);

    let ran = grind_with("exec --detail checks --", |command| {
        command.arg(example("nursery_vm")).args(["missed-root", "--depth", "3"]);
    });
    assert_eq!(
        ran.is(99, &["invalid-read"]).says("--detail full").each("findings", "object"),
        [""]
    );
}

/// `cargo grind debug` and its gdb, in a terminal that `script` provides.
#[test]
fn debug_opens_gdb_at_the_faulting_frame_and_leaves_nothing_behind() {
    let (scratch, program) = (folder(), example("nursery_vm"));
    let line = format!("\"$GRIND\" debug exec -- '{}' missed-root --depth 3", program.display());
    let mut script = Command::new("script");
    script.args(["-qec", &line, "/dev/null"]).current_dir(root()).env("GRIND", common::GRIND);
    script.env("TMPDIR", &scratch).env("TERM", "dumb").env("NO_COLOR", "1");
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // The input stays open, or the terminal would be told of its end before gdb has started.
    let mut input = script.stdin.take().unwrap();
    input.write_all(b"set pagination off\nbacktrace 3\nwhat-is $address\nquit\n").unwrap();
    let output = script.wait_with_output().unwrap();

    Record(String::from_utf8_lossy(&output.stdout).into()).has(&[
        "8 bytes inside Closure (24 bytes), which was moved",
        "may have been held across this call",
        "#0 ",
        "nursery_vm::object::Object::word",
        "nursery_vm::eval::Vm::call",
        "is 8 bytes inside Closure (24 bytes), which was moved; born at",
    ]);
    assert_eq!(output.status.code(), Some(99));
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
}

#[test]
fn with_no_terminal_debug_says_how_to_attach_and_gdb_finds_the_holder() {
    let mut command = common::command();
    command.args("debug test -p planted --test collector".split(' '));
    let mut grind = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(grind.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut shown = String::new();
    let attach = lines.find(|line| {
        shown += &format!("{line}\n");
        line.trim_start().starts_with("gdb -q")
    });
    // The first test's error is expected, and does not stop it.
    Record(shown).has(&["8 bytes inside Tally, points at Pair", "in test holds_a_dead_pair"]);

    let line = attach.unwrap() + " -batch -ex backtrace -ex 'who-points-at $address'";
    let gdb = Command::new("sh").args(["-c", &line]).output().unwrap();
    let said = Record(String::from_utf8_lossy(&gdb.stdout).into());
    said.has(&["collector::holds_a_dead_pair", " is 8 bytes inside Tally (24 bytes); born at"]);
    said.lacks("grindmark's own").lacks("segment");
    assert_eq!(lines.filter(|it| it.contains("error")).count(), 0);
    assert_eq!(grind.wait().unwrap().code(), Some(99));
}

#[test]
fn debug_with_no_finding_is_an_ordinary_run() {
    let status =
        |words: &str| common::command().args(words.split(' ')).output().unwrap().status.code();
    assert_eq!(status("debug test -p planted --test collector a_first_test"), Some(0));
    let output = common::command()
        .args(["debug", "exec", "--", "sh", "-c", "kill -ABRT $$"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(134));
    assert!(output.stderr.ends_with(b"so its leaks were not looked for\ngrind: no findings\n"));
    assert_eq!(status("debug exec --tool callgrind -- true"), Some(2));
}

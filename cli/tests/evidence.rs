//! Ways for a run to look clean without having been checked.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use common::{OVERRUN, Ran, folder, grind, grind_with, in_project, project};

fn trouble(line: &str) -> Ran {
    grind(&format!("test -p planted --test troubles {line}"))
}

#[test]
fn a_filter_must_match_a_test_that_runs() {
    trouble("no_such_test").is(98, &[]).says("matches `no_such_test`");
    trouble("-q -- --skip _").is(98, &[]).says("matches `--skip _`");
    grind("test -p planted --test statuses hangs").is(98, &[]).says("--include-ignored");
    trouble("--partition count:2/2 one_copy").is(0, &[]).says("no test was run");
    grind("test -p old_edition --lib -- --skip slow").is(0, &[]).says("no test was run");
}

#[test]
fn options_from_elsewhere_are_set_aside() {
    let home = folder();
    fs::write(home.join(".valgrindrc"), "--undef-value-errors=no\n").unwrap();
    grind("run -p planted -- clean").is(0, &[]);
    let ran = grind_with("exec --", |command| {
        command.arg(common::target().join("debug/planted")).arg("uninitialised");
        command.current_dir("/").env("HOME", &home).env("VALGRIND_OPTS", "--undef-value-errors=no");
    });
    ran.is(99, &["uninit-condition"]).says("VALGRIND_OPTS was set aside");
    ran.says(".valgrindrc was set aside");
}

#[test]
fn a_programs_own_allocator_is_tried() {
    let line = "test -p planted --test allocator --leak-kinds none";
    grind(line).is(99, &["invalid-read"]);
    grind_with(line, |it| _ = it.env("NEVER_FREES", "1")).is(98, &[]).says("grindmark::Global");
}

#[test]
fn an_error_between_fork_and_exec_is_kept() {
    let ran = trouble("before_exec");
    assert_eq!(ran.is(99, &["invalid-read"; 2]).each("findings", "test"), ["before_exec"; 2]);
}

#[test]
fn a_child_that_was_not_checked_to_its_end_is_not_clean() {
    trouble("killed_child").is(98, &[]).says("planted was killed");
    trouble("--leak-kinds none killed_child").is(0, &[]);
}

#[test]
fn a_terminated_childs_leak_is_found_and_a_scripts_interpreter_is_left_alone() {
    let ran = trouble("-- terminated_child own_script");
    assert_eq!(
        ran.is(99, &["leak-definitely-lost"]).each("findings", "test"),
        ["terminated_child"]
    );
}

#[test]
fn valgrinds_options_for_children_are_obeyed() {
    trouble("through_a_shell --valgrind-arg=--trace-children=yes").is(99, &["invalid-read"]);
    for option in ["=no", "-skip=*/plan?ed", "-skip-by-arg=use-after-*"] {
        trouble(&format!("through_a_shell --valgrind-arg=--trace-children{option}")).is(0, &[]);
    }
}

#[test]
fn a_harness_that_writes_no_results_gets_no_invented_ones() {
    let source = r#"
        #![feature(custom_test_frameworks, test)]
        #![test_runner(without_logfile)]
        extern crate test;
        fn without_logfile(tests: &[&test::TestDescAndFn]) {
            let mut words = Vec::from_iter(std::env::args());
            words.iter().position(|it| it == "--logfile").map(|at| words.drain(at..at + 2).count());
            let copy = |it: &&test::TestDescAndFn| {
                let test::StaticTestFn(body) = it.testfn else { unreachable!() };
                test::TestDescAndFn { desc: it.desc.clone(), testfn: test::StaticTestFn(body) }
            };
            test::test_main(&words, tests.iter().map(copy).collect(), None);
        }
        #[test] #[ignore] fn ignored() {}
        #[test] fn fails() { panic!() }
        #[test] fn clean() {}"#;
    let root = project("", &[source, OVERRUN].concat());
    let run = |line: &str| grind_with(line, |it| in_project(&root)(it.env("RUSTC_BOOTSTRAP", "1")));
    let ran = run("test --lib");
    assert_eq!(ran.is(99, &["invalid-write"]).each("findings", "test"), ["overruns"]);
    assert_eq!(ran.each("tests", "outcome"), ["passed", "failed", "ignored", "passed"]);
    run("test --lib clean").is(0, &[]).says("writes no results");
}

#[test]
fn the_users_logfile_has_each_result_whatever_ran_again() {
    let file = folder().join("new.txt");
    let options = format!("-- --logfile {} t00 t01 t02", file.display());
    common::run_script("abort pool-read clean", &options).is(99, &["invalid-read"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "failed t00\nok t01\nok t02\n");
}

#[test]
fn rustdoc_does_not_take_a_finding_for_the_panic_that_it_expects() {
    let source = "/// ```should_panic,standalone_crate\n/// let mut it = vec![0u8; 4];\n\
        /// unsafe { *it.as_mut_ptr().add(4) = 1 };\n/// panic!();\n/// ```\npub fn buggy() {}\n\
        /// ```should_panic,standalone_crate\n/// panic!();\n/// ```\npub fn sound() {}";
    let root = project("", source);
    let runner = format!("target.'cfg(all())'.runner=['{}', 'exec', '--']", common::GRIND);
    let run = |name: &str| {
        let mut cargo = testkit::cargo();
        in_project(&root)(cargo.args(["test", "--doc", name, "--config", &runner]));
        Ran::new(&cargo.output().unwrap(), "".as_ref())
    };
    assert_eq!(run("buggy").says("invalid write of size 1").status, 101);
    assert_eq!(run("sound").says("1 passed").status, 0);
}

#[test]
fn a_test_that_becomes_another_program_is_not_clean() {
    let ran = trouble("-- becomes_another refused_calls");
    ran.is(98, &[]).says("replaced itself").says("Not checked: becomes_another_program");
    assert_eq!(ran.each("tests", "outcome"), ["not-run", "passed"]);
    ran.says("unhandled").says("syscall: 987").says("a mapping of 1024 GiB failed");
}

#[test]
fn valgrinds_limits_are_raised_or_named() {
    trouble("many_threads").is(0, &[]);
    let ran = trouble("many_threads --valgrind-arg=--max-threads=20");
    ran.is(98, &[]).says("Max number of threads is too low").says("--max-threads=10000");
    if cfg!(target_arch = "x86_64") {
        let ran = trouble("unknown_instruction");
        ran.is(98, &[]).says("troubles::unknown_instruction").says("0x62 0xF1").says("target-cpu");
    }
}

#[test]
fn each_doctest_runs_once_under_valgrind() {
    let run = |line: &str| {
        let line = format!("test -p documented --config target.'cfg(all())'.runner='env' {line}");
        grind_with(&line, |it| _ = it.env("MADE_ONCE", folder().join("made")))
    };
    let ran = run("-- --skip failing");
    let mut outcomes = ran.is(99, &["invalid-read"; 2]).each("tests", "outcome");
    outcomes.sort_unstable();
    assert_eq!(outcomes, ["ignored", "passed", "passed", "passed", "passed", "passed"]);
    let ran = run("--doc failing");
    ran.is(101, &[]).says("2 failed").says("by mistake").says("should have panicked");
}

/// The stand-in logs what the real tool does, and calls a test a user of CUDA if it is `many_threads`.
#[test]
fn compute_sanitizer_needs_one_use_of_cuda_and_is_asked_for_leaks() {
    let bin = folder();
    let script = r#"#!/bin/bash
        [ "$1" = --version ] && exit
        while [[ $1 = --* ]]; do echo "$1" >>"$0.options"; log=${1#--log-file=}; shift; done
        "$@"
        echo '========= COMPUTE-SANITIZER' >"$log"
        [[ $* = *many_threads* ]] && echo '========= ERROR SUMMARY: 0 errors' >>"$log" && exit
        echo '========= Error: Target application terminated before first instrumented API call' >>"$log"
        exit 255"#;
    let tool = bin.join("compute-sanitizer");
    fs::write(&tool, script).unwrap();
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o755)).unwrap();
    let run = |line: &str| {
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
        let line = format!("test -p planted --tool compute-sanitizer --test troubles {line}");
        let ran = grind_with(&line, |it| _ = it.env("PATH", path));
        let options = fs::read_to_string(tool.with_extension("options")).unwrap();
        fs::remove_file(tool.with_extension("options")).unwrap();
        (ran.status, options.contains("--leak-check=full"))
    };
    assert_eq!(run("-- many_threads refused_calls"), (0, true));
    assert_eq!(run("--leak-kinds none refused_calls"), (98, false));
    assert_eq!(run("-- many_threads wild_call"), (128 + 11, true));
}

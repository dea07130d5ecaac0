//! Test harnesses other than Rust's own, and CTest.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{GRIND, Ran, fixtures, folder, grind_with, in_project, project};
use testkit::succeed;

fn compile(source: &str, libraries: &[&str]) -> PathBuf {
    let (program, mut compiler) = (folder().join("cases"), Command::new("c++"));
    compiler.args(["-g", "-w"]).arg(fixtures().join("harnesses").join(source));
    succeed(compiler.args(libraries).arg("-o").arg(&program));
    program
}

fn exec(program: &Path, arguments: &[&str]) -> Ran {
    grind_with("exec --", |it| _ = it.arg(program).args(arguments))
}

fn pairs(ran: &Ran, list: &str, keys: [&str; 2]) -> Vec<String> {
    let [first, second] = keys.map(|it| ran.each(list, it));
    let mut all = Vec::from_iter(first.iter().zip(second).map(|(a, b)| format!("{a}: {b}")));
    all.sort();
    all
}

#[test]
fn googletest_has_a_verdict_for_each_test() {
    let program = compile("google.cpp", &["-lgtest", "-lgtest_main", "-pthread"]);
    let report = folder().join("own.xml");
    let ran = exec(
        &program,
        &[&format!("--gtest_output=xml:{}", report.display()), "--gtest_filter=-*Crash*"],
    );
    let found = [
        ": leak-definitely-lost",
        ": leak-definitely-lost",
        "Parser.KeepsAToken: invalid-read",
        "Sizes/Rows.Fill/1: invalid-write",
    ];
    assert_eq!(pairs(&ran, "findings", ["test", "kind"]), found, "{}", ran.stderr);
    ran.says("tests: 4 passed, 1 failed, 1 ignored").says("--gtest_filter=Parser.KeepsAToken");
    assert!(!ran.stderr.contains("/usr/include"), "{}", ran.stderr);
    assert_eq!(fs::read_to_string(report).unwrap().matches("<testcase").count(), 6);

    let crashed = exec(&program, &["--gtest_filter=Writer.*"]);
    let outcomes =
        ["Writer.Crashes: failed", "Writer.DISABLED_Later: ignored", "Writer.Fails: failed"];
    assert_eq!(pairs(&crashed, "tests", ["name", "outcome"]), outcomes, "{}", crashed.stderr);
    assert_eq!(crashed.finding_of("Writer.Crashes")["kind"], "null-pointer");
    exec(&program, &["--gtest_filter=*Later", "--gtest_also_run_disabled_tests"])
        .says("tests: 1 failed");
    assert!(
        exec(&program, &["--gtest_filter=Typo.*"]).json["problems"][0]
            .as_str()
            .unwrap()
            .contains("no test that runs")
    );
}

#[test]
fn catch2_has_a_verdict_for_each_test() {
    let program = compile("catch.cpp", &[]);
    let ran = exec(&program, &[]);
    assert_eq!(
        pairs(&ran, "findings", ["test", "kind"]),
        ["leaks, [sometimes] *: leak-definitely-lost"],
        "{}",
        ran.stderr
    );
    ran.says("tests: 4 passed, 1 failed")
        .says("so that it wraps ... FAILED")
        .says("catch.cpp:12: CHECK");
    let ended = exec(&program, &["[ending]"]);
    assert_eq!(pairs(&ended, "tests", ["name", "outcome"]), ["crashes: failed", "quits: not-run"]);
    assert_eq!(pairs(&ended, "findings", ["test", "kind"]), ["crashes: null-pointer"]);
    exec(&program, &["[quick]"]).is(0, &[]).says("tests: 2 passed");
    exec(&program, &["typo"]).is(98, &[]);
}

#[test]
fn libtest_mimic_has_a_verdict_for_each_test() {
    let root = project(
        "[dev-dependencies]\nlibtest-mimic = '0.8'\n[[test]]\nname = 'files'\npath = 'files.rs'\nharness = false",
        "",
    );
    let source = "use libtest_mimic::*;
        fn check(number: u32) -> Result<(), Failed> {
            let bytes = std::hint::black_box(Vec::<u8>::with_capacity(8));
            match number {
                2 | 5 => if unsafe { bytes.as_ptr().read_volatile() } == 7 { println!() },
                3 => return Err(\"the reason\".into()),
                _ => {}
            }
            Ok(())
        }
        fn main() -> std::process::ExitCode {
            let trial = |it| Trial::test(format!(\"input_{it}\"), move || check(it)).with_kind(\"file\").with_ignored_flag(it == 0);
            run(&Arguments::from_args(), (0..7).map(trial).collect()).exit_code()
        }";
    fs::write(root.join("files.rs"), source).unwrap();
    let run = |filter: &str| {
        grind_with(format!("test --test files {filter}").trim_end(), in_project(&root))
    };
    let ran = run("");
    assert_eq!(
        pairs(&ran, "findings", ["test", "object"]),
        ["[file] input_2: Vec<u8>", "[file] input_5: Vec<u8>"],
        "{}",
        ran.stderr
    );
    ran.says("tests: 5 passed, 1 failed, 1 ignored").says("the reason").says("--exact input_2");
    run("input_3").is(101, &[]);
    run("typo").is(98, &[]);
}

#[test]
fn ctest_counts_every_kind_of_finding() {
    let (build, mut cmake) = (folder(), Command::new("cmake"));
    cmake.arg(fixtures().join("harnesses")).arg(format!("-DMEMORYCHECK_COMMAND={GRIND}"));
    succeed(cmake.arg("-DMEMORYCHECK_TYPE=Valgrind").current_dir(&build));
    succeed(Command::new("cmake").args(["--build", "."]).current_dir(&build));
    let output =
        Command::new("ctest").args(["-T", "memcheck"]).current_dir(&build).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    let defects =
        Vec::from_iter(said.lines().filter_map(|it| it.split_once("Defects: ")).map(|it| it.1));
    assert_eq!(defects, ["1", "1", "2", "1"], "{said}");
    assert!(said.contains("4 tests failed out of 5") && said.contains("Memory Leak - 2"), "{said}");
}

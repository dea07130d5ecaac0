//! Agreeing with Cargo: its arguments, its runners, and the debug information that it builds.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use common::{OVERRUN, Ran, grind, grind_with, in_project, project};

fn with_configuration(configuration: &str, line: &str) -> Ran {
    let root = project("", OVERRUN);
    fs::create_dir(root.join(".cargo")).unwrap();
    fs::write(root.join(".cargo/config.toml"), configuration).unwrap();
    grind_with(line, in_project(&root))
}

#[test]
fn a_build_gets_line_numbers_however_they_were_turned_off() {
    for configuration in [
        "profile.dev.debug = false",
        "profile.dev.split-debuginfo = 'unpacked'",
        "build.rustflags = '-Cdebuginfo=0 -Cstrip=symbols'",
    ] {
        let ran = with_configuration(configuration, "test --lib");
        ran.is(99, &["invalid-write"]).says("--> src/lib.rs:1").says("line numbers");
    }
}

#[test]
fn the_users_runners_are_set_aside_and_a_build_with_lines_is_left_alone() {
    let host = env!("GRIND_HOST");
    let runners =
        format!("target.'cfg(all())'.runner = ['env']\ntarget.{host}.runner = ['env', 'A=1']");
    let ran = with_configuration(
        &runners,
        &format!("test -qj default --config target.{host}.runner=['env']"),
    );
    assert!(!ran.is(99, &["invalid-write"]).stderr.contains("line numbers"));
}

#[test]
fn a_configured_target_rustdoc_and_wrappers_are_used() {
    let root = project("", &format!("/// ```\n/// ```\npub fn documented() {{}}\n{OVERRUN}"));
    for (tool, real) in [("doc", "rustdoc"), ("outer", ""), ("inner", "")] {
        let script = format!("#!/bin/sh\necho \"$*\" >>\"$0.ran\"\nexec {real} \"$@\"\n");
        fs::write(root.join(tool), script).unwrap();
        fs::set_permissions(root.join(tool), fs::Permissions::from_mode(0o755)).unwrap();
    }
    // The flag makes cargo grind a wrapper of the workspace's rustc, and --arenas of every rustc.
    let configuration = format!(
        "build = {{ target = '{0}', rustdoc = './doc', rustc-wrapper = './outer', rustflags = '-Cstrip=symbols' }}\n\
         target.{0}.runner = 'false'",
        env!("GRIND_HOST")
    );
    fs::create_dir(root.join(".cargo")).unwrap();
    fs::write(root.join(".cargo/config.toml"), configuration).unwrap();
    let line = "test --arenas --config build.rustc-workspace-wrapper='./inner'";
    grind_with(line, in_project(&root)).is(99, &["invalid-write"]).says("2 passed");
    let ran = |tool: &str| fs::read_to_string(root.join(format!("{tool}.ran"))).unwrap();
    assert!(ran("doc").contains("--test-args") && ran("outer").contains("--crate-name it"));
    assert!(ran("inner").contains("-Cstrip=none"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn debug_sections_in_zstd_are_built_again() {
    let flags = "-Clinker-features=-lld -Clink-self-contained=-linker -Clink-arg=-Wl,--compress-debug-sections=zstd";
    let ran = with_configuration(&format!("build.rustflags = '{flags}'"), "test --lib");
    ran.is(99, &["invalid-write"]).says("--> src/lib.rs:1").says("zstd");
}

#[test]
fn dwarf_5_is_read_or_explained() {
    let ran = with_configuration("build.rustflags = '-Cdwarf-version=5'", "test --lib");
    match testkit::valgrind_version() < (3, 20) {
        true => assert!(ran.says("DWARF 5").says("dwarf-version=4").status >= 98),
        false => _ = ran.is(99, &["invalid-write"]),
    }
}

#[test]
fn a_program_gets_the_arguments_that_cargo_run_gives() {
    for (words, given) in
        [("echo a --full", r#"["echo", "a", "--full"]"#), ("echo -- b", r#"["echo", "--", "b"]"#)]
    {
        grind(&format!("run -q -p planted {words}")).is(0, &[]).says(given);
    }
}

#[test]
fn sarif_has_what_code_scanning_requires() {
    let ran = grind("test -p planted --test troubles --emit sarif -- one_copy wild_call");
    let sarif: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let run = &sarif["runs"][0];
    assert!(sarif["$schema"].is_string());
    assert_eq!(run["results"].as_array().unwrap().len(), 2);
    for result in run["results"].as_array().unwrap() {
        let place = &result["locations"][0]["physicalLocation"];
        assert!(place["artifactLocation"]["uri"].as_str().unwrap().starts_with("cli/tests/"));
        assert!(
            ["startLine", "startColumn", "endLine", "endColumn"]
                .iter()
                .all(|it| place["region"][it].is_u64())
        );
    }
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        assert!(
            ["shortDescription", "fullDescription", "help"]
                .iter()
                .all(|it| rule[it]["text"].is_string())
        );
    }
}

#[test]
fn a_saved_text_log_points_at_the_users_line() {
    grind("run -p planted -- clean").is(0, &[]);
    let log = common::folder().join("saved.log");
    let mut valgrind = std::process::Command::new(testkit::valgrind());
    valgrind.arg(format!("--log-file={}", log.display()));
    testkit::succeed(valgrind.arg(common::target().join("debug/planted")).arg("part"));
    let ran = grind_with("report", |it| _ = it.arg(&log));
    let line = testkit::line_of("cli/tests/fixtures/planted/src/main.rs", "tracker.reset();");
    assert!(
        ran.stdout.split("reset here").nth(1).unwrap().lines().nth(1).unwrap().ends_with(&line),
        "{}",
        ran.stdout
    );
    assert!(
        !ran.stdout.contains("driver.rs") && !ran.stdout.contains("catch_unwind"),
        "{}",
        ran.stdout
    );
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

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

//! The library as a dependency: with the feature off, and with no `valgrind.h`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Run, root, scratch, succeed};

fn cargo(subcommand: &str, target: &Path) -> Command {
    let mut cargo = testkit::cargo();
    cargo.arg(subcommand).current_dir(root().join("tests/fixtures/bump_loop"));
    cargo.env("CARGO_TARGET_DIR", target).env("CARGO_INCREMENTAL", "0");
    cargo
}

#[test]
fn with_the_feature_off_it_needs_nothing_and_does_nothing() {
    let target = scratch("feature-off");
    let tree = succeed(cargo("tree", &target).args(["--edges=normal,build", "--prefix=none"]));
    let tree = String::from_utf8(tree.stdout).unwrap();
    let crates: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(crates, ["bump_loop", "grindmark"]);

    succeed(cargo("build", &target).env("CC", "/no/such/compiler"));
    let log = Run::new(&[]).program(target.join("debug/bump_loop"), &[]);
    log.assert_clean();
    assert_eq!(log.stdout, "0 bytes of handles; Err(NotRunning(Memcheck))\n0\n");
}

#[test]
fn with_the_feature_off_the_machine_code_is_that_of_the_bare_loop() {
    let target = scratch("machine-code");
    let instructions = |features: &str| {
        let file: PathBuf = target.join(format!("with {}.s", features.replace(',', " ")));
        let emit = format!("--emit=asm={}", file.display());
        let arguments = ["--release", "--lib", "--features", features, "--", "-Ccodegen-units=1"];
        succeed(cargo("rustc", &target).args(arguments).arg(emit));
        let assembly = fs::read_to_string(file).unwrap();
        let is_code = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
        assembly.lines().filter(is_code).map(String::from).collect::<Vec<_>>()
    };
    let bare = instructions("");
    assert!(bare.len() > 8);
    assert_eq!(instructions("annotated"), bare);
    assert_ne!(instructions("annotated,on"), bare);
}

#[test]
fn with_no_valgrind_header_it_still_annotates() {
    let target = scratch("no-header");
    // Were the system's header looked for, this one would be found first, and stop the build.
    fs::create_dir(target.join("trap")).unwrap();
    fs::write(target.join("trap/valgrind.h"), "#error the system's header was used").unwrap();
    let mut build = cargo("build", &target);
    build.env("VALGRIND_INCLUDE", &target).env("CPATH", target.join("trap"));
    succeed(build.args(["--features", "on"]));

    let log = Run::new(&[]).program(target.join("debug/bump_loop"), &[]);
    log.expect::<1>()[0].has(&["8 bytes inside a block of size 16 ", ": Object (reset; "]);

    // Our header has its own way to wrap libc's mapping calls.
    let mut build = cargo("build", &target);
    build.env("VALGRIND_INCLUDE", &target).env("CPATH", target.join("trap"));
    succeed(build.current_dir(root().join("tests/fixtures/platform")));
    let log = Run::new(&[]).program(target.join("debug/platform"), &[]);
    assert!(log.stdout == "5 errors\n" && !log.text.contains("not checked"), "{}", log.text);
}

#[test]
fn every_request_has_the_words_of_its_c_macro() {
    let mut cargo = testkit::cargo();
    cargo.args(["run", "--quiet"]).current_dir(root().join("tests/fixtures/conformance"));
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("conformance"));
    let said = succeed(cargo.env("VALGRIND_HEADERS", testkit::valgrind_headers())).stdout;
    let counts: Vec<usize> =
        String::from_utf8(said).unwrap().split(' ').filter_map(|it| it.parse().ok()).collect();
    // Older headers lack the macros of five requests.
    let unchecked = if testkit::valgrind_version() >= (3, 27) { 0 } else { 5 };
    assert!(counts[1] > 90 && counts[0] + unchecked >= counts[1], "{counts:?}");
}

//! The installed C library, used from C and C++ under real Valgrind and AddressSanitizer.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use testkit::{Log, Record, Run, asan, folder, line_of, root, succeed};

const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = folder();
    succeed(Command::new(root().join("scripts/install-c")).arg(&prefix));
    prefix
});

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("cc", &["-g", &library("a")]));

fn library(extension: &str) -> String {
    format!("{}/lib/libgrindmark.{extension}", PREFIX.display())
}

/// Builds `calls.c`. `options` follow it.
fn compile(compiler: &str, options: &[&str]) -> PathBuf {
    let (output, mut command) = (folder().join("calls"), Command::new(compiler));
    let language =
        if compiler.ends_with("++") { ["-xc++", "-std=c++11"] } else { ["-xc", "-std=c99"] };
    command.current_dir(root().join("capi/tests/programs")).args(WARNINGS).args(language);
    command.args(["calls.c", "-xnone", "-gdwarf-4", "-pthread", "-I"]).arg(PREFIX.join("include"));
    succeed(command.args(options).arg("-o").arg(&output));
    output
}

fn run(program: &Path, scenario: &str) -> Log {
    let log = Run::new(&["--show-leak-kinds=all", "--errors-for-leak-kinds=all"])
        .program(program, &[scenario]);
    assert!(log.stdout.ends_with("finished\n"), "{}", log.stdout);
    log
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

/// The words that follow `start` in `text`.
fn words_after(text: &str, start: &str) -> BTreeSet<String> {
    let word = |rest: &str| {
        rest.split(|it: char| !it.is_alphanumeric() && it != '_').next().map(Into::into)
    };
    text.split(start).skip(1).filter_map(word).collect()
}

#[test]
fn a_correct_program_is_silent_and_the_library_leaks_nothing() {
    let log = run(&PROGRAM, "correct");
    log.assert_clean();
    log.assert_has("All heap blocks were freed");
    Record(log.stdout).has(&["Cell: 1, 8\nPair: 1, 32\n8 bytes inside Pair (24 bytes), which was moved; born at calls.c:"]);
}

#[test]
fn objects_are_born_at_their_c_line_or_at_a_scripts() {
    let line = line_of("capi/tests/programs/calls.c", "first birth");
    let [first, second] = run(&PROGRAM, "stale").expect();
    first.has(&[
        "8 bytes inside",
        &format!(": Caf\u{fffd} (freed; born at {line}; parts car 0..8, cdr 8..)"),
        ": stale (",
    ]);
    second.has(&[": Caf\u{fffd} (reset; born at script.lua:12; parts"]);
}

#[test]
fn a_site_is_known_by_its_text_and_not_only_by_its_address() {
    let [read, longer] = run(&PROGRAM, "plugins").expect();
    longer.has(&["Pair (reset; born at other.c:21)"]);
    read.has(&["Pair (reset; born at other.c:2)"]);
}

#[test]
fn a_site_that_has_been_freed_is_the_programs_error() {
    run(&PROGRAM, "freed-site").expect::<1>()[0].has(&["Invalid read", "freed_site", "free'd"]);
}

#[test]
fn verify_takes_a_decoder_and_roots() {
    let [field, root, decoded_root] = run(&PROGRAM, "dangling").expect();
    field.has(&[": 4 bytes inside Strong, points at Target, which was freed"]);
    root.has(&[" bytes inside the slots, points at Target"]);
    decoded_root.has(&[": 4 bytes inside the offsets, points at Target"]);
}

#[test]
fn each_bad_argument_is_one_error_and_no_crash() {
    let log = run(&PROGRAM, "bad");
    log.assert_has("ERROR SUMMARY: 23 errors");
    log.assert_has(": grindmark_error_bad_argument");
}

#[test]
fn the_header_has_no_warning_and_does_nothing_outside_memcheck() {
    for compiler in ["gcc", "g++", "clang", "clang++"] {
        for options in
            [&["-O0", &library("a")][..], &["-O2", &library("a")], &["-O2", "-DGRINDMARK_OFF"]]
        {
            assert_eq!(
                stdout(Command::new(compile(compiler, options)).arg("native")),
                "finished\n"
            );
        }
    }
}

#[test]
fn it_links_into_a_shared_object_and_beside_other_rust_code() {
    let scratch = folder();
    let (other, program) = (scratch.join("libbeside.a"), scratch.join("program"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=staticlib", "capi/tests/programs/beside.rs", "-o"]);
    succeed(rustc.arg(&other).current_dir(root()));
    let options = [
        "-shared",
        "-fPIC",
        "-Wl,-u,beside,-z,defs,--strip-debug",
        &library("a"),
        other.to_str().unwrap(),
        "-ldl",
    ];
    succeed(Command::new("cc").arg(compile("cc", &options)).arg("-o").arg(&program));
    run(&program, "stale").expect::<2>();
}

#[test]
fn the_libraries_export_what_the_header_calls_and_nothing_else() {
    let used = stdout(Command::new("cc").arg("-E").arg(root().join("include/grindmark.h")));
    let called = words_after(&used, "grindmark_call_");
    let source = fs::read_dir(root().join("capi/src")).unwrap();
    let source: String = source.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let mut defined = words_after(&source, "grindmark_call_");
    defined.remove("m");
    assert_eq!(defined, called);
    for (extension, table) in [("a", "--extern-only"), ("so", "--dynamic")] {
        let listed =
            stdout(Command::new("nm").args([table, "--defined-only", &library(extension)]));
        let names = listed.lines().filter_map(|it| it.split(' ').nth(2));
        let exported: BTreeSet<_> = names.map(|it| it.replace("grindmark_call_", "")).collect();
        assert_eq!(exported, called);
    }
}

#[test]
fn the_header_has_each_method_of_the_tracker_and_the_quarantine() {
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    let header = words_after(&read(root().join("include/grindmark.h")), "grindmark_");
    let files = fs::read_dir(root().join("src/tracker/api")).unwrap();
    let tracker: String = files.map(|it| read(it.unwrap().path())).collect();
    let methods =
        |source: &str| words_after(&source.replace("pub const fn ", "pub fn "), "pub fn ");
    let of_quarantine = methods(&read(root().join("src/quarantine.rs")));
    let of_quarantine = of_quarantine.into_iter().map(|it| format!("quarantine_{it}"));
    for method in methods(&tracker).into_iter().chain(of_quarantine) {
        let in_c = match &*method {
            "with_red_zone" => "new".into(),
            "add_region_with" => "add_region".into(),
            "relocate" => "begin_move".into(),
            "relocate_into" => "begin_move_into".into(),
            "reallocate" | "access" | "access_all" | "remap" => format!("begin_{method}"),
            _ => method,
        };
        assert!(header.contains(&in_c), "the header lacks grindmark_{in_c}");
    }
}

fn compile_guards(compiler: &str, options: &[&str]) -> PathBuf {
    let (output, mut command) = (folder().join("guards"), Command::new(compiler));
    command
        .current_dir(root().join("capi/tests/programs"))
        .args(WARNINGS)
        .arg("-Wno-uninitialized");
    command.args(["guards.cpp", "-gdwarf-4", "-pthread", "-I"]).arg(PREFIX.join("include"));
    succeed(command.args(options).arg("-o").arg(&output));
    output
}

#[test]
fn guards_end_their_calls_on_an_exception_and_a_type_has_its_name() {
    for compiler in ["g++", "clang++"] {
        let log =
            run(&compile_guards(compiler, &["-std=c++11", "-fno-rtti", &library("a")]), "guards");
        log.expect::<1>()[0].has(&["4 bytes inside", ": vm::Pair<int> (moved; "]);
        assert!(!log.text.contains("not checked"), "{}", log.text);
        let off = compile_guards(compiler, &["-std=c++20", "-O2", "-DGRINDMARK_OFF"]);
        assert_eq!(stdout(Command::new(off).arg("resource")), "finished\n");
    }
}

#[test]
fn a_tracked_resource_sees_inside_a_pool() {
    let program = compile_guards("g++", &["-std=c++17", &library("a")]);
    let log = run(&program, "resource");
    log.assert_clean();
    assert_eq!(log.stdout, "finished\n");
    let birth = line_of("capi/tests/programs/guards.cpp", "the resource's birth");
    let [overrun, stale, twice, released] = run(&program, "resource-bugs").expect();
    overrun.has(&["0 bytes after a block of size 24", &format!(": Token (born at {birth})")]);
    stale.has(&["8 bytes inside", ": Token (freed; "]);
    twice.has(&["Invalid free"]);
    released.has(&["Invalid write", ": Token (reset; "]);
}

#[test]
fn the_recipes_are_clean() {
    let (program, mut command) = (folder().join("recipes"), Command::new("cc"));
    command.args(WARNINGS).args(["-std=c99", "-g", "-I"]).arg(PREFIX.join("include"));
    command.arg(root().join("examples/c/recipes.c")).args([&library("a"), "-pthread", "-o"]);
    succeed(command.arg(&program));
    let log = Run::new(&[]).program(program, &[]);
    log.assert_clean();
    assert_eq!(log.stdout, "0 dangling pointers, 0 lost blocks\n");
}

#[test]
fn address_sanitizer_names_the_examples_object_under_gcc_and_clang() {
    let birth = line_of("examples/c/nursery.c", "grindmark_alloc(");
    for (compiler, library) in [("gcc", "a"), ("gcc", "so"), ("clang", "a"), ("clang", "so")]
        .map(|(compiler, extension)| (compiler, library(extension)))
    {
        let build = |source: &str| {
            let (program, mut command) = (folder().join("program"), Command::new(compiler));
            command.args(["-gdwarf-4", "-fsanitize=address", "-fsanitize-recover=address", "-I"]);
            command.arg(PREFIX.join("include")).arg(source).current_dir(root().join("examples/c"));
            succeed(command.args([&library, "-pthread", "-o"]).arg(&program));
            let mut command = asan::command(program);
            command.env("LD_LIBRARY_PATH", PREFIX.join("lib"));
            command
        };
        let mut nursery = build("nursery.c");
        asan::Log::of(&mut nursery).expect::<0>();
        let [read] = asan::Log::of(nursery.arg("forget")).expect();
        let place = format!("0 bytes inside Pair (16 bytes), which was moved; born at {birth}");
        read.has(&["READ of size 8", &place, "born here:", "push", "moved here:", "collect"]);
        asan::Log::of(&mut build("recipes.c")).expect::<0>();
    }
}

//! The costs under AddressSanitizer. Each program is built as `cargo grind --tool asan` builds it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::{command, numbers, output, race, root, row, valgrind, work};
use crate::{library, suites};

const FLAGS: &str = "-Zsanitizer=address -Zsanitizer-recover=address -Cforce-frame-pointers=yes";
/// About 2 million objects.
const ROUNDS: [&str; 2] = ["--rounds", "326"];

/// Builds a program in release by running it once, and returns a copy of it. `file` is its path in the build.
fn build(folder: &Path, options: &str, file: &str, status: i32) -> PathBuf {
    let (line, target) = (format!("cargo grind run --tool asan --release {options}"), work("asan"));
    output(command(folder, &line).env("CARGO_TARGET_DIR", &target), status);
    let built = format!("grind/asan/{}-unknown-linux-gnu/release/{file}", std::env::consts::ARCH);
    let copy = target.join(format!("{}-{status}", file.replace('/', "-")));
    std::fs::copy(target.join(built), &copy).unwrap();
    copy
}

fn lives() {
    let program = build(&root().join("bench"), "--bin lives -- tracker 10 1 equal", "lives", 0);
    for sizes in ["equal", "mixed"] {
        let life = |way| numbers(Command::new(&program).args([way, "100000", "30", sizes]))[0];
        let turns = [(); 5].map(|()| [life("tracker"), life("freed"), life("malloc")]);
        let [reset, freed, malloc] =
            [0, 1, 2].map(|at| turns.iter().map(|it| it[at]).fold(f64::MAX, f64::min));
        row(
            &format!("A named life over ASan's malloc and free: 100000 live, {sizes} sizes"),
            format!("{:.2}x, or {:.2}x if freed one by one", reset / malloc, freed / malloc),
            format!("{reset:.0} ns, {freed:.0} ns, malloc {malloc:.0} ns"),
        );
    }
}

fn vm() {
    let (options, file) = ("--example nursery_vm", "examples/nursery_vm");
    let annotated = build(root(), options, file, 0);
    // With the tracker compiled out, the run counts as not checked.
    let plain = build(root(), &format!("{options} --no-default-features"), file, 98);
    let for_memcheck = library::vm("valgrind");
    let run = |vm: &PathBuf| drop(output(Command::new(vm).args(ROUNDS), 0));
    let [annotated, plain] = race(7, [&|| run(&annotated), &|| run(&plain)]);
    let [memcheck] = race(2, [&|| drop(output(valgrind(&for_memcheck).args(ROUNDS), 0))]);
    row(
        "The example VM under ASan, annotated over plain",
        format!("{:.2}x", annotated / plain),
        format!("{annotated:.2} s, {plain:.2} s"),
    );
    row(
        "The annotated VM, Memcheck's time over ASan's",
        format!("{:.1}x", memcheck / annotated),
        format!("{memcheck:.1} s, {annotated:.2} s"),
    );
}

fn suite() {
    let heavy = "(0..500).for_each(|seed| drop(work(seed)));";
    for (what, folder) in [
        ("200 quick tests in 4 binaries", suites::suite("asan-four", 4, 200, 0, &[])),
        ("16 CPU-heavy tests in 1 binary", suites::suite("asan-heavy", 1, 16, 16, &[heavy])),
    ] {
        let [ours, split] = ["", " --split-tests"].map(|option| {
            let (line, folder) = (format!("cargo grind test --tool asan --tests{option}"), &folder);
            move || drop(output(&mut command(folder, &line), 0))
        });
        let by_hand = || {
            let mut cargo = command(&folder, "cargo test --tests --target host-tuple");
            output(cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", FLAGS), 0);
        };
        let [ours, split, by_hand] = race(10, [&ours, &split, &by_hand]);
        row(
            &format!("`cargo grind test --tool asan` over `cargo test` with ASan's flags: {what}"),
            format!("{:.2}x, or {:.2}x with `--split-tests`", ours / by_hand, split / by_hand),
            format!("{ours:.2} s, {split:.2} s, {by_hand:.2} s"),
        );
    }
}

pub fn all() {
    lives();
    vm();
    suite();
}

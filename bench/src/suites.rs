//! The costs of `cargo grind`.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::measure::{command, output, package, peak_megabytes, race, row, valgrind_with, work};

const BUGS: [&str; 5] = [
    "let stale = it.as_ptr(); drop(it); black_box(unsafe { *stale });",
    "black_box(unsafe { *it.as_ptr().add(it.capacity()) });",
    "std::mem::forget(it); black_box(format!(\"{:?}\", [0; 64]));",
    "let unset = black_box(Vec::<u8>::with_capacity(8)); if unsafe { *unset.as_ptr() } == 7 { println!(); }",
    "unsafe { *it.as_ptr().cast_mut().sub(1) = 0 };",
];

const LEAK: &str = BUGS[2];
const FAILURE: &str = "assert!(it.is_empty());";

/// `binaries` files of quick tests. `count` of them, spread evenly, have one of `bugs` in turn.
pub fn suite(name: &str, binaries: usize, tests: usize, count: usize, bugs: &[&str]) -> PathBuf {
    let test = |number: usize| {
        let step = tests / count.max(1);
        let bug = if count > 0 && number % step == step / 2 {
            bugs[number / step % bugs.len()]
        } else {
            ""
        };
        format!("#[test] fn test_{number:04}() {{ let it = work({number}); {bug} }}\n")
    };
    let file = |binary: usize| {
        let work = "use std::hint::black_box;\nfn work(seed: u64) -> Vec<u64> { let mut it: Vec<_> = (0..100).map(|it| (it * 7919 + seed) % 101).collect(); it.sort(); black_box(it) }\n";
        let range = binary * tests / binaries..(binary + 1) * tests / binaries;
        (format!("tests/part_{binary}.rs"), work.to_owned() + &range.map(test).collect::<String>())
    };
    let folder = package(name, "", &(0..binaries).map(file).collect::<Vec<_>>());
    output(&mut command(&folder, "cargo test --no-run"), 0);
    folder
}

fn run(folder: &Path, line: &str, status: i32) {
    output(&mut command(folder, line), status);
}

fn plainly(folder: &Path, options: &'static [&str], status: i32) -> impl Fn() + use<> {
    let built =
        output(&mut command(folder, "cargo test --tests --no-run --message-format=json"), 0);
    let binaries: Vec<String> = built
        .split("\"executable\":\"")
        .skip(1)
        .map(|it| it.split('"').next().unwrap().into())
        .collect();
    move || {
        binaries.iter().for_each(|binary| drop(output(&mut valgrind_with(options, binary), status)))
    }
}

fn clean(what: &str, folder: &Path, rounds: usize) {
    let [ours, plain, peer] = race(
        rounds,
        [&|| run(folder, "cargo grind test --tests", 0), &plainly(folder, &[], 0), &|| {
            // Its status says nothing here: it fails on the harness's own possibly lost block.
            drop(command(folder, "cargo valgrind test --tests --no-fail-fast").output());
        }],
    );
    row(
        &format!("`cargo grind test` over plain Valgrind, one binary after another: {what}"),
        format!("{:.2}x", ours / plain),
        format!("{ours:.2} s, plain {plain:.2} s, cargo-valgrind {peer:.2} s"),
    );
}

/// `status` is that of the tests themselves.
fn with_findings(what: &str, folder: &Path, status: i32, rounds: usize) {
    let peak = Cell::new(0.0);
    let ours = || peak.set(peak_megabytes(&mut command(folder, "cargo grind test --tests"), 99));
    let [ours, plain] = race(rounds, [&ours, &plainly(folder, &["--leak-check=full"], status)]);
    row(
        &format!("`cargo grind test` over plain Valgrind with --leak-check=full: {what}"),
        format!("{:.2}x", ours / plain),
        format!("{ours:.2} s and {:.0} MB, plain {plain:.2} s", peak.get()),
    );
}

pub fn usual() {
    clean("200 tests in 4 binaries", &suite("four", 4, 200, 0, &[]), 3);
    clean("200 tests in 1 binary", &suite("one", 1, 200, 0, &[]), 15);
    with_findings("200 tests, 5 with findings", &suite("bugs", 1, 200, 5, &BUGS), 0, 15);

    let slab = PathBuf::from(env::var_os("SLAB").expect("scripts/bench sets SLAB"));
    run(&slab, "cargo test --test slab --no-run", 0);
    let runner = format!(
        "target.'cfg(all())'.runner=['{}','-q']",
        env::var("VALGRIND").unwrap_or("valgrind".into())
    );
    let nextest = format!("cargo nextest run --test slab --config {runner}");
    let [ours, each] =
        race(3, [&|| run(&slab, "cargo grind test --test slab", 0), &|| run(&slab, &nextest, 0)]);
    row(
        "slab's tests, against a process for each under nextest",
        format!("{:.1}x faster", each / ours),
        format!("{ours:.2} s, {each:.1} s"),
    );
}

pub fn split() {
    let heavy = "(0..500).for_each(|seed| drop(work(seed)));";
    let folder = suite("heavy", 1, 16, 16, &[heavy]);
    let ours = || run(&folder, "cargo grind test --tests --split-tests", 0);
    let [ours, plain] = race(2, [&ours, &plainly(&folder, &[], 0)]);
    row(
        "`cargo grind test --split-tests` over plain Valgrind: 16 CPU-heavy tests in 1 binary",
        format!("{:.2}x", ours / plain),
        format!("{ours:.1} s, plain {plain:.1} s"),
    );
}

pub fn large() {
    clean("5,000 tests in 1 binary", &suite("large", 1, 5000, 0, &[]), 2);
    let some = suite("some", 1, 5000, 100, &[LEAK, FAILURE]);
    with_findings("5,000 tests, of which 50 leak and 50 fail", &some, 101, 2);
    with_findings("5,000 tests that all leak", &suite("all", 1, 5000, 5000, &[LEAK]), 0, 2);
}

/// A rule that looks below four frames makes the hook unmerge errors after every test.
pub fn scaling() {
    let [few, many] = [2000, 20_000].map(|tests| {
        let folder = suite(&format!("rule-{tests}"), 1, tests, 0, &[]);
        fs::write(folder.join("deep.supp"), "{\n known\n Memcheck:Addr1\n ...\n fun:known\n}\n")
            .unwrap();
        move || run(&folder, "cargo grind test --tests --suppressions deep.supp", 0)
    });
    let [few, many] = race(2, [&few, &many]);
    row(
        "20,000 clean tests with a deep suppression, over 2,000",
        format!("{:.1}x", many / few),
        format!("{many:.1} s, {few:.1} s"),
    );
}

pub fn scheduling() {
    let threads = "std::thread::scope(|all| for _ in 0..4 { all.spawn(|| (0..60).for_each(|seed| drop(work(seed)))); });";
    let suites = [
        ("200 quick tests", suite("one", 1, 200, 0, &[])),
        ("16 tests of four busy threads", suite("threads", 1, 16, 16, &[threads])),
    ];
    for (what, folder) in suites {
        let fair = || run(&folder, "cargo grind test --tests", 0);
        let unfair = || run(&folder, "cargo grind test --tests --valgrind-arg=--fair-sched=no", 0);
        let [fair, unfair] = race(5, [&fair, &unfair]);
        row(
            &format!("Fair scheduling, over Valgrind's default: {what}"),
            format!("{:.2}x", fair / unfair),
            format!("{fair:.2} s, {unfair:.2} s"),
        );
    }
}

/// Reads 500 MB of each format, made by repeating the records of a short log.
pub fn readers() {
    let folder = suite("log", 1, 5, 5, &BUGS);
    let built =
        output(&mut command(&folder, "cargo test --tests --no-run --message-format=json"), 0);
    let binary = built.split("\"executable\":\"").nth(1).unwrap().split('"').next().unwrap();
    let log = |options: &str| {
        let line =
            format!("{} {options} {binary}", env::var("VALGRIND").unwrap_or("valgrind".into()));
        String::from_utf8(command(&folder, &line).output().unwrap().stderr).unwrap()
    };
    let frames =
        "=========     Host Frame:/lib64/libcuda.so.1 (cuLaunchKernel + 0x346) [0x297db6]\n"
            .repeat(8);
    let sanitizer = format!(
        "========= COMPUTE-SANITIZER\n========= Invalid __global__ read of size 4\n=========     at 0x20 in f(int*)\n=========     Saved host backtrace\n{frames}=========\n========= ERROR SUMMARY: 1 error\n"
    );
    for (format, log) in [
        ("Valgrind's text", log("--leak-check=full")),
        ("Valgrind's XML", log("--xml=yes --xml-fd=2")),
        ("compute-sanitizer's text", sanitizer),
    ] {
        let file = work("large.log");
        fs::write(&file, log.repeat(500_000_000 / log.len() + 1)).unwrap();
        let [seconds] =
            race(3, [&|| run(&folder, &format!("cargo grind report {}", file.display()), 99)]);
        // The limit fails the run if memory follows the log's size.
        output(
            command(&folder, "sh -c")
                .arg(format!("ulimit -v 50000; exec cargo-grind report {}", file.display())),
            99,
        );
        fs::remove_file(file).unwrap();
        row(
            &format!("Reading 500 MB of {format}, in under 50 MB of memory"),
            format!("{:.0} MB/s", 500.0 / seconds),
            format!("{seconds:.1} s"),
        );
    }
}

//! The library's costs.

use std::path::PathBuf;
use std::process::Command;

use crate::measure::{command, numbers, output, package, race, root, row, valgrind, work};

/// Without this, where the linker happens to put a loop moves its time by more than we measure.
const ALIGNED: &str = "-Cllvm-args=-align-all-functions=6 -Cllvm-args=-align-loops=64";

/// One of this package's own programs.
fn own(name: &str, profile: &str) -> PathBuf {
    let flag = if profile == "release" { " --release" } else { "" };
    output(
        command(&root().join("bench"), &format!("cargo build --bin {name}{flag} --target-dir"))
            .arg(work("own"))
            .env("RUSTFLAGS", ALIGNED),
        0,
    );
    work("own").join(profile).join(name)
}

pub fn vm(features: &str) -> PathBuf {
    let target = work(&format!("vm-{features}"));
    let build = format!(
        "cargo build --release --example nursery_vm --no-default-features --features={features} --target-dir"
    );
    output(command(root(), &build).arg(&target).env("RUSTFLAGS", ALIGNED), 0);
    target.join("release/examples/nursery_vm")
}

pub fn native() {
    let [bare, ours, requests, crabgrind] = numbers(&mut Command::new(own("bump", "release")))[..]
    else {
        unreachable!()
    };
    row(
        "Outside Valgrind, time added to a bump allocation, over what valgrind-requests adds",
        format!("{:.2}x", (ours - bare) / (requests - bare)),
        format!(
            "bare {bare:.2} ns, grindmark {ours:.2}, valgrind-requests {requests:.2}, crabgrind {crabgrind:.2}"
        ),
    );
    let (on, off) = (vm("valgrind"), vm(""));
    let run = |vm: &PathBuf| drop(output(Command::new(vm).args(["--rounds", "300"]), 0));
    let [on, off] = race(40, [&|| run(&on), &|| run(&off)]);
    row(
        "The example VM outside Valgrind, feature on over off",
        format!("{:.3}x", on / off),
        format!("{:.1} ms, {:.1} ms", on * 1e3, off * 1e3),
    );
}

/// Nanoseconds and bytes for each object. `detail` is for `GRINDMARK_DETAIL`.
fn life(
    profile: &str,
    way: &str,
    sizes: &str,
    live: usize,
    cycles: usize,
    detail: &str,
) -> (f64, f64) {
    let arguments = [way, &live.to_string(), &cycles.to_string(), sizes];
    let mut command = valgrind(own("lives", profile));
    let found = numbers(command.args(arguments).env("GRINDMARK_DETAIL", detail));
    (found[0], found[1])
}

/// Returns what [`life`] does at full detail, for the best of three turns.
fn against_malloc(profile: &str, way: &str, sizes: &str, live: usize, cycles: usize) -> (f64, f64) {
    let (mut malloc, mut checks, mut ours) = (f64::MAX, f64::MAX, (f64::MAX, 0.0));
    for _ in 0..3 {
        malloc = malloc.min(life(profile, "malloc", sizes, live, cycles, "").0);
        checks = checks.min(life(profile, way, sizes, live, cycles, "checks").0);
        let turn = life(profile, way, sizes, live, cycles, "full");
        ours = if turn.0 < ours.0 { turn } else { ours };
    }
    let memory = match way {
        "mapped" => "`mmap`",
        "freed" => "the heap, freed one by one",
        _ => "the heap",
    };
    row(
        &format!(
            "A named object's life over malloc and free: {live} live, {sizes} sizes, on {memory}, {profile}"
        ),
        format!("checks {:.2}x, full {:.2}x", checks / malloc, ours.0 / malloc),
        format!("{:.2} µs, {:.2} µs, malloc {:.2} µs", checks / 1e3, ours.0 / 1e3, malloc / 1e3),
    );
    ours
}

pub fn lives() {
    let (blocks, _) = life("release", "blocks", "mixed", 100_000, 1, "");
    for way in ["tracker", "mapped"] {
        against_malloc("release", way, "equal", 100_000, 20);
        let (ours, _) = against_malloc("release", way, "mixed", 100_000, 20);
        row(
            "The same, against CREATE_BLOCK and DISCARD through valgrind-requests",
            format!("{:.1}x faster", blocks / ours),
            format!("{:.1} µs", blocks / 1e3),
        );
        let (_, bytes) = against_malloc("release", way, "mixed", 1_000_000, 3);
        row(
            "Memory for each of those objects, Valgrind's own included",
            format!("{bytes:.0} B"),
            "growth of the peak".into(),
        );
    }
    against_malloc("debug", "tracker", "mixed", 100_000, 10);
    against_malloc("release", "freed", "mixed", 100_000, 4);

    let [few, many, window] = numbers(&mut valgrind(own("access", "release")))[..] else {
        unreachable!()
    };
    row(
        "`access_all` among 100,000 objects, over the same among 100",
        format!("{:.2}x", many / few),
        format!("{many:.1} µs, {few:.1} µs; `access` on the 100,000, {:.0} ms", window / 1e3),
    );

    let vm = vm("valgrind");
    let each = |rounds: &str| {
        let objects = std::cell::Cell::new(0.0);
        let run = || {
            objects.set(
                output(valgrind(&vm).args(["--rounds", rounds]), 0)
                    .lines()
                    .last()
                    .unwrap()
                    .split(' ')
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap(),
            )
        };
        race(1, [&run])[0] * 1e6 / objects.get()
    };
    let (few, many) = (each("80"), each("815"));
    row(
        "The VM under Memcheck, time for each of 5 million objects over each of 500,000",
        format!("{:.2}x", many / few),
        format!("{many:.1} µs, {few:.1} µs"),
    );
}

pub fn names() {
    let [first, last] = numbers(valgrind(own("names", "release")).arg("50000"))[..] else {
        unreachable!()
    };
    let (malloc, _) = life("release", "malloc", "equal", 100_000, 10, "");
    row(
        "A new name, among the last 5,000 of 50,000, over malloc and free",
        format!("{:.0}x", last * 1e3 / malloc),
        format!("{last:.0} µs, {first:.0} µs among the first 5,000, malloc {:.2} µs", malloc / 1e3),
    );
}

pub fn verify() {
    for live in [100_000, 1_000_000] {
        let (mut malloc, mut ours) = (f64::MAX, f64::MAX);
        for _ in 0..3 {
            malloc = malloc.min(life("release", "malloc", "equal", live, 2_000_000 / live, "").0);
            ours = ours.min(numbers(valgrind(own("verify", "release")).arg(live.to_string()))[0]);
        }
        row(
            &format!("`verify` for each of {live} live objects of 56 bytes, over malloc and free"),
            format!("{:.2}x", ours / malloc),
            format!("{:.2} µs, {:.2} µs", ours / 1e3, malloc / 1e3),
        );
    }
}

pub fn search() {
    let ours = numbers(valgrind(own("search", "release")).arg("100000"))[0];
    let (malloc, _) = life("release", "malloc", "equal", 100_000, 10, "");
    row(
        "A leak search in mid-run, for each of 100000 dead objects, over malloc and free",
        format!("{:.0}x", ours / malloc),
        format!("{:.1} µs, {:.2} µs", ours / 1e3, malloc / 1e3),
    );
}

pub fn large() {
    against_malloc("release", "tracker", "mixed", 10_000_000, 1);
}

pub fn cold_builds() {
    let ours = format!("grindmark.path = '{}'", root().display());
    let folders = [&*ours, "crabgrind = '=0.4.0'", "valgrind-requests = '=1.3.0'"]
        .map(|it| package(&it[..5], it, &[]));
    let build = |number: usize| {
        let _ = std::fs::remove_dir_all(folders[number].join("target"));
        // Cargo builds a published crate so. Ours is a path here, and would be incremental.
        output(command(&folders[number], "cargo build --offline").env("CARGO_INCREMENTAL", "0"), 0);
    };
    folders.iter().for_each(|folder| drop(output(&mut command(folder, "cargo fetch"), 0)));
    let [ours, crabgrind, requests] = race(3, [&|| build(0), &|| build(1), &|| build(2)]);
    row(
        "Cold build of the library, against crabgrind",
        format!("{:.1}x faster", crabgrind / ours),
        format!("{ours:.1} s, crabgrind {crabgrind:.1} s, valgrind-requests {requests:.1} s"),
    );
}

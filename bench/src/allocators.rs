//! The costs of checking allocators from their descriptions.

use std::fs;

use crate::measure::{command, output, package, race, root, row, valgrind_with, work};

/// Builds and drops maps of strings, so that much of its time is in the allocator.
const MAIN: &str = "fn main() {
    for round in 0..20 {
        let pairs = (0..10_000).map(|it| (format!(\"key {}\", it * 7919 % 10_007), vec![round; it % 20]));
        std::hint::black_box(std::collections::BTreeMap::from_iter(pairs));
    }
}";

pub fn all() {
    global_allocators();
    svn();
}

fn global_allocators() {
    let program = |name: &str, allocator: &str| {
        let line = format!("#[global_allocator] static IT: {allocator} = {allocator};\n");
        let line = if allocator.is_empty() { "" } else { &line };
        (format!("src/bin/{name}.rs"), [line, MAIN].concat())
    };
    let programs = [
        program("malloc", ""),
        program("jemalloc", "tikv_jemallocator::Jemalloc"),
        program("mimalloc", "mimalloc::MiMalloc"),
    ];
    let dependencies = "tikv-jemallocator = '0.8'\nmimalloc = '0.1'\n[profile.release]\ndebug = 1";
    let folder = package("allocators", dependencies, &programs);
    for (build, flag) in [("debug", ""), ("release", " --release")] {
        let [malloc, jemalloc, mimalloc] = ["malloc", "jemalloc", "mimalloc"].map(|name| {
            let (line, folder) = (format!("cargo grind run --bin {name}{flag}"), &folder);
            move || drop(output(&mut command(folder, &line), 0))
        });
        let [malloc, jemalloc, mimalloc] = race(3, [&malloc, &jemalloc, &mimalloc]);
        for (name, seconds) in [("jemalloc", jemalloc), ("mimalloc", mimalloc)] {
            row(
                &format!("A {build} program on {name}, over the same on malloc"),
                format!("{:.2}x", seconds / malloc),
                format!("{seconds:.1} s, {malloc:.1} s"),
            );
        }
    }
}

fn svn() {
    let folder = work("svn");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let url = format!("file://{}/repository", folder.display());
    output(&mut command(&folder, "svnadmin create repository"), 0);
    output(command(&folder, "svn import --message first").arg(root().join("src")).arg(&url), 0);
    let check_out = |mut svn: std::process::Command| {
        let _ = fs::remove_dir_all(folder.join("copy"));
        output(svn.args(["checkout", &url]).arg(folder.join("copy")), 0);
    };
    let ours = || check_out(command(&folder, "cargo-grind exec -- svn"));
    let plain = || check_out(valgrind_with(&["--leak-check=full"], "svn"));
    let [ours, plain] = race(3, [&ours, &plain]);
    row(
        "`svn checkout`, over plain Memcheck",
        format!("{:.2}x", ours / plain),
        format!("{ours:.1} s, {plain:.1} s"),
    );
}

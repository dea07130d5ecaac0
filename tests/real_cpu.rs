//! Valgrind calls some of the library on the real CPU, where there is no thread-local storage. A call
//! through the loader's lazy binding crashes there, and so does a stack protector.

#![cfg(target_arch = "x86_64")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Run, root, scratch, succeed};

/// The shim calls each of these once beforehand, so that it is bound.
const BOUND_BEFOREHAND: [&str; 5] = ["bcmp", "memcmp", "memcpy", "memmove", "memset"];
/// Parts of the names of the functions that Valgrind or the shim calls there.
const ENTRIES: [&str; 4] = ["_on_real_cpu", "take_first_step", "take_later_step", "::plan_"];
/// The code there is written not to panic, so what a panic would call does not count.
const PANICS: [&str; 6] = ["panic", "_fail", "_Unwind_Resume", "overflow", "len_mismatch", "abort"];

/// Builds with lazy binding, and with C flags that add calls to each function.
fn build(name: &str, profile: &str) -> PathBuf {
    let (target, mut cargo) = (scratch(name), testkit::cargo());
    cargo.args(["build", "--features", "on", "--profile", profile, "--target-dir"]).arg(&target);
    cargo.env("RUSTFLAGS", "-Crelro-level=partial");
    cargo.env("CFLAGS", "-O0 -fstack-protector-all -finstrument-functions -fsanitize=undefined");
    succeed(cargo.current_dir(root().join("tests/fixtures/bump_loop")));
    target.join(profile.replace("dev", "debug")).join("bump_loop")
}

fn objdump(options: &[&str], program: &Path) -> String {
    String::from_utf8(succeed(Command::new("objdump").args(options).arg(program)).stdout).unwrap()
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

#[derive(Default)]
struct Function {
    name: String,
    /// Each address that an instruction mentions: a function, or a slot that the loader fills.
    mentions: Vec<u64>,
    uses_thread_storage: bool,
}

fn functions(program: &Path) -> BTreeMap<u64, Function> {
    let (mut all, mut current) = (BTreeMap::<u64, Function>::new(), 0);
    for line in objdump(&["--disassemble", "--demangle", "--no-show-raw-insn"], program).lines() {
        let Some((before, rest)) =
            line.split_once(" <").or(line.contains("%fs:").then_some((line, "")))
        else {
            continue;
        };
        let address = before.rsplit([' ', '\t']).next().and_then(hex);
        if line.starts_with('0') {
            current = address.unwrap();
            all.entry(current).or_default().name = rest.trim_end_matches(">:").into();
        } else {
            let function = all.entry(current).or_default();
            function.mentions.extend(address);
            function.uses_thread_storage |= line.contains("%fs:");
        }
    }
    all
}

/// The names of other files' functions that the code on the real CPU may call.
fn calls_outside(program: &Path) -> BTreeSet<String> {
    let (functions, relocations) = (functions(program), objdump(&["--dynamic-reloc"], program));
    let slot = |line: &'_ str| {
        let [address, _, value] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((hex(address)?, value.split('@').next()?.to_owned()))
    };
    let slots: BTreeMap<u64, String> = relocations.lines().filter_map(slot).collect();

    let is_entry = |it: &Function| {
        ENTRIES.iter().any(|part| it.name.contains(part)) && !it.name.contains("under_lock")
    };
    let mut pending = Vec::from_iter(functions.iter().filter(|it| is_entry(it.1)).map(|it| *it.0));
    let (mut seen, mut outside) = (BTreeSet::new(), BTreeSet::new());
    while let Some(address) = pending.pop() {
        let is_panic = |name: &str| PANICS.iter().any(|it| name.contains(it));
        match (functions.get(&address), slots.get(&address)) {
            _ if !seen.insert(address) => {}
            (Some(function), _) if !is_panic(&function.name) => {
                assert!(
                    !function.uses_thread_storage,
                    "{} uses thread-local storage",
                    function.name
                );
                pending.extend(&function.mentions);
            }
            (None, Some(value)) => match value.strip_prefix("*ABS*+") {
                Some(own) => pending.extend(hex(own)),
                None => outside.extend(Some(value.clone()).filter(|it| !is_panic(it))),
            },
            _ => {}
        }
    }
    let reaches = |name: &str| {
        seen.iter().filter_map(|it| functions.get(it)).any(|it| it.name.contains(name))
    };
    assert!(reaches("take_first_step") && reaches("plan_allocation") && reaches("Index"));
    outside
}

fn check(name: &str, profile: &str) {
    let program = build(name, profile);
    let outside = calls_outside(&program);
    assert!(outside.iter().all(|it| BOUND_BEFOREHAND.contains(&it.as_str())), "{outside:?}");
    assert!(!outside.is_empty(), "the calls were not read");
    Run::new(&[]).program(program, &[]).expect::<1>()[0].has(&[": Object (reset; "]);
}

#[test]
fn a_debug_build_calls_only_what_is_bound_beforehand() {
    check("real-cpu-debug", "dev");
}

#[test]
fn a_release_build_calls_only_what_is_bound_beforehand() {
    check("real-cpu-release", "release");
}

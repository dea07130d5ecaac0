//! Compiles the hook, the frames image and the tracker for `--arenas`, so that the binary can carry them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HOOK: [&str; 18] = [
    "start",
    "log",
    "forks",
    "leaks",
    "heap",
    "mappings",
    "overflow",
    "children/attach",
    "children/supervisor",
    "children/environment",
    "children/exec",
    "children/spawn",
    "harness/harness",
    "harness/threads",
    "harness/image",
    "allocators/serve",
    "allocators/objects",
    "allocators/global",
];

fn main() {
    println!("cargo::rerun-if-changed=hook");
    println!("cargo::rustc-env=GRIND_HOST={}", env::var("TARGET").expect("Cargo sets TARGET"));
    assert!(
        env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux"),
        "cargo grind needs Linux"
    );
    // The hook's calls to the functions that it defines must not go to a program's own of that name.
    compile(
        "hook.so",
        &HOOK,
        &[
            "-fvisibility=hidden",
            "-fno-stack-protector",
            "-Wl,-Bsymbolic-functions",
            "-pthread",
            "-ldl",
        ],
    );
    let by_hand = ["-nostdlib", "-fno-stack-protector", "-Wl,-e,grind_enter,-z,norelro"];
    compile("frames.so", &["harness/frames"], &by_hand);
    build_tracker();
}

/// Cargo can't give a shared library as a dependency, so another Cargo builds it. All that it needs has
/// been fetched for this build.
fn build_tracker() {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let (root, target, out) = (
        variable("DEP_GRINDMARK_SHIM_ROOT"),
        variable("TARGET"),
        PathBuf::from(variable("OUT_DIR")),
    );
    let source = format!("{}/arenas/library.rs", variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed={source}");
    println!("cargo::rerun-if-changed={root}/src");
    let manifest = format!(
        "[workspace]\n[package]\nname = 'tracker'\nedition = '2024'\n\
         [lib]\npath = {source:?}\ncrate-type = ['cdylib']\n\
         [dependencies]\ngrindmark.path = {root:?}\n\
         [profile.tracker]\ninherits = 'release'\nopt-level = 2\ndebug = false\nstrip = 'debuginfo'\nlto = true\npanic = 'abort'\n"
    );
    fs::write(out.join("Cargo.toml"), manifest).expect("the build's folder can be written");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--offline", "--profile=tracker", "--target", &target, "--target-dir"])
        .arg(&out);
    cargo.arg("--manifest-path").arg(out.join("Cargo.toml")).env("CARGO_BUILD_BUILD_DIR", &out);
    // Neither a linter nor the flags for a program suit it. Under ASan, stack traces need frame pointers.
    cargo
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-frame-pointers=yes");
    assert!(cargo.status().is_ok_and(|it| it.success()), "the tracker for --arenas did not build");
    fs::copy(out.join(target).join("tracker/libtracker.so"), out.join("tracker.so"))
        .expect("Cargo has built it");
}

fn compile(output: &str, sources: &[&str], flags: &[&str]) {
    let output = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join(output);
    let include = env::var_os("DEP_GRINDMARK_SHIM_INCLUDE").expect("grindmark gives its header");
    let root = env::var_os("DEP_GRINDMARK_SHIM_ROOT").expect("grindmark gives its folder");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler.args(["-shared", "-fPIC", "-fasynchronous-unwind-tables", "-I"]).arg(include);
    compiler.arg("-I").arg(Path::new(&root).join("src/sys"));
    // Lazy binding needs more stack than a small thread has to spare.
    compiler.arg("-Wl,-z,now");
    compiler.args(sources.iter().map(|name| format!("hook/{name}.c")));
    compiler.args(flags).arg("-o").arg(&output);
    let status = compiler.status().expect("cargo grind needs a C compiler to build");
    assert!(status.success(), "{} did not compile", output.display());
}

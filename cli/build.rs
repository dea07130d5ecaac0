//! Compiles the hook that `cargo grind` preloads into programs, so that the binary can carry it.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=src/check/hook.c");
    println!("cargo::rustc-env=GRIND_HOST={}", env::var("TARGET").expect("Cargo sets TARGET"));
    let output = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("hook.so");
    let include = env::var_os("DEP_GRINDMARK_SHIM_INCLUDE").expect("grindmark gives its header");
    assert!(
        env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux"),
        "cargo grind needs Linux"
    );

    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler
        .args(["-shared", "-fPIC", "src/check/hook.c", "-ldl", "-I"])
        .arg(include)
        .arg("-o")
        .arg(output);
    let status = compiler.status().expect("cargo grind needs a C compiler to build");
    assert!(status.success(), "the hook did not compile");
}

//! Compiles the hook and the frames image, so that the binary can carry them.

use std::env;
use std::path::Path;

const HOOK: [&str; 9] =
    ["start", "log", "harness", "threads", "image", "children", "heap", "mappings", "overflow"];

fn main() {
    println!("cargo::rerun-if-changed=hook");
    println!("cargo::rustc-env=GRIND_HOST={}", env::var("TARGET").expect("Cargo sets TARGET"));
    assert!(
        env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux"),
        "cargo grind needs Linux"
    );
    compile("hook.so", &HOOK, &["-fvisibility=hidden", "-pthread", "-ldl"]);
    let by_hand = ["-nostdlib", "-fno-stack-protector", "-Wl,-e,grind_enter,-z,norelro"];
    compile("frames.so", &["frames"], &by_hand);
}

fn compile(output: &str, sources: &[&str], flags: &[&str]) {
    let output = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join(output);
    let include = env::var_os("DEP_GRINDMARK_SHIM_INCLUDE").expect("grindmark gives its header");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler.args(["-shared", "-fPIC", "-fasynchronous-unwind-tables", "-I"]).arg(include);
    compiler.args(sources.iter().map(|name| format!("hook/{name}.c")));
    compiler.args(flags).arg("-o").arg(&output);
    let status = compiler.status().expect("cargo grind needs a C compiler to build");
    assert!(status.success(), "{} did not compile", output.display());
}

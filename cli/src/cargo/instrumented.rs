//! Compiles a checker into a project, on stable Rust and without changing the flags that the user has set.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use super::configuration::Configuration;
use crate::process::Invocation;
use crate::tool::Instrumentation;

/// The variable that holds the space-separated flags for our rustc wrapper.
const FLAGS: &str = "GRIND_STAND_IN_INSTRUMENTATION";
const BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";

/// Returns the variables that Cargo needs.
pub fn variables(
    instrumentation: Instrumentation,
    configuration: &Configuration,
) -> [(&'static str, OsString); 3] {
    let with_ours = |name| {
        // Cargo does not apply an `[env]` value to a variable that is already set.
        let configured = || configuration.environment.get(name).cloned();
        let mut flags = env::var_os(name).or_else(configured).unwrap_or_default();
        flags.extend([" ".as_ref(), instrumentation.c_flags.as_ref()] as [&std::ffi::OsStr; 2]);
        (name, flags)
    };
    [
        (FLAGS, instrumentation.rust_flags.join(" ").into()),
        with_ours("CFLAGS"),
        with_ours("CXXFLAGS"),
    ]
}

/// Acts for our rustc wrapper. `words` is the command line that `rustc` already has.
pub fn add_to_rustc(words: &[OsString], rustc: &mut Command) {
    // The unit tests of a procedural macro are built for the host.
    let is_for_target = words.iter().any(|it| it == "--target" || it == "--test");
    let Some(flags) = env::var(FLAGS).ok().filter(|_| is_for_target) else { return };
    if env::var_os("CARGO_CRATE_NAME").is_some_and(|it| it == "grindmark")
        && !words.iter().any(|it| it == "--test")
    {
        // The ledger would be thirty times slower if it were built like the user's code.
        rustc.args(["-Copt-level=3", "-Cforce-frame-pointers=yes"]);
        return;
    }
    rustc.args(flags.split(' ')).env(BOOTSTRAP, "1");
    // A build script that tries unstable features must not find that they work, as then it would use them.
    let is_probe = env::var_os("OUT_DIR").is_some() && env::var_os("CARGO_CRATE_NAME").is_none();
    rustc.args((is_probe && env::var_os(BOOTSTRAP).is_none()).then_some("-Zallow-features="));
}

/// Without these flags a doctest would link, and pass whatever it did.
pub fn add_to_rustdoc(instrumentation: Instrumentation, rustdoc: &mut Invocation) {
    rustdoc.arguments.extend(instrumentation.rust_flags.iter().map(Into::into));
    rustdoc.environment.push((BOOTSTRAP.into(), "1".into()));
}

//! The suppression files that come with grindmark. Each works with plain Valgrind too.

/// Records that Rust's standard library, its test harness and glibc leave in correct programs.
pub const RUST: &str = include_str!("../valgrind-suppressions/rust.supp");

//! `cargo grind`: runs tests and programs under Valgrind, and says which did what.

mod args;
mod cargo;
mod check;
mod commands;
mod emit;
mod exit;
mod interrupt;
mod project;
mod render;
mod settings;
mod suppressions;

fn main() -> std::process::ExitCode {
    let result = cargo::runner::serve_if_asked().unwrap_or_else(|| commands::run(args::parse()));
    result.unwrap_or_else(exit::Error::show).into()
}

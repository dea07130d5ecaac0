//! `cargo grind`: runs tests and programs under Valgrind, and says which test caused each error.

mod args;
mod cargo;
mod commands;
mod emit;
mod exit;
mod findings;
mod instrument;
mod naming;
mod passed;
mod process;
mod project;
mod render;
mod settings;
mod suite;
mod suppressions;
mod tool;

fn main() -> std::process::ExitCode {
    let result = cargo::stand_in::serve_if_asked().unwrap_or_else(|| commands::run(args::parse()));
    let status = result.unwrap_or_else(|error| {
        render::say_error(&error.message);
        error.status
    });
    status.into()
}

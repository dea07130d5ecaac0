//! A small Lisp with a generational, moving collector, running binary trees.
//!
//! ```text
//! valgrind nursery_vm [BUG] [--depth N] [--rounds N] [--hold N] [--stress]
//! ```
//!
//! `--hold` is how many emptied spaces are kept from reuse under Memcheck, and `--stress` collects
//! at every allocation. `docs/debugging.md` follows three of the bugs.
//!
//! All that Memcheck is told is in `nursery.rs`, `old_space.rs` and `heap.rs`.

mod bug;
mod builtins;
mod eval;
mod heap;
mod nursery;
mod object;
mod old_space;
mod reader;

use std::process::ExitCode;

use grindmark::memcheck::{self, LeakReport};

use eval::Vm;
use heap::Heap;
use object::Value;

fn main() -> ExitCode {
    let (mut depth, mut rounds, mut held_spaces, mut is_stressed) = (10, 8, 4, false);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut number = || arguments.next()?.parse::<u32>().ok();
        let understood = match argument.as_str() {
            "--depth" => number().map(|it| depth = it),
            "--rounds" => number().map(|it| rounds = it),
            "--hold" => number().map(|it| held_spaces = it as usize),
            "--stress" => {
                is_stressed = true;
                Some(())
            }
            name => bug::plant(name),
        };
        if understood.is_none() {
            eprintln!("error: bad argument, or no number after it: {argument}");
            eprintln!("usage: nursery_vm [BUG] [--depth N] [--rounds N] [--hold N] [--stress]");
            eprintln!("bugs: {}", bug::ALL.map(|(name, _)| name).join(", "));
            return ExitCode::from(2);
        }
    }

    let program = reader::read(include_str!("trees.lisp"), &["depth", "rounds"]);
    let globals = [depth, rounds].map(|it| Value::int(it.into()));
    let mut heap = Vm::new(&program, &globals, Heap::new(held_spaces, is_stressed)).run();
    let (objects, collections) = (heap.objects, heap.collections);

    // The old space should now empty. Look for what is left before it is handed back.
    heap.finish();
    // This also overwrites the registers, where the sweep may have left a leaked object's address.
    println!("{objects} objects, {collections} collections");
    let _ = memcheck::search_leaks(LeakReport::All);
    ExitCode::SUCCESS
}

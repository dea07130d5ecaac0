//! Valgrind's client requests as typed functions, with one module for each tool's header.

pub mod cachegrind;
pub mod callgrind;
pub mod dhat;
pub mod drd;
pub mod helgrind;
pub mod memcheck;
pub mod valgrind;

mod guard;

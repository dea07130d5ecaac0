//! Tracked objects get the leak findings of blocks from `malloc`.

#[path = "../common/mod.rs"]
mod common;

mod differential;
mod searches;

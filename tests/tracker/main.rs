//! What a tracker promises, checked under real Memcheck and AddressSanitizer.

#[path = "../common/mod.rs"]
mod common;

mod asan;
mod busy;
mod detail;
mod freed_queue;
mod model;
mod names;
mod objects;
mod openings;
mod quarantine;
mod verify;

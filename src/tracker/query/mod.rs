//! The questions that a program can ask a tracker. They read the ledger and change no object.

pub(super) mod census;
pub(super) mod description;
pub(super) mod verify;

mod end_pointers;

//! Makes allocators visible to the checker, with no change to the user's source.

pub mod allocators;
pub mod arenas;

//! What the ledger can tell `verify` and the leak search.

#[cfg(feature = "global-alloc")]
pub(super) mod blocks;
pub(super) mod dead_words;
pub(super) mod pointers;
pub(super) mod search;

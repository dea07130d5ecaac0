//! Ready-made wrappers that track third-party allocators. Each is behind a Cargo feature.

#[cfg(feature = "tracked")]
pub(crate) mod allocator;
#[cfg(feature = "bumpalo")]
pub mod bumpalo;
#[cfg(feature = "global-alloc")]
pub(crate) mod global;

mod padding;
mod quarantine;
#[cfg(feature = "global-alloc")]
mod twins;

//! Ready-made annotations for allocators that others wrote. Each is behind a feature.

#[cfg(feature = "tracked")]
pub(crate) mod allocator;
#[cfg(feature = "bumpalo")]
pub mod bumpalo;
#[cfg(feature = "global-alloc")]
pub(crate) mod global;

mod padding;
mod quarantine;

//! Plumbing that works without the global allocator, since the library may be running inside it.

pub(crate) mod context;
pub(crate) mod lookup;
pub(crate) mod map;
pub(crate) mod once;
pub(crate) mod procfs;
pub(crate) mod store;
pub(crate) mod table;
pub(crate) mod temp;
pub(crate) mod text;

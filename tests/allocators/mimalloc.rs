//! The real mimalloc, wrapped, as the global allocator.

mod threaded;

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: grindmark::Global<MiMalloc> = grindmark::Global::new(MiMalloc);

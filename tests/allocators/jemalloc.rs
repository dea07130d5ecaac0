//! The real jemalloc, wrapped, as the global allocator.

mod threaded;

use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: grindmark::Global<Jemalloc> = grindmark::Global::new(Jemalloc);

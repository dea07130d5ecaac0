//! The root of `tracker.so`, which exports the tracker's function table to programs that don't link grindmark.

#![no_std]

extern crate grindmark;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

//! The shared library that has the tracker's table, for programs that don't use grindmark themselves.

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

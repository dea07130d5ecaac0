//! Other Rust code in the same program, with the standard library and its panic handler.

#[unsafe(no_mangle)]
extern "C" fn beside() -> usize {
    std::panic::catch_unwind(|| vec![1usize, 2].iter().sum()).unwrap_or(0)
}

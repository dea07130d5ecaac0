//! Finds the tracker's function table. The files in this folder are compiled inside the copy of an arena crate,
//! in that crate's edition. The exception is `library.rs`, which is built separately as `tracker.so`.

use core::ffi::{c_char, c_int, c_void};

use super::std::sync::OnceLock;

#[repr(C)]
pub struct Text(*const u8, usize);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Name(usize, usize);

impl Text {
    pub fn new(text: &str) -> Self {
        Self(text.as_ptr(), text.len())
    }
}

/// The tracker's function table. The layout must match `Table` in the library's `src/ffi/arenas.rs`.
#[repr(C)]
pub struct Table {
    is_running: extern "C" fn() -> bool,
    pub name: unsafe extern "C" fn(Text, Text, u32) -> Name,
    pub add_region: extern "C" fn(bool, *const u8, usize),
    pub has_region: extern "C" fn(bool, *const u8) -> bool,
    pub remove_region: extern "C" fn(bool, *const u8),
    pub reset_region: extern "C" fn(bool, *const u8),
    pub alloc: unsafe extern "C" fn(bool, *const u8, usize, Name),
    pub reallocate: unsafe extern "C" fn(bool, *const u8, *mut u8, usize, usize),
    pub free: extern "C" fn(bool, *const u8),
    pub free_range: extern "C" fn(bool, *const u8, usize),
    pub expose: extern "C" fn(bool, *const u8, usize),
}

// Defines a word that the linker sets to the table's address if the program links grindmark, and else to 0.
// This needs assembly because stable Rust has no weak references.
core::arch::global_asm!(
    ".ifndef grindmark_own_table",
    ".weakref grindmark_table_if_any, grindmark_for_arenas_2",
    ".pushsection .data.rel.ro.grindmark_own_table, \"aw\"",
    ".balign 8",
    ".weak grindmark_own_table",
    ".hidden grindmark_own_table",
    "grindmark_own_table: .dc.a grindmark_table_if_any",
    ".popsection",
    ".endif",
);

unsafe extern "C" {
    static grindmark_own_table: Option<&'static Table>;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<&'static Table>;
}

/// Returns the program's own table, or else the one in `tracker.so`. Returns `None` outside Memcheck.
#[inline(never)]
pub fn table() -> Option<&'static Table> {
    static FOUND: OnceLock<Option<&'static Table>> = OnceLock::new();
    let is_running = |table: &&Table| (table.is_running)();
    // SAFETY: `grindmark_own_table` is either null or the address of a `Table`.
    let own = || unsafe { grindmark_own_table };
    *FOUND.get_or_init(|| own().filter(is_running).or_else(|| Some(load()).filter(is_running)))
}

/// Loads the table from `tracker.so`. Exits with 98 on failure, because an untracked run would look clean.
fn load() -> &'static Table {
    const RTLD_NOW: c_int = 2;
    let (path, symbol) = (super::LIBRARY, "grindmark_for_arenas_2\0");
    // SAFETY: both strings are NUL-terminated, and the symbol is a `Table`.
    let table = unsafe {
        let library = dlopen(path.as_ptr().cast(), RTLD_NOW);
        if library.is_null() { None } else { dlsym(library, symbol.as_ptr().cast()) }
    };
    table.unwrap_or_else(|| {
        let path = path.trim_end_matches('\0');
        super::std::eprintln!("this was built by `cargo grind --arenas`, and can't load {}", path);
        super::std::process::exit(98)
    })
}

//! Finds out from a Rust executable's symbols and debug information which global allocator it has.

use memchr::{memchr, memmem, memrchr};
use object::{Object, ObjectSection, ObjectSymbol};

/// The types that pass each call straight on to a C allocator, with the name of its description.
const FORWARDERS: [(&str, &str); 3] = [
    ("mimalloc::MiMalloc", "mimalloc"),
    ("tikv_jemallocator::Jemalloc", "jemalloc"),
    ("jemallocator::Jemalloc", "jemalloc"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GlobalAllocator {
    /// `malloc`, or the file does not say.
    System,
    /// It passes each call straight on to the described allocator of this name.
    Described(&'static str, Entries),
    Custom(Entries),
}

/// The offsets of `__rust_alloc` and `__rust_dealloc`, or `None` if they were inlined away.
type Entries = Option<[u64; 2]>;

impl GlobalAllocator {
    pub fn entries(self) -> Entries {
        if let Self::Described(_, entries) | Self::Custom(entries) = self { entries } else { None }
    }

    /// Whether a check needs the allocator's calls to be out of line, and can't be sure that they are.
    pub fn may_be_inlined(self) -> bool {
        matches!(self, Self::Custom(_) | Self::Described(_, None))
    }

    pub fn read<'a>(file: &impl Object<'a>) -> Self {
        let symbols = file.symbols().filter(|it| it.is_definition());
        let symbols =
            Vec::from_iter(symbols.filter_map(|it| Some((it.name().ok()?, it.address()))));
        let address_of = |name: &str| {
            // Link-time optimisation may add a suffix to a name.
            symbols
                .iter()
                .find(|it| it.0.split('.').next().is_some_and(|it| it.ends_with(name)))
                .map(|it| it.1)
        };
        // The linker drops the default allocator, `__rdl_alloc`, if nothing calls it.
        if address_of("__rdl_alloc").is_some() {
            return Self::System;
        }
        let entries = address_of("__rust_alloc").zip(address_of("__rust_dealloc")).map(Into::into);
        let strings = file
            .section_by_name(".debug_str")
            .and_then(|it| it.uncompressed_data().ok())
            .unwrap_or_default();
        let has = |text: &str| memmem::find(&strings, text.as_bytes()).is_some();
        // The compiler writes the default `__rust_alloc` itself, with no debug information.
        if !has("__rust_alloc\0") && entries.is_none() {
            return Self::System;
        }

        let around = |at: usize| {
            let start = memrchr(0, &strings[..at]).map_or(0, |it| it + 1);
            str::from_utf8(&strings[start..at + memchr(0, &strings[at..])?]).ok()
        };
        let in_strings = memmem::find_iter(&strings, "GlobalAlloc").filter_map(around);
        let names =
            symbols.iter().map(|it| it.0).filter(|it| it.contains("GlobalAlloc")).chain(in_strings);
        let mut types = Vec::from_iter(names.filter_map(implementer));
        // With line tables only, the debug information lacks the names that would show another allocator.
        let are_all_named = !types.is_empty() && has("___rust_alloc\0");
        types.retain(|it| it != "std::alloc::System");
        types.sort();
        types.dedup();
        let forwarder = |name: &str| FORWARDERS.iter().find(|it| it.0 == name);
        // Newer mimalloc crates round each size up to a word. The hook undoes that for a custom allocator.
        let rounds_sizes = address_of("mi_wmalloc_small").is_some();
        match &types[..] {
            [] if are_all_named => Self::System,
            [only] if are_all_named && !(rounds_sizes && entries.is_some()) => {
                forwarder(only).map_or(Self::Custom(entries), |it| Self::Described(it.1, entries))
            }
            _ => Self::Custom(entries),
        }
    }
}

/// Returns the type, if `symbol` is some type's `GlobalAlloc::alloc`.
fn implementer(symbol: &str) -> Option<String> {
    let name = format!("{:#}", rustc_demangle::demangle(symbol));
    Some(
        name.strip_prefix('<')?
            .strip_suffix(" as core::alloc::global::GlobalAlloc>::alloc")?
            .into(),
    )
}

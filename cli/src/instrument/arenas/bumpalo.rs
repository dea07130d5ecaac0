//! Inserts tracker calls into bumpalo's source. The functions that they call are in `cli/arenas/`.
//!
//! We recognise bumpalo's functions by their names, parameters and calls. If an unrecognised function moves the
//! bump pointer, or allocates or frees a chunk, we refuse that version of bumpalo.

use std::ops::Range;
use std::path::Path;

use syn::Item;

use super::Adapter;
use super::edits::{Call, Function, Source, squeezed};

pub const ADAPTER: Adapter = Adapter {
    package: "bumpalo",
    module: include_str!("../../../arenas/bumpalo.rs"),
    uses: "ChunkFooter",
    annotate,
};

type Edits = Vec<(Range<usize>, String)>;

const OBJECTS: &str = "crate::grindmark::objects";
const CHUNKS: &str = "crate::grindmark::chunks";
const OWN: &str = "crate::grindmark::bumpalo";

/// bumpalo's low-level functions that advance the bump pointer. They can't tell a new allocation from a resize,
/// so we annotate their callers instead.
const BUMPERS: [&str; 2] = ["try_alloc_layout_fast", "alloc_layout_slow"];
const ALLOCATORS: [&str; 2] = ["alloc_layout", "try_alloc_layout"];
const RESIZERS: [&str; 3] = ["realloc", "grow", "shrink"];

fn annotate(path: &Path, text: &str) -> Result<String, String> {
    let source = Source::parse(text)?;
    let (functions, mut edits) = (source.functions(), Edits::new());
    functions.iter().for_each(|function| add_birth(function, &mut edits));
    if path == Path::new("lib.rs") {
        let mut arena =
            Arena { shape: Shape::of(&source.file)?, edits: &mut edits, found: Vec::new() };
        functions.iter().try_for_each(|function| arena.add_calls(function))?;
        let parts = [
            "allocation",
            "deallocation",
            "reallocation",
            "reset",
            "new chunk",
            "release of a chunk",
        ];
        if let Some(missing) = parts.iter().find(|it| !arena.found.contains(it)) {
            return Err(format!("its {missing} was not found"));
        }
    } else if let Some(stray) = functions
        .iter()
        .find(|it| moves_pointer(it) && text.contains("ChunkFooter") || it.has_call(&BUMPERS))
    {
        return Err(format!("`{}` in {} moves the bump pointer", stray.name, path.display()));
    }
    Ok(source.with(edits))
}

/// Adds `#[track_caller]` to `function`, and a `naming` call if it knows the type of the value it allocates.
fn add_birth(function: &Function<'_>, edits: &mut Edits) {
    let Function { name, owner, signature, .. } = function;
    let has_it = function.attributes.iter().any(|it| it.path().is_ident("track_caller"));
    if !has_it && signature.abi.is_none() && name != "drop" {
        edits.push((function.start..function.start, "#[track_caller] ".into()));
    }
    let (result, has_type) =
        (squeezed(&signature.output), signature.generics.type_params().any(|it| it.ident == "T"));
    let allocates = function.calls_to(|it| it.contains("alloc_layout")).next().is_some();
    let may_grow =
        name.ends_with("_in") || signature.receiver().is_some_and(|it| it.mutability.is_some());
    let named = match owner.split('<').next().unwrap_or_default() {
        "Bump" if allocates && has_type => {
            if result.contains("[T]") {
                "[T]"
            } else {
                "T"
            }
        }
        "Bump" if result.contains("mutstr") => "str",
        "RawVec" if function.has_call(&["alloc", "alloc_zeroed", "alloc_array", "realloc"]) => {
            "[T]"
        }
        "String" if name == "clone" => "str",
        // Skip generic methods: they may run user code first, whose allocations would take the name.
        "String"
            if may_grow
                && !function.is_in_trait
                && signature.generics.type_params().count() == 0
                && signature.constness.is_none() =>
        {
            "str"
        }
        _ => return,
    };
    edits.push(function.before(format!(" let _grindmark_name = {OBJECTS}::naming::<{named}>();")));
}

fn moves_pointer(function: &Function<'_>) -> bool {
    let is_pointer = |call: &Call| call.receiver.as_ref().is_some_and(|it| it.ends_with("ptr"));
    function.calls_to(|it| ["set", "replace", "swap"].contains(&it)).any(is_pointer)
}

/// The details of this version's `Bump` and `ChunkFooter` that the inserted calls depend on.
struct Shape {
    /// Source text for a slice of the `Bump` fields that point at a footer.
    footers: String,
    /// The field that links footers: `prev` in versions that bump downwards, and `next` in the others.
    link: String,
}

impl Shape {
    fn of(file: &syn::File) -> Result<Self, String> {
        let fields = |name: &str| -> Vec<(String, String)> {
            let structs = file
                .items
                .iter()
                .filter_map(|it| if let Item::Struct(it) = it { Some(it) } else { None });
            let fields = structs.filter(|it| it.ident == name).flat_map(|it| &it.fields);
            fields.map(|it| (squeezed(&it.ident), squeezed(&it.ty))).collect()
        };
        let (bump, footer) = (fields("Bump"), fields("ChunkFooter"));
        let has = |name: &str, kind: &str| footer.contains(&(name.into(), kind.into()));
        let link = footer.iter().find(|(name, _)| ["prev", "next"].contains(&&**name));
        let is_known = has("data", "NonNull<u8>")
            && has("layout", "Layout")
            && has("ptr", "Cell<NonNull<u8>>");
        let link = link
            .filter(|_| is_known)
            .ok_or("its ChunkFooter has other fields than were expected")?;
        let footers: Vec<_> = bump
            .iter()
            .filter(|it| it.1.contains("ChunkFooter"))
            .map(|it| format!("&self.{}", it.0))
            .collect();
        if footers.first().is_none_or(|it| it != "&self.current_chunk_footer") {
            return Err("its Bump has other fields than were expected".into());
        }
        Ok(Self { footers: format!("&[{}]", footers.join(", ")), link: link.0.clone() })
    }
}

struct Arena<'a> {
    shape: Shape,
    edits: &'a mut Edits,
    found: Vec<&'static str>,
}

impl Arena<'_> {
    fn add_calls(&mut self, function: &Function<'_>) -> Result<(), String> {
        self.replace_chunk_calls(function)?;
        let (name, parameters) = (&*function.name, function.parameters());
        let types: Vec<&str> =
            parameters.iter().filter(|it| !it.0.is_empty()).map(|it| &*it.1).collect();
        let (parameter, result) = (|at: usize| &parameters[at].0, function.result());
        let Shape { footers, link } = &self.shape;
        let is_walk = |name: &str| name.contains("allocated_chunk");
        match &types[..] {
            _ if BUMPERS.contains(&name) => {}
            ["Layout"] if ALLOCATORS.contains(&name) && function.has_call(&BUMPERS) => {
                let start = format!(" {OBJECTS}::allocate({0}, |{0}| {result} {{", parameter(0));
                self.wrap(function, "allocation", start, "})");
            }
            ["NonNull<u8>", "Layout", "Layout" | "usize"] if RESIZERS.contains(&name) => {
                let start = format!(
                    " {OBJECTS}::change({}, {}, {}, || {result} {{",
                    parameter(0),
                    parameter(1),
                    parameter(2)
                );
                self.wrap(function, "reallocation", start, "})");
                self.replace_growth_calls(function);
            }
            _ if function.has_call(&BUMPERS) => {
                return Err(format!("`{name}` allocates in a way that is not known"));
            }
            ["NonNull<u8>", "Layout"] if name == "dealloc" && !function.has_call(&["dealloc"]) => {
                let start = format!(
                    " if {OBJECTS}::free({}, {}) {{ return; }}",
                    parameter(0),
                    parameter(1)
                );
                self.wrap(function, "deallocation", start, "");
            }
            [] if name == "reset" && result.is_empty() => {
                let end = format!("}})(); {OWN}::after_reset({footers});");
                self.wrap(function, "reset", " (|| {".into(), &end);
            }
            _ if function.has_call(&["is_last_allocation"]) => self.note_rewinds(function),
            _ if moves_pointer(function) => {
                return Err(format!("`{name}` moves the bump pointer in a way that is not known"));
            }
            _ if is_walk(name) => {
                let next = format!("|it| it.{link}.get().into()");
                self.edits.push(function.before(format!(
                    " {OWN}::before_walk({footers}, {next}, {});",
                    link == "prev"
                )));
            }
            _ if function.calls_to(is_walk).next().is_some() => {
                self.edits
                    .push(function.before(format!(" let _grindmark_count = {OWN}::counting();")));
            }
            _ => {}
        }
        Ok(())
    }

    fn wrap(&mut self, function: &Function<'_>, part: &'static str, start: String, end: &str) {
        self.edits.extend([function.before(start), function.after(end)]);
        self.found.push(part);
    }

    fn surround(&mut self, range: &Range<usize>, start: String) {
        self.edits.extend([(range.start..range.start, start), (range.end..range.end, ")".into())]);
    }

    /// Replaces calls of the global `alloc` and `dealloc` with `new_chunk` and `release_chunk`. bumpalo has
    /// functions with the same names, but those take one more argument.
    fn replace_chunk_calls(&mut self, function: &Function<'_>) -> Result<(), String> {
        for call in function.calls.iter().filter(|it| it.receiver.is_none()) {
            let (part, new) = match (&*call.name, call.arguments.len()) {
                ("alloc", 1) if function.name == "new_chunk" => {
                    ("new chunk", "new_chunk::<ChunkFooter>")
                }
                ("dealloc", 2) => ("release of a chunk", "release_chunk"),
                ("alloc" | "alloc_zeroed", 1) | ("realloc", 3) => {
                    return Err(format!(
                        "`{}` gets a chunk in a way that is not known",
                        function.name
                    ));
                }
                _ => continue,
            };
            self.edits.push((call.callee.clone(), format!("{CHUNKS}::{new}")));
            self.found.push(part);
        }
        Ok(())
    }

    fn replace_growth_calls(&mut self, function: &Function<'_>) {
        for call in function.calls_to(|it| ["copy", "copy_nonoverlapping"].contains(&it)) {
            self.edits.push((call.callee.clone(), format!("{OBJECTS}::copy")));
        }
        for more in function.calls_to(|it| it == BUMPERS[0]).flat_map(|it| &it.arguments) {
            self.surround(more, format!("{OBJECTS}::extension("));
        }
    }

    fn note_rewinds(&mut self, function: &Function<'_>) {
        self.edits.push(
            function.before(format!(" let grindmark_rewinding = {OWN}::Rewinding::default();")),
        );
        for call in function.calls_to(|it| it == "is_last_allocation") {
            let bump = call.receiver.as_deref().unwrap_or("self");
            self.surround(
                &call.whole,
                format!("grindmark_rewinding.note({bump}.current_chunk_footer.get(), "),
            );
        }
    }
}

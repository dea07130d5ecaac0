//! Decides which of the standard library's containers allocated a block, from the functions on the stack.
//!
//! The innermost functions get the memory: a `RawVec`, a `Box`, an `Rc` or a hash table. The functions after them
//! say who it is for: a `RawVec<u8>` may be for a `Vec<u8>`, a `String` or a `CString`. We tell functions apart
//! by their source files, because line tables give a function no module path.

use super::code::Call;
use super::layout::Arrangement;
use super::type_names::{GLOBAL, split};

pub const ALLOC_CRATE: &str = "library/alloc/src/";

pub struct Block {
    /// The container's type, with full paths in its arguments.
    pub name: String,
    pub arrangement: Arrangement,
    /// The position in the stack of the outermost function that gave the type.
    pub witness: usize,
    /// The functions whose first generic argument is what the block is an arrangement of.
    pub layout_sources: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Allocator,
    RawVec,
    Vec,
    VecDeque,
    BinaryHeap,
    String,
    CString,
    OsString,
    PathBuf,
    Box,
    Rc,
    Arc,
    Table,
    HashMap,
    HashSet,
    BTree,
    Core,
    OtherStandard,
    /// Any crate but the standard library's.
    Program,
}

const FILES: [(&str, Source); 25] = [
    ("library/alloc/src/alloc.rs", Source::Allocator),
    ("library/alloc/src/raw_vec", Source::RawVec),
    ("library/alloc/src/vec/", Source::Vec),
    ("library/alloc/src/slice.rs", Source::Vec),
    ("library/alloc/src/collections/vec_deque/", Source::VecDeque),
    ("library/alloc/src/collections/binary_heap", Source::BinaryHeap),
    ("library/alloc/src/collections/btree/", Source::BTree),
    ("library/alloc/src/string.rs", Source::String),
    ("library/alloc/src/str.rs", Source::String),
    ("library/alloc/src/fmt.rs", Source::String),
    ("library/alloc/src/ffi/c_str.rs", Source::CString),
    ("library/alloc/src/boxed", Source::Box),
    ("library/alloc/src/rc.rs", Source::Rc),
    ("library/alloc/src/sync.rs", Source::Arc),
    ("/rust/deps/hashbrown-", Source::Table),
    ("library/std/src/collections/hash/map.rs", Source::HashMap),
    ("library/std/src/collections/hash/set.rs", Source::HashSet),
    ("library/std/src/sys/os_str/", Source::OsString),
    ("library/std/src/ffi/os_str.rs", Source::OsString),
    ("library/std/src/path.rs", Source::PathBuf),
    ("library/core/src/", Source::Core),
    ("library/alloc/src/", Source::OtherStandard),
    ("library/std/src/", Source::OtherStandard),
    ("library/test/src/", Source::OtherStandard),
    ("/rust/deps/", Source::OtherStandard),
];

pub fn is_standard(call: &Call) -> bool {
    source_of(call) != Source::Program
}

fn source_of(call: &Call) -> Source {
    FILES.iter().find(|it| call.file.contains(it.0)).map_or(Source::Program, |it| it.1)
}

/// A function of the stack, with its name taken apart.
struct Step<'a> {
    at: usize,
    source: Source,
    file: &'a str,
    function: &'a str,
    /// Without the allocator.
    arguments: Vec<&'a str>,
    /// Whether the function is for one type alone, as those of `Box<str>` are.
    is_specific: bool,
}

impl Step<'_> {
    /// Whether it only passes a value on to its new owner.
    fn is_conversion(&self) -> bool {
        self.source == Source::Core && ["into", "from", "collect"].contains(&self.function)
    }
}

/// `calls` is the stack of an allocation. `callee_of` gives the name that one of them calls, as its source has it.
pub fn identify(calls: &[Call], callee_of: &dyn Fn(usize) -> Option<String>) -> Option<Block> {
    let steps = calls.iter().enumerate().map(|(at, call)| {
        let (function, mut arguments) = split(&call.name);
        arguments.retain(|it| *it != GLOBAL);
        let is_specific = call.entry.is_some() && arguments.is_empty()
            || call.symbols.iter().any(|it| it.contains("<str>"));
        Step { at, source: source_of(call), file: &call.file, function, arguments, is_specific }
    });
    let steps = Vec::from_iter(steps.skip_while(|it| it.source == Source::Core));
    // Any other start means that the standard library called some code which called malloc.
    steps.first().filter(|it| [Source::Allocator, Source::RawVec].contains(&it.source))?;
    let first =
        steps.iter().position(|it| ![Source::Allocator, Source::Core].contains(&it.source))?;
    let steps = &steps[first..];
    match steps[0].source {
        Source::RawVec => buffer(steps),
        Source::Box => boxed(steps, callee_of),
        Source::Rc | Source::Arc => counted_slice(steps),
        Source::Table => table(steps),
        _ => None,
    }
}

/// Makes a block from the steps that name its type, innermost first. The compiler may have merged the inner
/// functions with those of another type, so the outermost one counts.
fn block(name: String, arrangement: Arrangement, typed: &[&Step<'_>]) -> Option<Block> {
    let last = typed.last()?;
    let agreeing = typed.iter().filter(|it| it.arguments.first() == last.arguments.first());
    Some(Block {
        name,
        arrangement,
        witness: last.at,
        layout_sources: agreeing.map(|it| it.at).collect(),
    })
}

/// A container of bytes has no fields to show.
fn text(name: &str, witness: &Step<'_>) -> Option<Block> {
    let (name, arrangement) = (name.into(), Arrangement::Array);
    Some(Block { name, arrangement, witness: witness.at, layout_sources: Vec::new() })
}

/// Splits off the leading steps that are in `sources`. A `clone` ends them, as its caller is cloning an element.
fn leading<'s, 'a>(steps: &'s [Step<'a>], sources: &[Source]) -> (&'s [Step<'a>], &'s [Step<'a>]) {
    let is_own = |at: usize| {
        let is_after_clone = at > 0 && ["clone", "clone_from"].contains(&steps[at - 1].function);
        sources.contains(&steps[at].source) && !is_after_clone
    };
    steps.split_at((0..steps.len()).take_while(|&at| is_own(at)).count())
}

fn buffer(steps: &[Step<'_>]) -> Option<Block> {
    let (own, rest) = leading(steps, &[Source::RawVec, Source::Vec]);
    // In the other files and functions, the element's type is not the first argument.
    let has_element_first = |it: &&Step<'_>| {
        let is_in_vec =
            ["vec/mod.rs", "raw_vec.rs", "vec/spec_"].iter().any(|file| it.file.contains(file));
        !it.arguments.is_empty() && (is_in_vec || it.function.starts_with("to_"))
    };
    let mut typed = Vec::from_iter(own.iter().filter(has_element_first));
    let mut rest = rest.iter().filter(|it| !it.is_conversion()).peekable();
    let owner = rest.peek().map_or(Source::Program, |it| it.source);
    let owners = Vec::from_iter(rest.clone().take_while(|it| it.source == owner));
    let element = typed.last().map(|it| it.arguments[0]);
    let is_bytes = element.is_none_or(|it| it == "u8");
    let is_boxed = own.iter().any(|it| it.function == "into_boxed_slice");

    let (container, arrangement) = match owner {
        Source::String if owners.iter().any(|it| it.function == "into_boxed_str") => {
            return text("Box<str>", owners[0]);
        }
        Source::String => return text("String", owners[0]),
        Source::CString => return text("CString", owners[0]),
        Source::PathBuf if is_bytes => return text("PathBuf", owners[0]),
        Source::OsString => {
            let next = rest.find(|it| it.source != owner);
            return match next.map(|it| it.source) {
                Some(Source::PathBuf) => text("PathBuf", next?),
                Some(Source::Program) => text("OsString", owners[0]),
                _ => None,
            };
        }
        // The standard library makes many of its strings from a vector of bytes.
        Source::OtherStandard if is_bytes => return None,
        Source::VecDeque | Source::BinaryHeap => {
            let outer = owners.iter().take_while(|it| {
                it.function != "clone" || it.arguments.first().copied() == element
            });
            typed.extend(
                outer.filter(|it| !it.arguments.is_empty() && !it.file.ends_with("iter.rs")),
            );
            (
                if owner == Source::VecDeque { "VecDeque<T>" } else { "BinaryHeap<T>" },
                Arrangement::Slots,
            )
        }
        Source::Box if is_bytes => match rest.find(|it| it.source != owner) {
            Some(next) if next.source == Source::CString => return text("CString", next),
            Some(next) if next.source != Source::Program => return None,
            _ if owners.iter().any(|it| it.is_specific) => return None,
            _ => ("Box<[T]>", Arrangement::Array),
        },
        Source::Box if !owners[0].function.starts_with("call") => ("Box<[T]>", Arrangement::Array),
        _ => (if is_boxed { "Box<[T]>" } else { "Vec<T>" }, Arrangement::Array),
    };
    let (before, after) = container.rsplit_once('T')?;
    block(format!("{before}{}{after}", typed.last()?.arguments[0]), arrangement, &typed)
}

fn boxed(steps: &[Step<'_>], callee_of: &dyn Fn(usize) -> Option<String>) -> Option<Block> {
    let (own, rest) = leading(steps, &[Source::Box]);
    let has_content_first = |it: &&Step<'_>| {
        let starts = ["new", "try_new", "clone", "try_clone"];
        !it.arguments.is_empty()
            && starts.iter().any(|start| it.function.starts_with(start))
            && !it.function.contains("slice")
    };
    let typed = Vec::from_iter(own.iter().filter(has_content_first));
    let (last, owner) = (typed.last()?, rest.iter().find(|it| !it.is_conversion()));
    let (content, source) = (last.arguments[0], owner.map_or(Source::Program, |it| it.source));
    let (path, arguments) = split(content);

    // A wrapper's functions also name its content. Use them if the compiler has merged the box's functions.
    let wrapper = |container: &str, arrangement, count: usize| {
        let owners = rest.iter().take_while(|it| it.source == source);
        let mut block = block(String::new(), arrangement, &typed)?;
        let mut arguments = arguments.get(..count)?;
        let is_maker = |it: &&Step<'_>| {
            it.function.starts_with("new")
                || it.function.starts_with("insert")
                || it.function == "default"
        };
        if let Some(outer) = owners
            .filter(is_maker)
            .filter(|it| it.arguments.len() == count || it.function.starts_with("new_cyclic"))
            .filter(|it| !it.file.ends_with("node.rs"))
            .last()
        {
            block.layout_sources.retain(|_| outer.arguments == arguments);
            (arguments, block.witness) = (outer.arguments.get(..count)?, outer.at);
        }
        block.name = match arguments {
            [key, value] if value.ends_with("::SetValZST") => format!("BTreeSet<{key}>"),
            _ => format!("{container}<{}>", arguments.join(", ")),
        };
        Some(block)
    };
    match path {
        "alloc::rc::RcInner" | "alloc::rc::RcBox" => wrapper("Rc", Arrangement::One, 1),
        "alloc::sync::ArcInner" => wrapper("Arc", Arrangement::One, 1),
        "alloc::collections::btree::node::LeafNode"
        | "alloc::collections::btree::node::InternalNode" => {
            wrapper("BTreeMap", Arrangement::Node, 2)
        }
        "alloc::collections::linked_list::Node" => wrapper("LinkedList", Arrangement::Node, 1),
        // The compiler has merged one of the boxes above with a plain one.
        _ if [Source::Rc, Source::Arc, Source::BTree].contains(&source) => None,
        "[u8]" if source == Source::CString => text("CString", owner?),
        // These may be the bytes of a `str` or of a path.
        "[u8]" if source != Source::Program || own.last()?.is_specific => None,
        _ if source == Source::Vec && owner?.function == "from" => {
            let element = content.strip_prefix('[')?.rsplit_once("; ")?.0;
            block(format!("Vec<{element}>"), Arrangement::One, &typed)
        }
        // `vec![a, b]` makes a box of an array, and then turns that into a vector.
        _ if last.function == "new_uninit"
            && content.starts_with('[')
            && last.at == own.last()?.at =>
        {
            let element = content[1..].rsplit_once("; ")?.0;
            let is_box = callee_of(last.at + 1)?.ends_with("new_uninit");
            block(
                if is_box { format!("Box<{content}>") } else { format!("Vec<{element}>") },
                Arrangement::One,
                &typed,
            )
        }
        _ => {
            let mut block = block(format!("Box<{content}>"), Arrangement::One, &typed)?;
            block.layout_sources.retain(|_| !is_unsized(content));
            Some(block)
        }
    }
}

/// Whether the stack of a free shows that the buffer of a `Vec<A>` had become that of a `Vec<B>`, as `collect` may
/// arrange. The fields that an address is in may then be either type's.
pub fn has_changed_type(block: &Block, free: &[Call]) -> bool {
    let drop =
        free.iter().find(|it| source_of(it) == Source::RawVec && it.name.starts_with("drop<"));
    let (container, elements) = split(&block.name);
    container == "Vec"
        && elements != ["u8"]
        && drop.is_some_and(|it| split(&it.name).1.first() != elements.first())
}

fn is_unsized(name: &str) -> bool {
    name == "str"
        || name.contains("dyn ")
        || name.starts_with('[')
            && !name
                .trim_end_matches(']')
                .ends_with(|it: char| it.is_ascii_digit() && name.contains("; "))
}

/// An `Rc` or an `Arc` allocates for itself when it holds a slice, or is made from a box.
fn counted_slice(steps: &[Step<'_>]) -> Option<Block> {
    let (own, rest) = leading(steps, &[steps[0].source]);
    let typed = own.iter().find(|it| it.function.ends_with("allocate_for_layout"))?;
    let content = match *typed.arguments.first()? {
        "[u8]" if rest.iter().find(|it| !it.is_conversion())?.source != Source::Program => {
            return None;
        }
        // `from<u8>` is for a slice of bytes.
        "[u8]" if own.last()?.is_specific => "str",
        content => content,
    };
    let container = if typed.source == Source::Rc { "Rc" } else { "Arc" };
    text(&format!("{container}<{content}>"), typed)
}

fn table(steps: &[Step<'_>]) -> Option<Block> {
    let count =
        steps.iter().take_while(|it| [Source::Table, Source::Core].contains(&it.source)).count();
    let (inner, rest) = steps.split_at(count);
    let (owners, _) = leading(rest, &[rest.first()?.source]);
    // With line tables only, the map's own function may have no arguments. hashbrown's map then gives them.
    let is_typed = |it: &&Step<'_>| !it.arguments.is_empty();
    let of_inner_map = || inner.iter().rfind(|it| is_typed(it) && it.file.ends_with("/map.rs"));
    let owner = owners.iter().rfind(is_typed).or_else(of_inner_map)?;
    let (name, pair) = match (owners[0].source, &owner.arguments[..]) {
        (Source::HashMap, [key, value, ..]) => {
            (format!("HashMap<{key}, {value}>"), format!("({key}, {value})"))
        }
        (Source::HashSet, [key, ..]) => (format!("HashSet<{key}>"), format!("({key}, ())")),
        _ => return None,
    };
    let with_pair = inner
        .iter()
        .filter(|it| it.source == Source::Table && it.arguments.first() == Some(&&*pair));
    let layout_sources = with_pair.map(|it| it.at).collect();
    Some(Block { name, arrangement: Arrangement::Table, witness: owner.at, layout_sources })
}

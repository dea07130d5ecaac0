//! Looks up the functions at a stack's addresses, in one executable or library.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, Dwarf, Unit};
use grindmark_report::Frame;
use memchr::memmem;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::process::elf::Bytes;

const PAGE: u64 = 4096;

/// One function of a stack, inlined or not.
#[derive(Default)]
pub struct Call {
    /// The name in the debug information, such as `push<app::Sample, alloc::alloc::Global>`.
    pub name: String,
    /// Where this function calls the one before it in the stack.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The function's symbols, or nothing if it is inlined. Merged functions have several.
    pub symbols: Vec<String>,
    pub entry: Option<DebugInfoOffset>,
}

/// Returns the source file of a function that has no debug information, if it is one of `RawVec`'s. A debug
/// build shares those with the standard library's own dependencies, which are built without it.
pub fn file_by_symbol(symbol: &str) -> &'static str {
    let is_raw_vec = symbol.trim_start_matches('<').starts_with("alloc::raw_vec::");
    if is_raw_vec { "library/alloc/src/raw_vec/mod.rs" } else { "" }
}

struct Symbol<'a> {
    name: &'a str,
    start: u64,
    size: u64,
}

pub struct Code<'a> {
    path: &'a str,
    dwarf: Arc<Dwarf<Bytes<'a>>>,
    context: addr2line::Context<Bytes<'a>>,
    /// The functions, sorted by address.
    symbols: Vec<Symbol<'a>>,
    unit_starts: Vec<DebugInfoOffset>,
    units: RefCell<HashMap<DebugInfoOffset, Rc<Unit<Bytes<'a>>>>>,
    /// Positions in `symbols`.
    by_name: HashMap<&'a str, usize>,
    /// False if the file has a function that any optimisation would have removed.
    pub is_optimised: bool,
}

impl<'a> Code<'a> {
    pub fn new(
        path: &'a str,
        file: &object::File<'a>,
        dwarf: Dwarf<Bytes<'a>>,
    ) -> gimli::Result<Self> {
        // A system library has only its dynamic symbols.
        let all =
            if file.symbols().next().is_some() { file.symbols() } else { file.dynamic_symbols() };
        let functions = all.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
        let mut symbols = Vec::from_iter(functions.filter_map(|it| {
            Some(Symbol { name: it.name().ok()?, start: it.address(), size: it.size() })
        }));
        symbols.sort_unstable_by_key(|it| it.start);
        let (mut unit_starts, mut headers) = (Vec::new(), dwarf.units());
        while let Some(header) = headers.next()? {
            unit_starts.extend(header.debug_info_offset());
        }
        // `main` returns one of these two types, or a `Result` that has one in it.
        let is_trivial = |name: &str| {
            let owners = ["<()", "<std::process::ExitCode"];
            name.contains("Termination") && {
                let path = format!("{:#}", rustc_demangle::demangle(name));
                let owner = path.strip_suffix(" as std::process::Termination>::report");
                owner.is_some_and(|it| owners.contains(&it))
            }
        };
        let dwarf = Arc::new(dwarf);
        Ok(Self {
            path,
            context: addr2line::Context::from_arc_dwarf(dwarf.clone())?,
            dwarf,
            is_optimised: !symbols.iter().any(|it| is_trivial(it.name)),
            by_name: symbols.iter().map(|it| it.name).zip(0..).collect(),
            symbols,
            unit_starts,
            units: RefCell::default(),
        })
    }

    /// Returns where the file was loaded. The log does not say, but it is the one page boundary that puts the
    /// frames' addresses inside the functions that they name.
    pub fn load_address<'f>(&self, frames: impl Iterator<Item = &'f Frame>) -> Option<u64> {
        let mut votes = HashMap::<u64, usize>::new();
        for frame in frames.filter(|it| self.has(it)) {
            let name = frame.symbol.as_deref().or(frame.function.as_deref());
            let symbol = name.and_then(|it| self.by_name.get(it)).map(|&at| &self.symbols[at]);
            let Some((symbol, address)) = symbol.zip(frame.address) else { continue };
            let Some(highest) = address.checked_sub(symbol.start) else { continue };
            let lowest = highest.saturating_sub(symbol.size - 1).next_multiple_of(PAGE);
            (lowest..=highest)
                .step_by(PAGE as usize)
                .for_each(|it| *votes.entry(it).or_default() += 1);
        }
        let most = *votes.values().max()?;
        let mut best = votes.into_iter().filter(|it| it.1 == most);
        best.next().filter(|_| best.next().is_none()).map(|it| it.0)
    }

    pub fn has(&self, frame: &Frame) -> bool {
        frame.module_path.as_deref() == Some(self.path)
    }

    /// Returns the functions of `stack`, innermost first, as far as its frames are in this file.
    pub fn calls(&self, stack: &[Frame], base: u64) -> Vec<Call> {
        let groups = stack.chunk_by(|a, b| a.address == b.address).map(|it| &it[0]);
        let at = |frame: &Frame| self.calls_at(frame.address?.checked_sub(base)?);
        groups.take_while(|it| self.has(it)).map_while(at).flatten().collect()
    }

    /// Returns the mangled names of the function at an address of the file.
    pub fn symbols_at(&self, address: u64) -> Vec<&'a str> {
        let before = &self.symbols[..self.symbols.partition_point(|it| it.start <= address)];
        let aliases = before.iter().rev().take_while(|it| address - it.start < it.size);
        aliases.map(|it| it.name).collect()
    }

    pub fn calls_at(&self, address: u64) -> Option<Vec<Call>> {
        let demangled = |name| format!("{:#}", rustc_demangle::demangle(name));
        let symbols = Vec::from_iter(self.symbols_at(address).into_iter().map(demangled));
        symbols.first()?;
        let mut calls = self.described_at(address).unwrap_or_default();
        if calls.is_empty() {
            calls.push(Call { file: file_by_symbol(&symbols[0]).into(), ..Call::default() });
        }
        let real = calls.last_mut()?;
        // With line tables only, a function that has nothing inlined into it has no entry.
        if real.name.is_empty() {
            real.name = symbols[0].rsplit("::").next()?.into();
        }
        real.symbols = symbols;
        Some(calls)
    }

    fn described_at(&self, address: u64) -> Option<Vec<Call>> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut calls = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let entry = frame.dw_die_offset.and_then(|it| it.to_debug_info_offset(&unit.header));
            let location = frame.location.as_ref();
            calls.push(Call {
                name: entry.and_then(|it| self.entry(it)?.name()).unwrap_or_default(),
                file: location.and_then(|it| it.file).unwrap_or_default().into(),
                line: location.and_then(|it| it.line),
                column: location.and_then(|it| it.column),
                symbols: Vec::new(),
                entry,
            });
        }
        Some(calls)
    }

    /// Counts the functions called `name` that have code of their own. A generic one counts once.
    pub fn count_functions(&self, name: &str) -> usize {
        let (mangled, ending) = (format!("{}{name}", name.len()), format!("::{name}"));
        let finder = memmem::Finder::new(&mangled);
        let likely = self
            .symbols
            .iter()
            .filter(|it| it.name == name || finder.find(it.name.as_bytes()).is_some());
        let paths = likely.map(|it| format!("{:#}", rustc_demangle::demangle(it.name)));
        let paths = paths.map(|it| it.split("::<").next().unwrap_or_default().to_owned());
        HashSet::<_>::from_iter(paths.filter(|it| it == name || it.ends_with(&ending))).len()
    }

    pub fn entry(&self, offset: DebugInfoOffset) -> Option<Entry<'_, 'a>> {
        let start =
            *self.unit_starts[..self.unit_starts.partition_point(|it| *it <= offset)].last()?;
        let known = self.units.borrow().get(&start).cloned();
        let unit = known.or_else(|| {
            self.dwarf.unit_header(start).and_then(|it| self.dwarf.unit(it)).ok().map(Rc::new)
        })?;
        self.units.borrow_mut().insert(start, unit.clone());
        let raw = unit.entry(offset.to_unit_offset(&unit.header)?).ok()?;
        Some(Entry { code: self, unit, raw })
    }
}

/// One entry of the debug information, such as a function, a type or a field.
#[derive(Clone)]
pub struct Entry<'c, 'a> {
    code: &'c Code<'a>,
    unit: Rc<Unit<Bytes<'a>>>,
    pub raw: DebuggingInformationEntry<Bytes<'a>>,
}

impl Entry<'_, '_> {
    /// Returns the entry that `attribute` refers to.
    pub fn follow(&self, attribute: DwAt) -> Option<Self> {
        self.code.entry(match self.raw.attr_value(attribute)? {
            AttributeValue::UnitRef(it) => it.to_debug_info_offset(&self.unit.header)?,
            AttributeValue::DebugInfoRef(it) => it,
            _ => return None,
        })
    }

    /// Iterates over this entry, and then the ones that it is an instance or a definition of.
    pub fn with_origins(&self) -> impl Iterator<Item = Self> {
        let origin = |it: &Self| {
            it.follow(gimli::DW_AT_abstract_origin)
                .or_else(|| it.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(4)
    }

    pub fn name(&self) -> Option<String> {
        self.with_origins().find_map(|it| {
            let name = it.code.dwarf.attr_string(&it.unit, it.raw.attr_value(gimli::DW_AT_name)?);
            Some(name.ok()?.to_string_lossy().into())
        })
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.raw.attr_value(attribute)?.udata_value()
    }

    /// Returns the entries below this one, down to `depth` levels.
    pub fn descendants(&self, depth: isize) -> Vec<Self> {
        let Ok(mut cursor) = self.unit.entries_at_offset(self.raw.offset()) else {
            return Vec::new();
        };
        let (mut found, _own) = (Vec::new(), cursor.next_dfs());
        while let Ok(Some(raw)) = cursor.next_dfs()
            && raw.depth() > 0
        {
            found.extend((raw.depth() <= depth).then(|| Self { raw: raw.clone(), ..self.clone() }));
        }
        found
    }
}

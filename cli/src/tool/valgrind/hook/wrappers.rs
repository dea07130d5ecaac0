//! Points the hook's spare wrappers at the functions that the descriptions of allocators name.
//!
//! Valgrind wraps a function if a loaded file has a symbol whose name spells that function's (`m_redir.c`). So
//! we edit a copy of the hook: we rename its wrappers, and fill in the table that says what each function does.

use object::read::elf::Sym;
use object::{NativeFile, Object, ObjectSection, ObjectSymbol};

use crate::exit::{Error, Result};
use crate::instrument::allocators::{Action, Description, Function};

/// `MOST_ALLOCATORS` in `hook/allocators/serve.c`.
const MOST_ALLOCATORS: usize = 16;
/// The digits put our wrappers in a class of their own. Valgrind then stays quiet about two names for one function.
const WRAP_IN_ANY_FILE: &str = "_vgw77100ZZ_Za_";

/// Each described function, in the order of the wrappers.
pub fn in_order(
    descriptions: &[Description],
) -> impl Iterator<Item = (usize, &Description, &Function)> {
    descriptions
        .iter()
        .enumerate()
        .flat_map(|(number, all)| all.functions.iter().map(move |it| (number, all, it)))
}

/// Returns the edited copy of `library`, or `None` if this architecture has no wrappers.
pub fn fill_in(library: &[u8], descriptions: &[Description]) -> Result<Option<Vec<u8>>> {
    let Some(places) = Places::find(library) else { return Ok(None) };
    if descriptions.len() > MOST_ALLOCATORS
        || in_order(descriptions).count() > places.wrappers.len()
    {
        return Err(Error::usage(format!(
            "at most {MOST_ALLOCATORS} allocators with {} functions can be described. `--allocator none` in front \
             of your own drops the shipped ones.",
            places.wrappers.len()
        )));
    }
    let mut bytes = library.to_vec();
    let mut write = |at: usize, new: &[u8]| bytes[at..at + new.len()].copy_from_slice(new);
    for (slot, (number, description, function)) in in_order(descriptions).enumerate() {
        let (name, (at, room)) = (wrapper_name(&function.symbol), places.wrappers[slot]);
        if name.len() > room {
            return Err(Error::usage(format!(
                "{} is too long. Put `*` in place of part of it.",
                function.symbol
            )));
        }
        write(at, format!("{name}\0").as_bytes());
        let tells_sizes =
            description.functions.iter().any(|it| matches!(it.does, Action::Size | Action::Expand));
        let mut row = vec![function.does as u8, number as u8];
        row.extend(function.arguments().map(|it| it.1.unwrap_or(0)));
        row.push(function.words.into());
        row.extend([description.is_shipped, description.owns_objects, tells_sizes].map(u8::from));
        write(places.table + slot * row.len(), &row);
    }
    places.own.into_iter().for_each(|(at, name)| write(at, format!("{name}\0").as_bytes()));
    Ok(Some(bytes))
}

/// Spells `symbol` in Valgrind's Z-encoding (`pub_tool_redir.h`).
fn wrapper_name(symbol: &str) -> String {
    let encoded =
        symbol.replace('Z', "ZZ").replace('*', "Za").replace('.', "Zd").replace('$', "ZD");
    format!("{WRAP_IN_ANY_FILE}{encoded}")
}

/// The offsets in the hook's file of the bytes to edit.
struct Places<'a> {
    /// Each wrapper's name and its length, in the order of the table.
    wrappers: Vec<(usize, usize)>,
    /// The names of the functions that Valgrind is to replace, each with the name to give it.
    own: Vec<(usize, &'a str)>,
    table: usize,
}

impl<'a> Places<'a> {
    fn find(library: &'a [u8]) -> Option<Self> {
        let file = NativeFile::parse(library).ok()?;
        let (mut wrappers, mut own, mut table) = (Vec::new(), Vec::new(), None);
        let names = file.section_by_name(".strtab")?.file_range()?.0 as usize;
        for symbol in file.symbols() {
            let (name, at) =
                (symbol.name().ok()?, names + symbol.elf_symbol().st_name(file.endian()) as usize);
            if name.starts_with("grind_wrapper") && !name.contains('.') {
                wrappers.push((name, at));
            } else if let Some(name) =
                name.strip_prefix("grind_own_").filter(|it| !it.contains('.'))
            {
                own.push((at, name));
            } else if name == "grind_functions" {
                let section = file.section_by_index(symbol.section_index()?).ok()?;
                table =
                    Some((section.file_range()?.0 + symbol.address() - section.address()) as usize);
            }
        }
        wrappers.sort_unstable();
        Some(Self {
            wrappers: wrappers.into_iter().map(|(name, at)| (at, name.len())).collect(),
            own,
            table: table?,
        })
    }
}

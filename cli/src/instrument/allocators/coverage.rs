//! Reads an executable or a library to see whether all uses of its allocators go through the described functions.

use std::collections::{HashMap, HashSet};

use gimli::{AttributeValue, DebugInfoOffset, Reader};
use object::{Object, ObjectSymbol};

use super::Description;
use crate::process::elf;

#[derive(Clone, Default)]
pub struct Coverage {
    /// The described functions that the file defines or imports, by their allocator's name and their own.
    pub present: HashSet<(String, String)>,
    /// Why some allocator can be served only in part, in whole sentences.
    pub partial: Vec<String>,
}

impl Coverage {
    /// `name` is what to call the file in a message.
    pub fn read(file: &object::File<'_>, name: &str, descriptions: &[Description]) -> Self {
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let symbols =
            Vec::from_iter(symbols.filter_map(|it| Some((it.name().ok()?, it.is_definition()))));
        let mut coverage = Self::default();
        for description in descriptions {
            // Looking at a symbol's first byte rules most of them out.
            let starts: HashSet<_> =
                description.functions.iter().map(|it| it.symbol.bytes().next()).collect();
            let may_match = |symbol: &str| {
                starts.contains(&symbol.bytes().next()) || starts.contains(&Some(b'*'))
            };
            let (mut is_defined, mut inlined) = (false, None);
            for &(symbol, is_definition) in symbols.iter().filter(|it| may_match(it.0)) {
                let symbol = symbol.split('@').next().unwrap_or(symbol);
                // GCC makes copies of a function for some of its callers, such as `take.constprop.0`.
                let copied = [".constprop", ".isra", ".part"]
                    .iter()
                    .find_map(|it| Some(symbol.split_once(it)?.0));
                let Some(function) = description.find(copied.unwrap_or(symbol)) else { continue };
                let all = description
                    .functions
                    .iter()
                    .filter(|it| it.has_symbol(copied.unwrap_or(symbol)));
                coverage.present.extend(all.map(|it| (description.name.clone(), it.name.clone())));
                is_defined |= is_definition;
                if copied.is_some() && !description.is_shipped {
                    inlined =
                        Some(format!("has made a copy of {}, called {symbol}", function.symbol));
                }
            }
            if inlined.is_none() && (is_defined || !description.is_shipped) {
                inlined =
                    elf::with_dwarf(file, |dwarf| find_inlined(&dwarf, description)).ok().flatten();
            }
            coverage.partial.extend(inlined.map(|what| {
                format!(
                    "only part of the allocator {} can be checked in {name}, as the compiler {what}. Build without \
                     optimisation or LTO, or mark the allocator's functions `noipa` or `#[inline(never)]`.",
                    description.name
                )
            }));
        }
        coverage
    }
}

/// Describes a place where a described function is inlined into code outside its allocator, if there is one.
fn find_inlined<R: Reader<Offset = usize>>(
    dwarf: &gimli::Dwarf<R>,
    description: &Description,
) -> gimli::Result<Option<String>> {
    // Each function's entry has its name, or refers to another entry that has.
    let (mut names, mut origins) =
        (HashMap::<usize, String>::new(), HashMap::<usize, usize>::new());
    // Each inlined call: the entries of the callee and of the function that its code is in.
    let mut calls: Vec<(usize, usize)> = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (mut entries, mut caller) = (unit.entries(), 0);
        let start = unit.header.debug_info_offset().map_or(0, |it| it.0);
        while let Some(entry) = entries.next_dfs()? {
            let origin = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification]
                .into_iter()
                .find_map(|it| match entry.attr_value(it)? {
                    AttributeValue::UnitRef(offset) => Some(start + offset.0),
                    AttributeValue::DebugInfoRef(DebugInfoOffset(offset)) => Some(offset),
                    _ => None,
                });
            match entry.tag() {
                // The shipped allocators are C and C++, and Rust's units are most of a large program.
                gimli::DW_TAG_compile_unit
                    if description.is_shipped
                        && matches!(
                            entry.attr_value(gimli::DW_AT_language),
                            Some(AttributeValue::Language(gimli::DW_LANG_Rust))
                        ) =>
                {
                    break;
                }
                gimli::DW_TAG_subprogram => {
                    caller = start + entry.offset().0;
                    origins.extend(origin.map(|it| (caller, it)));
                    if let Some(name) = entry
                        .attr_value(gimli::DW_AT_linkage_name)
                        .or(entry.attr_value(gimli::DW_AT_name))
                    {
                        names.insert(
                            caller,
                            dwarf.attr_string(&unit, name)?.to_string_lossy()?.into(),
                        );
                    }
                }
                gimli::DW_TAG_inlined_subroutine => calls.extend(origin.map(|it| (it, caller))),
                _ => {}
            }
        }
    }
    let name_of = |entry: usize| {
        std::iter::successors(Some(entry), |it| origins.get(it).copied())
            .take(8)
            .find_map(|it| names.get(&it))
    };
    let is_internal = |name: &str| {
        description.find(name).is_some() || description.internal.iter().any(|it| it.matches(name))
    };
    Ok(calls.into_iter().find_map(|(callee, caller)| {
        let callee = name_of(callee).filter(|it| description.find(it).is_some())?;
        let caller = name_of(caller).filter(|it| !is_internal(it))?;
        Some(format!("has inlined {callee} into {:#}", rustc_demangle::demangle(caller)))
    }))
}

//! Says whether a block's type may be wrong because the compiler merged functions.
//!
//! An optimised build keeps one copy of functions whose machine code is equal, such as `Vec<A>::clone` and
//! `Vec<B>::clone` for two types with one layout. The debug information then has only one of the names. The
//! standard library is always optimised, so this also happens to its functions in a debug build.

use std::fs;
use std::path::Path;

use super::code::{Call, Code};
use super::containers::{Block, is_standard};
use super::type_names::split;

/// Returns `None` if the block's type is in doubt. `test` is the name of the finding's test.
pub fn confirm(block: &Block, calls: &[Call], code: &Code<'_>, test: Option<&str>) -> Option<()> {
    // The positions of the functions that have code of their own, from the one that gave the type outwards.
    let real =
        Vec::from_iter((block.witness..calls.len()).filter(|&at| !calls[at].symbols.is_empty()));
    let first = *real.first()?;
    if calls[first].symbols.len() > 1 && !calls[first].name.contains('<') {
        return None;
    }
    if !code.is_optimised {
        return Some(());
    }
    let has_stand_in =
        |&at: &usize| calls.get(at + 1).is_some_and(|it| stands_in(&calls[at], it, code));
    let is_of_another_test = |&at: &usize| {
        let is_test = calls.get(at + 1).is_some_and(|it| it.file.contains("library/test/src/"));
        let path = calls[at]
            .name
            .strip_prefix("call_once<")
            .and_then(|it| it.split_once("::{closure_env#0}"));
        is_test && path.zip(test).is_some_and(|(path, test)| !path.0.ends_with(test))
    };
    if real.iter().any(|at| has_stand_in(at) || is_of_another_test(at)) {
        return None;
    }

    let (container, arguments) = split(&block.name);
    let arguments = Vec::from_iter(arguments.iter().map(|it| it.trim_matches(['[', ']'])));
    let is_generic = |at: usize| arguments.iter().any(|it| mentions(&calls[at].name, it));
    match *real.iter().find(|&&at| !is_generic(at))? {
        caller if caller == first => Some(()),
        // The nearest caller that is not generic must use this instance of the container, and no other.
        caller => {
            let names = names_in(&calls[caller], code)?;
            let (start, own) = (format!("::{container}<"), block.name.trim_end_matches('>'));
            let is_rival = |name: &String| {
                let name = format!("::{name}");
                name.match_indices(&start).any(|(at, _)| {
                    !name[at + 2..].strip_prefix(own).is_some_and(|it| it.starts_with([',', '>']))
                })
            };
            let is_used = names.iter().any(|name| arguments.iter().all(|it| mentions(name, it)));
            (is_used && !names.iter().any(is_rival)).then_some(())
        }
    }
}

/// Whether `name` has the type `wanted` in it, and not only a longer name that starts or ends like it.
fn mentions(name: &str, wanted: &str) -> bool {
    let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
    name.match_indices(wanted).any(|(at, _)| {
        !name[..at].ends_with(is_in_name) && !name[at + wanted.len()..].starts_with(is_in_name)
    })
}

/// Returns the names of the functions that are inlined into `function`, and of its variables' types.
fn names_in(function: &Call, code: &Code<'_>) -> Option<Vec<String>> {
    let inside = code.entry(function.entry?)?.descendants(isize::MAX);
    let names = inside.iter().filter_map(|entry| match entry.raw.tag() {
        gimli::DW_TAG_inlined_subroutine => entry.name(),
        _ => entry.with_origins().find_map(|it| it.follow(gimli::DW_AT_type))?.name(),
    });
    Some(names.collect())
}

/// Names a string that one of the standard library's merged functions made. Such a function keeps all its
/// symbols, and the program's source says which one it called.
pub fn string_by_alias(calls: &[Call]) -> Option<&'static str> {
    let caller = calls.iter().position(|it| !is_standard(it))?;
    let symbols = Some(&calls[..caller].last()?.symbols).filter(|it| it.len() > 1)?;
    let name = format!("::{}", callee_in_source(&calls[caller])?.rsplit("::").next()?);
    let [symbol] = Vec::from_iter(symbols.iter().filter(|it| it.ends_with(&name)))[..] else {
        return None;
    };
    let owners = [("c_str::CStr", "CString"), ("string::String", "String")];
    owners.iter().find(|it| symbol.contains(it.0)).map(|it| it.1)
}

/// Whether `caller` may have been written to call some other function, which the compiler has replaced with
/// `function`. Only the name at the call can rule that out, so a call through a pointer is always in doubt.
fn stands_in(function: &Call, caller: &Call, code: &Code<'_>) -> bool {
    let Some(callee) = (!is_standard(function)).then(|| callee_in_source(caller)).flatten() else {
        return false;
    };
    let mut path = callee.rsplit("::");
    let name = path.next().unwrap_or_default();
    if name != split(&function.name).0 {
        // A callee that the crate declares, and that still has code, has made a tail call.
        return function.symbols.len() > 1
            || code.count_functions(name) == 0
            || count_declarations(name, &caller.file) == 0;
    }
    // `Self` and one-letter names stand for other types.
    match path.next().filter(|it| it.len() > 1 && *it != "Self") {
        Some(owner) if function.symbols.iter().all(|it| mentions(it, owner)) => false,
        Some(owner) if owner.starts_with(char::is_uppercase) => true,
        // A derived method is declared nowhere, and one that has been replaced has no code.
        _ => !(1..=code.count_functions(name)).contains(&count_declarations(name, &function.file)),
    }
}

/// Counts the functions called `name` in the crate that has `file`.
fn count_declarations(name: &str, file: &str) -> usize {
    fn count_in(path: &Path, wanted: &str) -> usize {
        if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(path).unwrap_or_default();
            return text.lines().filter(|it| mentions(it, wanted)).count();
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        entries.filter(|it| !it.path().is_symlink()).map(|it| count_in(&it.path(), wanted)).sum()
    }
    let is_root =
        |it: &&Path| ["src", "tests", "examples", "benches"].iter().any(|name| it.ends_with(name));
    count_in(
        Path::new(file).ancestors().find(is_root).unwrap_or(file.as_ref()),
        &format!("fn {name}"),
    )
}

/// Returns the path that the source has at a call, such as `Box::new` or `vec`, without generic arguments.
pub fn callee_in_source(call: &Call) -> Option<String> {
    let text = source(call)?;
    let line = text.lines().nth(call.line?.checked_sub(1)? as usize)?;
    let (mut path, mut depth) = (String::new(), 0);
    for character in line.chars().skip(call.column?.checked_sub(1)? as usize) {
        match character {
            '<' => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            '.' => path.clear(),
            _ if character.is_alphanumeric() || "_:".contains(character) => path.push(character),
            _ => break,
        }
    }
    Some(path.replace("::::", "::").trim_matches(':').into())
}

fn source(call: &Call) -> Option<String> {
    fs::read_to_string(&call.file).ok()
}

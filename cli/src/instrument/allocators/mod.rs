//! Descriptions of allocators that are functions: the shipped ones in `cli/allocators/`, and users' own.
//!
//! A tool that has a description serves that allocator's objects from memory that it can check.

pub mod coverage;

mod description;

use std::fs;
use std::path::{Path, PathBuf};

use crate::exit::{Error, Result};
pub use description::{Action, Description, Function};

const SHIPPED: [(&str, &str); 5] = [
    ("jemalloc", include_str!("../../../allocators/jemalloc.toml")),
    ("mimalloc", include_str!("../../../allocators/mimalloc.toml")),
    ("apr", include_str!("../../../allocators/apr.toml")),
    ("nginx", include_str!("../../../allocators/nginx.toml")),
    ("pmr", include_str!("../../../allocators/pmr.toml")),
];
const NONE: &str = "none";

/// Whether a value of `--allocator` is a name, and not a path.
pub fn is_name(given: &Path) -> bool {
    given == NONE || SHIPPED.iter().any(|it| given == it.0)
}

/// Returns the shipped descriptions, changed by each value of `--allocator` in turn. `none` drops all before it.
pub fn load(given: &[PathBuf]) -> Result<Vec<Description>> {
    let mut all: Vec<Description> = Vec::new();
    for entry in
        SHIPPED.map(|it| Path::new(it.0)).into_iter().chain(given.iter().map(AsRef::as_ref))
    {
        if entry == NONE {
            all.clear();
            continue;
        }
        let new = read(entry)?;
        // Valgrind can give a function only one wrapper, so a later description replaces any that it overlaps.
        all.retain(|it| {
            it.name != new.name && !it.functions.iter().any(|it| new.find(&it.symbol).is_some())
        });
        all.push(new);
    }
    Ok(all)
}

fn read(entry: &Path) -> Result<Description> {
    let shipped = SHIPPED.iter().find(|it| entry == it.0);
    let text = match shipped {
        Some((_, text)) => text.to_string(),
        None => fs::read(entry).map(|it| grindmark_report::decode(&it)).map_err(|error| {
            let (path, names) = (entry.display(), SHIPPED.map(|it| it.0).join(", "));
            Error::usage(format!(
                "can't read the allocator {path}: {error}\nThe shipped ones are: {names}"
            ))
        })?,
    };
    let description = Description::parse(&text).map_err(|error| {
        let line = text[..error.offset].matches('\n').count() + 1;
        Error::usage(format!("{}:{line}: {}", entry.display(), error.message))
    })?;
    Ok(Description { is_shipped: shipped.is_some(), ..description })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn none_drops_what_comes_before_it() {
        let names = |given: &[&str]| {
            let all = load(&Vec::from_iter(given.iter().map(PathBuf::from))).unwrap();
            Vec::from_iter(all.into_iter().map(|it| it.name))
        };
        assert_eq!(names(&[]), SHIPPED.map(|it| it.0));
        assert_eq!(names(&["apr", "none", "pmr", "pmr"]), ["pmr"]);
    }
}

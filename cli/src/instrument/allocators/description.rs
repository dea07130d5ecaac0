//! Parses and validates one description of an allocator. `docs/allocators.md` gives the format.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use wildmatch::WildMatchPattern;

/// A symbol's name, in which `*` stands for any text.
pub type Pattern = WildMatchPattern<'*', '\0'>;

/// Valgrind itself replaces any function that has one of these names.
const REPLACED_BY_VALGRIND: [&str; 11] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "malloc_usable_size",
    "free_sized",
    "free_aligned_sized",
];
/// A wrapper passes on this many arguments.
const MOST_ARGUMENTS: u8 = 6;

#[derive(Clone)]
pub struct Description {
    pub name: String,
    /// In the order of their names.
    pub functions: Vec<Function>,
    pub is_shipped: bool,
    /// Whether a pool owns its objects, so that losing the pointer to one is no leak.
    pub owns_objects: bool,
    /// The allocator's other functions, into which a compiler may inline the described ones.
    pub internal: Vec<Pattern>,
}

/// What a function does. `hook/allocators/serve.c` has the same list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Alloc,
    AllocZeroed,
    AllocString,
    Realloc,
    ReallocZeroed,
    Free,
    TryFree,
    Reset,
    Detach,
    Size,
    Expand,
    Other,
    Unsupported,
    /// jemalloc's `mallctl`, which is unsupported for a few of the names that it takes.
    Mallctl,
}

/// Each number is the position of an argument, counted from 1.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    #[serde(skip)]
    pub symbol: String,
    /// The symbol without its prefix.
    #[serde(skip)]
    pub name: String,
    pub does: Action,
    pub size: Option<u8>,
    pub count: Option<u8>,
    pub align: Option<u8>,
    pub pool: Option<u8>,
    pub pointer: Option<u8>,
    pub flags: Option<u8>,
    pub out: Option<u8>,
    /// Whether `size` counts machine words, and not bytes.
    #[serde(default)]
    pub words: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    prefixes: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    leaks: bool,
    #[serde(default)]
    internal: Vec<String>,
    functions: Spanned<BTreeMap<Spanned<String>, Function>>,
}

#[derive(Debug)]
pub struct ParseError {
    /// The byte of the text that it is about.
    pub offset: usize,
    pub message: String,
}

fn error<T>(at: &Spanned<T>, message: impl Into<String>) -> ParseError {
    ParseError { offset: at.span().start, message: message.into() }
}

impl Description {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let file: File = toml::from_str(text).map_err(|it| ParseError {
            offset: it.span().map_or(0, |it| it.start),
            message: it.message().into(),
        })?;
        let (given, mut functions) = (file.functions.get_ref(), Vec::new());
        let prefixes = file.prefixes.unwrap_or(vec![Spanned::new(0..0, String::new())]);
        let is_in_symbol = |it: char| it.is_ascii_alphanumeric() || "_$.*".contains(it);
        if let Some(bad) =
            prefixes.iter().chain(given.keys()).find(|it| !it.get_ref().chars().all(is_in_symbol))
        {
            return Err(error(
                bad,
                format!("`{bad}` is no symbol. Give the name as `nm` shows it, mangled."),
            ));
        }
        let has_pools = given.values().any(|it| it.does.allocates() && it.pool.is_some());
        for (name, function) in given {
            function.validate(has_pools).map_err(|why| error(name, format!("{name} {why}")))?;
            let symbols = prefixes.iter().map(|prefix| format!("{prefix}{name}"));
            let symbols = symbols.filter(|it| !REPLACED_BY_VALGRIND.contains(&it.as_str()));
            for symbol in symbols {
                if REPLACED_BY_VALGRIND.iter().any(|it| Pattern::new(&symbol).matches(it))
                    || symbol.is_empty()
                {
                    return Err(error(name, format!("`{symbol}` matches too much")));
                }
                functions.push(Function { symbol, name: name.to_string(), ..function.clone() });
            }
        }
        if !functions.iter().any(|it| it.does.allocates()) {
            return Err(error(
                &file.functions,
                "no function allocates, apart from any that Valgrind itself replaces",
            ));
        }
        Ok(Self {
            name: file.name,
            is_shipped: false,
            owns_objects: !file.leaks && functions.iter().any(|it| it.does == Action::Reset),
            internal: file.internal.iter().map(|it| Pattern::new(it)).collect(),
            functions,
        })
    }

    /// Returns the function that has this symbol.
    pub fn find(&self, symbol: &str) -> Option<&Function> {
        self.functions.iter().find(|it| it.has_symbol(symbol))
    }
}

impl Action {
    pub fn allocates(self) -> bool {
        use Action::*;
        matches!(self, Alloc | AllocZeroed | AllocString | Realloc | ReallocZeroed)
    }
}

impl Function {
    pub fn has_symbol(&self, symbol: &str) -> bool {
        match self.symbol.split_once('*') {
            Some((start, _)) => {
                symbol.starts_with(start) && Pattern::new(&self.symbol).matches(symbol)
            }
            None => self.symbol == symbol,
        }
    }

    /// Its arguments' positions, in the order of `struct function` in `hook/allocators/serve.c`.
    pub fn arguments(&self) -> [(&'static str, Option<u8>); 7] {
        let Self { size, count, align, pool, pointer, flags, out, .. } = *self;
        [
            ("size", size),
            ("count", count),
            ("align", align),
            ("pool", pool),
            ("pointer", pointer),
            ("flags", flags),
            ("out", out),
        ]
    }

    /// `has_pools` says whether any function allocates from a pool. An error is the rest of a sentence.
    fn validate(&self, has_pools: bool) -> Result<(), String> {
        use Action::*;
        let (needed, allowed): (&[&str], &[&str]) = match self.does {
            Alloc | AllocZeroed => (&["size"], &["count", "align", "pool", "flags", "out"]),
            AllocString => (&[], &["pool"]),
            Realloc | ReallocZeroed => (&["pointer", "size"], &["count", "align", "pool", "flags"]),
            Free | TryFree => (&["pointer"], &["pool", "size", "count", "align"]),
            Reset | Detach if has_pools => (&["pool"], &[]),
            Reset | Detach => (&[], &[]),
            Size => (&["pointer"], &["size", "pool"]),
            Expand => (&["pointer", "size"], &["pool"]),
            Other | Unsupported | Mallctl => (&[], &["pointer", "pool"]),
        };
        let arguments = self.arguments();
        for (at, &(key, position)) in arguments.iter().enumerate() {
            let Some(position) = position else {
                if needed.contains(&key) {
                    return Err(format!("needs `{key}`"));
                }
                continue;
            };
            if !needed.contains(&key) && !allowed.contains(&key) {
                let why = if key == "pool" { ", as no function allocates from one" } else { "" };
                return Err(format!("can't have `{key}`{why}"));
            } else if !(1..=MOST_ARGUMENTS).contains(&position) {
                return Err(format!(
                    "has `{key} = {position}`, but arguments count from 1 to {MOST_ARGUMENTS}"
                ));
            } else if let Some((other, _)) =
                arguments[..at].iter().find(|it| it.1 == Some(position))
            {
                return Err(format!("has one argument for both `{other}` and `{key}`"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_reported_at_its_own_line() {
        for (line, words) in [
            ("b = { does = 'fre', pointer = 1 }", "unknown variant `fre`"),
            ("b = { does = 'free' }", "b needs `pointer`"),
            ("b = { does = 'free', pointer = 0 }", "count from 1 to 6"),
            ("b = { does = 'free', pointr = 1 }", "unknown field `pointr`"),
            ("b = { does = 'alloc', size = 1, pool = 1 }", "both `size` and `pool`"),
            ("b = { does = 'reset', pool = 1 }", "no function allocates from one"),
            ("'Zone::take' = { does = 'alloc', size = 1 }", "is no symbol"),
            ("'*alloc' = { does = 'alloc', size = 1 }", "matches too much"),
        ] {
            let start = "name = 'it'\n[functions]\na = { does = 'alloc', size = 1 }\n";
            let error = Description::parse(&[start, line].concat()).err().unwrap();
            assert!(
                error.offset >= start.len() && error.message.contains(words),
                "{line}: {error:?}"
            );
        }
    }
}

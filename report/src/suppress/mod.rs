//! Parses, matches, lints and generates Valgrind's suppression rules.
//!
//! ```
//! use grindmark_report::suppress;
//!
//! let rules = suppress::parse("{\n driver\n Memcheck:Leak\n fun:malloc\n obj:*/libcuda.so*\n}")?;
//! let log = "\
//! ==7== 8 bytes in 1 blocks are definitely lost in loss record 1 of 1
//! ==7==    at 0x1: malloc (vg_replace_malloc.c:381)
//! ==7==    by 0x2: ??? (in /usr/lib/libcuda.so.570.158.01)
//! ";
//! let report = grindmark_report::read(log.as_bytes(), &rules);
//! assert_eq!((report.findings.len(), report.suppressed["driver"]), (0, 1));
//! # Ok::<(), suppress::SyntaxError>(())
//! ```

mod generate;
mod kinds;
mod lint;
mod matching;
mod parse;

use std::fmt;

pub use generate::generate;
pub use parse::{SyntaxError, parse};

/// One suppression rule. `Display` prints it in the syntax that Valgrind reads.
///
/// ```
/// # use grindmark_report::suppress;
/// let rules = suppress::parse("{\n known\n Memcheck:Addr4\n fun:main\n}").unwrap();
/// assert_eq!((&*rules[0].name, &*rules[0].kind), ("known", "Addr4"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rule {
    /// The rule's name, which may be any single line of text.
    pub name: String,
    /// The line number of the rule's name in its file, starting at 1. It is 0 in a generated rule.
    pub line: usize,
    /// The comma-separated tools that the rule applies to, such as `Memcheck`.
    pub tools: String,
    /// The kind of error: `Leak`, `Addr8`, `Cond`.
    pub kind: String,
    /// The extra line that some kinds take, such as `match-leak-kinds: definite` or `ioctl(generic)`.
    pub extra: Option<String>,
    /// The frame patterns as written, innermost first: `fun:…`, `obj:…`, `src:…` or `...`.
    pub frames: Vec<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{{\n   {}\n   {}:{}", self.name, self.tools, self.kind)?;
        self.extra.iter().chain(&self.frames).try_for_each(|line| writeln!(out, "   {line}"))?;
        writeln!(out, "}}")
    }
}

impl Rule {
    fn is_for(&self, tool: &str) -> bool {
        self.tools.split(',').any(|it| it == tool)
    }
}

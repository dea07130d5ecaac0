//! Whether a rule matches a finding, as Valgrind decides it.

use super::{Rule, kinds, parse};
use crate::frame::demangle;
use crate::{Finding, Frame};

impl Rule {
    /// Whether Valgrind would have suppressed `finding` with this rule.
    ///
    /// A text log has less information than Valgrind had, so the answer can differ. A frame with a source line
    /// has no module there, so `obj:` can't match that frame. Names are demangled, so a `fun:` pattern is
    /// compared with a mangled name that is rebuilt from the function's path, without parameters or hash.
    ///
    /// ```
    /// # use grindmark_report::suppress;
    #[doc = example_report!()]
    /// # let mut finding = report.findings[0].clone();
    /// let rules = suppress::parse("{\n known\n Memcheck:Addr4\n fun:main\n}").unwrap();
    /// assert!(rules[0].matches(&finding));
    /// ```
    #[must_use]
    pub fn matches(&self, finding: &Finding) -> bool {
        let Some((tool, kind, extra)) = kinds::of(finding) else { return false };
        let is_same_kind = self.kind == kind || self.kind == "Value0" && kind == "Cond";
        let is_same_extra = match (&self.extra, finding.leak) {
            (None, _) => true,
            (Some(line), Some(leak)) => {
                parse::leak_kinds(line).is_some_and(|it| it.contains(&leak.kind))
            }
            (Some(_), None) => self.extra == extra,
        };
        self.is_for(tool)
            && is_same_kind
            && is_same_extra
            && wildcard(
                &self.frames,
                &finding.stack,
                |it| it == "...",
                |it, frame| frame_matches(it, frame),
                true,
            )
    }
}

/// Matches items against a pattern in which some elements stand for any run of items.
fn wildcard<P, T>(
    pattern: &[P],
    items: &[T],
    is_any: impl Fn(&P) -> bool,
    is_match: impl Fn(&P, &T) -> bool,
    prefix_is_enough: bool,
) -> bool {
    let (mut in_pattern, mut in_items) = (0, 0);
    // The positions to backtrack to after a mismatch, so that the last wildcard consumes one more item.
    let mut retry = None;
    loop {
        match (pattern.get(in_pattern), items.get(in_items)) {
            (None, item) if prefix_is_enough || item.is_none() => return true,
            (Some(element), _) if is_any(element) => {
                in_pattern += 1;
                retry = Some((in_pattern, in_items + 1));
            }
            (Some(element), Some(item)) if is_match(element, item) => {
                (in_pattern, in_items) = (in_pattern + 1, in_items + 1)
            }
            _ => match retry.filter(|&(_, item)| item <= items.len()) {
                Some(next) => ((in_pattern, in_items), retry) = (next, Some((next.0, next.1 + 1))),
                None => return false,
            },
        }
    }
}

pub(super) fn glob(pattern: &str, text: &str) -> bool {
    wildcard(
        pattern.as_bytes(),
        text.as_bytes(),
        |it| *it == b'*',
        |it, byte| *it == b'?' || it == byte,
        false,
    )
}

fn frame_matches(pattern: &str, frame: &Frame) -> bool {
    let known = |part: &'_ Option<String>| part.clone().unwrap_or_else(|| "???".into());
    match pattern.split_once(':') {
        Some(("obj", pattern)) => glob(pattern, frame.module_path.as_deref().unwrap_or("???")),
        Some(("fun", pattern)) => match (&frame.symbol, &frame.function) {
            (Some(symbol), _) => glob(pattern, symbol),
            (None, Some(function)) => function_matches(pattern, function),
            (None, None) => glob(pattern, "???"),
        },
        Some(("src", place)) => {
            let (pattern, line) = place.split_once(':').unwrap_or((place, "0"));
            let line = line.parse().ok().filter(|&line| line != 0);
            let path = known(&frame.file);
            // The pattern may have any number of leading folders, so try each suffix of the path.
            let mut names = path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([&*path]);
            names.any(|name| glob(pattern, name)) && (line.is_none() || line == frame.line)
        }
        _ => false,
    }
}

/// Matches a `fun:` pattern, which is written for mangled names, against a name that may be demangled.
fn function_matches(pattern: &str, function: &str) -> bool {
    if !function.contains("::") && !function.contains('(')
        || function.contains("born at ")
        || function == "(below main)"
    {
        return glob(pattern, function);
    }
    let operator = [
        ("operator new[](", "_Znam"),
        ("operator new(", "_Znwm"),
        ("operator delete[](", "_ZdaPv"),
        ("operator delete(", "_ZdlPv"),
    ];
    let mangled = operator.iter().find(|it| function.starts_with(it.0)).map(|it| it.1.to_owned());
    let mangled = mangled.unwrap_or_else(|| {
        let path = function.split('(').next().unwrap_or(function);
        let parts =
            path.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty());
        let parts: String = parts.map(|part| format!("{}{part}", part.len())).collect();
        if path.contains("::") { format!("_ZN{parts}E") } else { format!("_Z{parts}") }
    });
    // Also try the plain name: Valgrind does not mangle an inlined frame, whose generics may contain `::`.
    glob(pattern, &mangled)
        || function.contains('<') && glob(pattern, function)
        || demangle(pattern).is_some_and(|name| name == function)
}

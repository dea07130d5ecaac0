//! Reads a suppression file as Valgrind does.

use std::fmt;

use super::{Rule, kinds};
use crate::LeakKind;

/// Valgrind's own limits.
const LONGEST_LINE: usize = 50_000;
const MOST_FRAMES: usize = 500;

/// Why Valgrind would refuse a suppression file.
///
/// ```
/// # use grindmark_report::suppress;
/// assert_eq!(suppress::parse("no brace").unwrap_err().line, 1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyntaxError {
    /// The line number of the error, starting at 1.
    pub line: usize,
    /// What is wrong on that line.
    pub message: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for SyntaxError {}

/// Parses the rules in a suppression file. Use [`decode`](crate::decode) to get `text` from the file's bytes.
///
/// As in Memcheck, the kinds and frames of other tools' rules are not validated.
///
/// ```
/// # use grindmark_report::suppress;
/// let rules = suppress::parse("{\n known\n Memcheck:Addr4\n fun:main\n}").unwrap();
/// assert_eq!(rules[0].frames, ["fun:main"]);
/// ```
pub fn parse(text: &str) -> Result<Vec<Rule>, SyntaxError> {
    let lines = (1..).zip(text.lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut rules = Vec::new();
    while let Some((start, line)) = lines.next() {
        if line != "{" {
            return Err(error(
                start,
                format!("expected `{{` alone on a line, found {}", quote(line)),
            ));
        }
        let mut body = Vec::new();
        loop {
            match lines.next() {
                None => return Err(error(start, "this rule has no `}`")),
                Some((number, line)) if line.len() > LONGEST_LINE => {
                    return Err(error(
                        number,
                        format!("the line is longer than {LONGEST_LINE} bytes"),
                    ));
                }
                Some((end, "}")) => break rules.push(rule(&body, end)?),
                Some(line) => body.push(line),
            }
        }
    }
    Ok(rules)
}

fn error(line: usize, message: impl Into<String>) -> SyntaxError {
    SyntaxError { line, message: message.into() }
}

fn quote(line: &str) -> String {
    format!("{:?}", line.chars().take(60).collect::<String>())
}

fn is_frame(line: &str) -> bool {
    line == "..." || ["fun:", "obj:", "src:"].iter().any(|prefix| line.starts_with(prefix))
}

fn rule(body: &[(usize, &str)], end: usize) -> Result<Rule, SyntaxError> {
    let &[(line, name), (kind_line, heading), ref rest @ ..] = body else {
        return Err(error(end, "a rule needs a name, then TOOL:KIND, then frames"));
    };
    let Some((tools, kind)) = heading.split_once(':') else {
        return Err(error(kind_line, format!("expected TOOL:KIND, found {}", quote(heading))));
    };
    let (name, tools, kind) = (name.into(), tools.into(), kind.into());
    let mut rule = Rule { name, line, tools, kind, extra: None, frames: Vec::new() };
    let (extra, frames) = match rest {
        [extra, frames @ ..] if !is_frame(extra.1) => (Some(*extra), frames),
        _ => (None, rest),
    };
    rule.extra = extra.map(|(_, text)| text.into());
    rule.frames = frames.iter().map(|(_, text)| (*text).into()).collect();

    let known: &[&str] = match () {
        () if rule.is_for("CoreError") => &kinds::CORE,
        () if rule.is_for("Memcheck") => &kinds::MEMCHECK,
        () => return Ok(rule),
    };
    if !known.contains(&rule.kind.as_str()) {
        return Err(error(
            kind_line,
            format!("{} is no kind of error. There are: {}", quote(&rule.kind), known.join(", ")),
        ));
    }
    check_extra(&rule.kind, extra, kind_line)?;
    if let Some((line, text)) = frames.iter().find(|(_, text)| !is_frame(text)) {
        return Err(not_a_frame(*line, text));
    }
    if frames.len() > MOST_FRAMES {
        return Err(error(end, format!("the rule has more than {MOST_FRAMES} frames")));
    }
    if frames.iter().all(|(_, text)| *text == "...") {
        return Err(error(end, "the rule needs a frame other than `...`"));
    }
    Ok(rule)
}

fn not_a_frame(line: usize, text: &str) -> SyntaxError {
    error(line, format!("expected `fun:`, `obj:`, `src:`, `...` or `}}`, found {}", quote(text)))
}

fn check_extra(
    kind: &str,
    extra: Option<(usize, &str)>,
    kind_line: usize,
) -> Result<(), SyntaxError> {
    match (kind, extra) {
        ("Param", None) => Err(error(kind_line, "a Param rule needs a line such as `write(buf)` next")),
        ("Param", _) | (_, None) => Ok(()),
        ("Leak", Some((line, text))) => leak_kinds(text).map(drop).ok_or_else(|| {
            error(line, format!("expected a frame, or a line such as `match-leak-kinds: definite,possible`, found {}", quote(text)))
        }),
        ("FishyValue", Some((_, text))) if text.split_once('(').is_some_and(|it| it.1.contains(')')) => Ok(()),
        (_, Some((line, text))) => Err(not_a_frame(line, text)),
    }
}

pub(super) fn leak_kinds(line: &str) -> Option<Vec<LeakKind>> {
    LeakKind::parse_set(line.strip_prefix("match-leak-kinds:")?.trim_start())
}

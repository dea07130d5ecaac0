//! Generates suppression rules that keep matching after a rebuild or a change of toolchain.
//!
//! A rule names each of the program's own functions, and has `...` in place of the toolchain's frames. It
//! covers the whole stack, because the innermost frames may be wrappers that every allocation goes through.
//! Symbol hashes, library versions and folders are left out.

use super::{Rule, kinds};
use crate::{Finding, Frame};

/// Returns a rule for each finding that can be suppressed, with equal rules merged. `is_own` chooses the frames
/// that the rules name. It should accept frames of the program and its libraries, and not of the toolchain.
///
/// ```
/// # use grindmark_report::suppress;
#[doc = example_report!()]
/// let rules = suppress::generate(&report.findings, |frame| frame.file.is_some());
/// let file: String = rules.iter().map(ToString::to_string).collect();
/// ```
pub fn generate(findings: &[Finding], is_own: impl Fn(&Frame) -> bool) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for finding in findings {
        let Some(mut rule) = rule_for(finding, &is_own).filter(|rule| rule.matches(finding)) else {
            continue;
        };
        match rules.iter_mut().find(|it| {
            (&it.kind, &it.frames) == (&rule.kind, &rule.frames)
                && (it.kind == "Leak" || it.extra == rule.extra)
        }) {
            None => {
                let twins = rules
                    .iter()
                    .filter(|it| it.name.split(" #").next() == Some(&rule.name))
                    .count();
                if twins > 0 {
                    rule.name += &format!(" #{}", twins + 1);
                }
                rules.push(rule);
            }
            Some(twin) => {
                if let Some((leak, kinds)) = finding
                    .leak
                    .zip(twin.extra.as_mut())
                    .filter(|(leak, kinds)| !kinds.contains(leak.kind.word()))
                {
                    *kinds += &format!(",{}", leak.kind.word());
                }
            }
        }
    }
    rules
}

fn rule_for(finding: &Finding, is_own: &impl Fn(&Frame) -> bool) -> Option<Rule> {
    let (tool, kind, extra) = kinds::of(finding)?;
    let mut frames: Vec<String> = Vec::new();
    let mut place = None;
    for (depth, frame) in finding.stack.iter().enumerate() {
        let is_named = is_own(frame) && !frame.is_object_name();
        // Also name a top frame that is an allocator or an object's label: it is stable, and narrows the rule.
        let is_stable_top = depth == 0
            && frame.symbol.is_none()
            && frame.function.as_deref().is_some_and(|it| {
                frame.is_object_name() || ["malloc", "calloc", "realloc", "free"].contains(&it)
            });
        // Name each function only once, so that the rule matches at any depth of recursion.
        let is_new = |pattern: &String| !frames.contains(pattern);
        match pattern(frame).filter(|it| (is_named || is_stable_top) && is_new(it)) {
            Some(pattern) => frames.push(pattern),
            None if frames.last().is_some_and(|it| it == "...") => continue,
            None => {
                frames.push("...".into());
                continue;
            }
        }
        if is_named {
            place = place.or(frame
                .function
                .as_deref()
                .or(frame.module.as_deref())
                .map(|it| (it, frame.function.is_some())));
        }
    }
    frames.pop_if(|it| it == "...");
    let (place, is_function) = place?;
    let place = if is_function { without_generics(place) } else { library(place) };
    let what = if finding.leak.is_some() { "leak" } else { &finding.kind };
    let name = one_line(&format!("{what} in {place}"));
    Some(Rule { name, line: 0, tools: tool.into(), kind, extra, frames })
}

fn pattern(frame: &Frame) -> Option<String> {
    // `cargo grind` may have found the name of a function that Valgrind does not know, and can't match.
    let is_known = frame
        .symbol
        .as_ref()
        .or(frame.function.as_ref())
        .is_some_and(|it| it != "UnknownInlinedFun");
    let Some(function) = frame.function.as_deref().filter(|_| is_known) else {
        return Some(format!("obj:*/{}*", one_line(&library(frame.module.as_deref()?))));
    };
    let pattern = if frame.is_object_name() {
        format!("{} (*", function.rsplit_once(" (")?.0)
    } else if frame.symbol.is_none()
        && !without_generics(function).contains("::")
        && !function.contains('(')
    {
        // A C function or inlined frame is not mangled. Cut off unstable suffixes, such as generic types.
        function
            .find(['<', '#', '@', '.'])
            .map_or(function.into(), |at| format!("{}*", &function[..at]))
    } else {
        // Build a pattern for the mangled name. Both of Rust's mangling schemes, and C++'s, list the segments
        // of a path in order, each preceded by its length.
        let path = match function.strip_prefix('<').and_then(|it| it.rsplit_once(">::")) {
            Some((owner, method)) => format!("{}::{method}", owner.split(" as ").next()?),
            None => function.split('(').next()?.into(),
        };
        let path = without_generics(&path);
        let is_name = |it: &&str| {
            !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        let names: Vec<_> = path
            .split("::")
            .filter_map(|it| it.rsplit([' ', '&']).next())
            .filter(is_name)
            .collect();
        let (last, owners) = names.split_last()?;
        let length = if last.starts_with('_') { String::new() } else { last.len().to_string() };
        format!("*{}{length}{last}*", owners.iter().map(|it| format!("{it}*")).collect::<String>())
    };
    Some(format!("fun:{}", one_line(&pattern)))
}

fn without_generics(name: &str) -> String {
    let mut depth = 0usize;
    let name = name.replace("->", "");
    let plain = name.chars().filter(|&it| {
        depth = if it == '<' { depth + 1 } else { depth };
        let is_outside = depth == 0;
        depth = if it == '>' { depth.saturating_sub(1) } else { depth };
        is_outside
    });
    let plain: String = plain.collect();
    if name.starts_with('<') {
        name.trim_start_matches('<').split(['<', '>', ' ']).next().unwrap_or("").to_owned() + &plain
    } else {
        plain
    }
}

/// A module's name without its version or hash: `libcuda.so.570.1` is `libcuda`.
fn library(module: &str) -> String {
    let stem = module.split(".so").next().unwrap_or(module);
    let is_build = |it: &str| {
        it.starts_with(|it: char| it.is_ascii_digit())
            || it.len() >= 8 && it.bytes().all(|it| it.is_ascii_hexdigit())
    };
    stem.rsplit_once('-').filter(|(_, suffix)| is_build(suffix)).map_or(stem, |it| it.0).into()
}

fn one_line(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { '?' } else { it }).collect()
}

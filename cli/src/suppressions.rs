//! Finds and reads suppression sets: the shipped ones, and users' files.

use std::fs;
use std::path::{Path, PathBuf};

use grindmark::suppressions::{CUDA, CUDA_BROAD, PYTHON, RUST};
use grindmark_report::suppress::{self, Rule};

use crate::exit::{Error, Result};

pub struct Shipped {
    pub name: &'static str,
    pub purpose: &'static str,
    pub text: &'static str,
    /// Whether every run uses this set without being asked to.
    pub is_default: bool,
}

pub const SHIPPED: [Shipped; 4] = [
    Shipped {
        name: "rust",
        purpose: "the standard library, the test harness and glibc",
        text: RUST.text(),
        is_default: true,
    },
    Shipped {
        name: "python",
        purpose: "CPython 3.11's own unset values",
        text: PYTHON.text(),
        is_default: true,
    },
    // This is on by default, because any library that a program loads may use CUDA, and we can't predict that.
    Shipped {
        name: "cuda",
        purpose: "the leaks and ioctls of NVIDIA's libraries",
        text: CUDA.text(),
        is_default: true,
    },
    Shipped {
        name: "cuda-broad",
        purpose: "errors inside NVIDIA's libraries; can hide your bugs",
        text: CUDA_BROAD.text(),
        is_default: false,
    },
];

pub fn shipped(set: &Path) -> Option<&'static Shipped> {
    SHIPPED.iter().find(|it| set.as_os_str() == it.name)
}

pub fn text(set: &Path) -> Result<String> {
    if let Some(shipped) = shipped(set) {
        return Ok(shipped.text.into());
    }
    fs::read(set).map(|bytes| grindmark_report::decode(&bytes)).map_err(|error| {
        let names = SHIPPED.map(|it| it.name).join(", ");
        Error::usage(format!(
            "can't read the suppressions {}: {error}\nThe shipped sets are: {names}",
            set.display()
        ))
    })
}

pub fn rules(set: &Path) -> Result<Vec<Rule>> {
    suppress::parse(&text(set)?).map_err(|error| {
        Error::usage(format!("{}:{}: {}", set.display(), error.line, error.message))
    })
}

/// Adapts `rule` for Valgrind 3.`minor`. Returns `None` if that version lacks the rule's kind: it would refuse
/// the whole file, and it never reports such errors anyway.
pub fn for_version(rule: &Rule, minor: u32) -> Option<Rule> {
    let mut rule = rule.clone();
    if rule.kind == "UnsafeZeroSize" && minor < 26 {
        rule.kind = "BadSize".into();
    }
    let since = match rule.kind.as_str() {
        "ReallocZero" => 21,
        "BadAlign" | "BadSize" | "SizeMismatch" | "AlignMismatch" => 22,
        "FdBadClose" | "FdNotClosed" => 23,
        "FdBadUse" | "Dubious" => 25,
        _ => 0,
    };
    (minor >= since).then_some(rule)
}

/// Returns whether `rule` depends on frames below the top four. Valgrind merges errors whose top four frames
/// are equal, so one error that such a rule suppresses can hide later errors that the rule does not match.
pub fn can_absorb_others(rule: &Rule) -> bool {
    let named = rule.frames.iter().rposition(|it| it != "...").map_or(0, |last| last + 1);
    rule.kind != "Leak" && (named > 4 || rule.frames[..named].iter().any(|it| it == "..."))
}

pub fn all_rules(sets: &[PathBuf]) -> Result<Vec<Rule>> {
    Ok(sets.iter().map(|set| rules(set)).collect::<Result<Vec<_>>>()?.concat())
}

//! `cargo grind supp`.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use grindmark_report::{Finding, Frame, suppress};

use super::report::read_all;
use crate::args::Supp;
use crate::emit::to_stdout;
use crate::exit::{self, Doing, Error, Result};
use crate::findings::frames;
use crate::project::current_folder;
use crate::render::{self, printable};
use crate::suppressions::{self, SHIPPED};

pub fn run(command: Supp) -> Result<u8> {
    match command {
        Supp::List => list().map(|()| exit::CLEAN),
        Supp::Show { set } => to_stdout(suppressions::text(&set)?.as_bytes()).map(|()| exit::CLEAN),
        Supp::Check { sets, against } => check(sets, &against),
        Supp::Generate { files, output } => generate(files, output.as_deref()),
    }
}

fn list() -> Result<()> {
    let mut table = String::new();
    for set in &SHIPPED {
        let (rules, usage) = (
            suppressions::rules(set.name.as_ref())?.len(),
            if set.is_default { "default" } else { "opt-in" },
        );
        let _ = writeln!(table, "{:<11} {rules:>3} rules  {usage:<8} {}", set.name, set.purpose);
    }
    to_stdout(table.as_bytes())
}

fn check(mut sets: Vec<PathBuf>, against: &[PathBuf]) -> Result<u8> {
    if sets.is_empty() {
        sets = super::project_around_here()?.suppressions();
        sets.retain(|set| suppressions::shipped(set).is_none());
    }
    if sets.is_empty() {
        return Err(Error::usage("name a file to check: this project's settings have none"));
    }
    // A rule counts as used if the run lists it as suppressing something, or it matches a remaining finding.
    let run = read_all(against, &[]);
    let (mut text, mut status) =
        (String::new(), if run.complete { exit::CLEAN } else { exit::UNCHECKED });
    run.problems.iter().for_each(|it| {
        render::say_error(&format!("the run may have used more rules than it shows: {it}"))
    });
    let mut has_bad_file = false;
    for set in &sets {
        let Ok(rules) = suppressions::rules(set).inspect_err(|it| render::say_error(&it.message))
        else {
            has_bad_file = true;
            continue;
        };
        let mut count = 0;
        for rule in &rules {
            let is_used = run.suppressed.contains_key(&rule.name)
                || run.findings.iter().any(|it| rule.matches(it));
            let unused = (!against.is_empty() && !is_used).then_some("the run did not use it");
            for concern in rule.concerns().into_iter().chain(unused) {
                let _ = writeln!(text, "{}:{}: {}: {concern}", set.display(), rule.line, rule.name);
                (count, status) = (count + 1, exit::FINDINGS);
            }
        }
        let _ = writeln!(text, "{}: {} rules, {count} warnings", set.display(), rules.len());
    }
    to_stdout(printable(&text).as_bytes())?;
    Ok(if has_bad_file { exit::USAGE } else { status })
}

fn generate(mut files: Vec<PathBuf>, output: Option<&Path>) -> Result<u8> {
    if files.is_empty() {
        let last = super::project_around_here()?.last_report().filter(|path| path.exists());
        files.push(last.ok_or_else(|| {
            Error::usage("there is no last run: run `cargo grind test`, or name a report or a log")
        })?);
    }
    let existing = match output.map(fs::read) {
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
            return Err(error).doing("read the output file");
        }
        other => other.and_then(io::Result::ok).unwrap_or_default(),
    };
    if existing.contains(&0) {
        return Err(Error::usage(
            "the output file is UTF-16, which Valgrind can't read: save it as UTF-8 first",
        ));
    }
    let known =
        output.filter(|_| !existing.is_empty()).map_or(Ok(Vec::new()), suppressions::rules)?;
    let mut report = read_all(&files, &known);
    report.problems.iter().for_each(|problem| render::say_error(problem));

    frames::make_paths_relative(&mut report, &current_folder());
    let mut named = HashSet::new();
    report.findings.iter_mut().for_each(|it| named.extend(keep_frames_to_name(it)));
    let (findings, is_named) = (&report.findings, |frame: &Frame| named.contains(frame));
    for finding in findings {
        if suppress::generate(std::slice::from_ref(finding), is_named).is_empty() {
            render::say_note(&format!(
                "no rule can safely match this {}: {}",
                finding.kind, finding.message
            ));
        }
    }
    let mut rules = suppress::generate(findings, is_named);
    // Valgrind reports a rule's uses by name, so a new rule must not share a name with an existing one.
    for rule in &mut rules {
        while known.iter().any(|it| it.name == rule.name) {
            rule.name += " again";
        }
    }
    let text: String = rules.iter().map(ToString::to_string).collect();
    match output {
        None => to_stdout(text.as_bytes())?,
        Some(path) => {
            let gap = if existing.last().is_none_or(|it| *it == b'\n') || text.is_empty() {
                ""
            } else {
                "\n"
            };
            let append = |mut file: File| {
                let written = file.write_all([gap, &text].concat().as_bytes());
                // Undo a partial write, because half a rule would make Valgrind refuse the whole file.
                written.inspect_err(|_| _ = file.set_len(existing.len() as u64))
            };
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .and_then(append)
                .doing(format_args!("write {}", path.display()))?;
            let noun = if rules.len() == 1 { "rule" } else { "rules" };
            render::say_note(&format!("added {} {noun} to {}", rules.len(), path.display()));
        }
    }
    Ok(if report.complete || !rules.is_empty() { exit::CLEAN } else { exit::UNCHECKED })
}

/// Returns the frames that a rule for `finding` should name. First blanks the frames of dependencies that call
/// into the project, such as a thread pool or an executor, because those differ from run to run.
fn keep_frames_to_name(finding: &mut Finding) -> Vec<Frame> {
    let is_own = frames::own_frames(finding);
    let callers = finding.stack.iter_mut().skip_while(|it| !frames::is_in_project(it));
    callers.filter(|it| !frames::is_in_project(it)).for_each(|it| *it = Frame::default());
    finding.stack.iter().filter(|it| is_own(it)).cloned().collect()
}

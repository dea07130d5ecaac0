//! The human-readable report.

mod finding;
mod hints;
mod history;
mod progress;
mod sentence;
mod stack;

use std::io::{self, Write};
use std::path::Path;

use annotate_snippets::Level;
use anstyle::{AnsiColor, Style};
use grindmark_report::{Finding, Frame, Outcome, Report};

use crate::findings::causes::{self, Cause};
use crate::findings::frames::principal;
pub use progress::{Progress, print_output};
use sentence::counted;
pub use sentence::{description, sentence};

const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const WARN: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// How many causes are shown without `--full`.
const MOST_SHOWN: usize = 50;

pub fn say_error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", printable(message));
}

pub fn say_note(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BOLD}note{BOLD:#}: {}", printable(message));
}

/// Escapes the control characters, other than line ends and tabs, that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => escaped.push(character),
            '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_unicode()),
            _ if character.is_control() => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    // GitHub Actions treats a line that starts with `::` as a command, so escape the first colon.
    escaped.replace("\n::", "\n\\u{3a}:")
}

pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// Prints one finding to standard error, without the report's closing summary line.
pub fn say_finding(finding: &Finding, root: &Path, in_full: bool) {
    let text = finding::render(&Cause(vec![finding]), Level::ERROR, root, in_full);
    let _ = writeln!(anstream::stderr(), "\n{text}\n");
}

/// Formats up to `most` of the relevant frames in `stack`, one string for each.
pub fn frames(finding: &Finding, stack: &[Frame], most: usize) -> Vec<String> {
    stack::lines(finding, stack, most, false).iter().map(|it| one_line(it)).collect()
}

/// Returns a finding's sentence, with its function and line.
pub fn in_brief(finding: &Finding) -> String {
    let place =
        principal(finding, &finding.stack).map(|it| format!(", in {}", stack::describe(it)));
    sentence(finding) + &place.unwrap_or_default()
}

/// Renders a cause without colour codes.
pub fn plain(cause: &Cause<'_>, root: &Path) -> String {
    anstream::adapter::strip_str(&finding::render(cause, Level::ERROR, root, false)).to_string()
}

pub fn report(out: &mut dyn Write, report: &Report, root: &Path, in_full: bool) -> io::Result<()> {
    let most = if in_full { usize::MAX } else { MOST_SHOWN };
    let [warnings, errors] = [&report.warnings, &report.findings].map(|findings| match in_full {
        true => findings.iter().map(|it| Cause(vec![it])).collect(),
        false => causes::group(findings),
    });
    for (causes, level) in [(&warnings, Level::WARNING), (&errors, Level::ERROR)] {
        for cause in causes.iter().take(most) {
            writeln!(out, "\n{}", finding::render(cause, level.clone(), root, in_full))?;
        }
        if causes.len() > most {
            writeln!(
                out,
                "\n{BOLD}note{BOLD:#}: {} more are not shown: --full shows all",
                causes.len() - most
            )?;
        }
    }
    writeln!(out)?;
    for cause in causes::group(&report.gone).iter().take(most) {
        writeln!(
            out,
            "{BOLD}note{BOLD:#}: gone since the baseline: {}",
            one_line(&in_brief(cause.example()))
        )?;
    }
    for note in &report.notes {
        writeln!(out, "{BOLD}note{BOLD:#}: {}", printable(note))?;
    }
    for problem in &report.problems {
        writeln!(out, "{BAD}error{BAD:#}: {}", printable(problem))?;
    }
    writeln!(out, "{}", verdict(report, errors.len()))
}

fn verdict(report: &Report, causes: usize) -> String {
    let mut findings = counted(report.findings.len() as u64, "finding");
    if causes < report.findings.len() {
        findings += &format!(" with {}", counted(causes as u64, "cause"));
    }
    let mut verdict = match (report.findings.is_empty(), report.complete) {
        (true, true) if !report.known.is_empty() => format!("{GOOD}no new findings{GOOD:#}"),
        (true, true) => format!("{GOOD}no findings{GOOD:#}"),
        (true, false) => format!("{BAD}not everything was checked{BAD:#}"),
        (false, true) => format!("{BAD}{findings}{BAD:#}"),
        (false, false) => format!("{BAD}{findings}, and not everything was checked{BAD:#}"),
    };
    let outcomes = [
        (Outcome::Passed, "passed"),
        (Outcome::Failed, "failed"),
        (Outcome::TimedOut, "timed out"),
        (Outcome::Interrupted, "interrupted"),
        (Outcome::Ignored, "ignored"),
        (Outcome::Skipped, "skipped"),
        (Outcome::NotRun, "not run"),
    ];
    let count =
        |outcome: Outcome| report.tests.iter().filter(|test| test.outcome == outcome).count();
    let tests: Vec<_> = outcomes
        .iter()
        .filter(|it| count(it.0) > 0)
        .map(|it| format!("{} {}", count(it.0), it.1))
        .collect();
    if !tests.is_empty() {
        verdict += &format!("; tests: {}", tests.join(", "));
    }
    if !report.known.is_empty() || !report.gone.is_empty() {
        verdict += &format!("; baseline: {} known, {} gone", report.known.len(), report.gone.len());
    }
    if !report.warnings.is_empty() {
        verdict += &format!("; {}", counted(report.warnings.len() as u64, "warning"));
    }
    let suppressed = report.suppressed.values().fold(0, |total: u64, it| total.saturating_add(*it));
    if suppressed > 0 && report.records_read.is_some() {
        verdict += &format!("; {} suppressed", counted(suppressed, "record"));
    }
    format!("{BOLD}grind{BOLD:#}: {verdict}")
}

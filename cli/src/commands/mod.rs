//! One module for each subcommand, and the ending that they share.

mod exec;
mod jobs;
mod report;
mod run;
mod supp;
mod test;

use std::io;
use std::path::Path;

use clap::{ColorChoice, CommandFactory};
use grindmark_report::Report;

use crate::args::{Cli, Command, Output};
use crate::cargo::Built;
use crate::check::{Checked, Checker, Update};
use crate::exit::{self, Result};
use crate::findings::account::{Account, Evidence, Subject};
use crate::findings::{frames, held};
use crate::render::Progress;
use crate::{emit, interrupt, render};

const FEATURE_OFF: &str = "grindmark is built with its `valgrind` feature off, so Memcheck can't see \
    inside the allocators that use it. Turn it on: `--features grindmark/valgrind`.";

pub fn run(cli: Cli) -> Result<u8> {
    match cli.color {
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        ColorChoice::Auto => {}
    }
    let color =
        || (cli.color != ColorChoice::Auto).then(|| format!("--color={}", cli.color).into());
    match cli.command {
        Command::Test { check, jobs, partition, mut passed } => {
            let count = jobs.map(|it| format!("--jobs={}", it.count()).into());
            passed.options.extend(color().into_iter().chain(count));
            checking(&check.output, || {
                test::run(&check, jobs.unwrap_or_default(), partition, &passed)
            })
        }
        Command::Run { check, mut passed } => {
            passed.options.extend(color());
            checking(&check.output, || run::run(&check, &passed))
        }
        Command::Exec { check, program } => checking(&check.output, || exec::run(&check, program)),
        Command::Report { files, suppressions, output } => {
            report::run(&files, &suppressions, &output)
        }
        Command::Supp(command) => supp::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-grind", &mut script);
            emit::to_stdout(&script).map(|()| exit::CLEAN)
        }
    }
}

/// The end of a command that checks something.
struct Ended {
    checked: Checked,
    /// Paths in the report are relative to this.
    root: std::path::PathBuf,
    /// Where to keep the report for `supp generate`.
    keep_at: Option<std::path::PathBuf>,
}

/// Runs `command`, and writes the reports however it ends. `None` means it had nothing to check.
fn checking(output: &Output, command: impl FnOnce() -> Result<Option<Ended>>) -> Result<u8> {
    interrupt::catch();
    let mut ended = match command() {
        Ok(Some(ended)) => ended,
        Ok(None) => return Ok(exit::CLEAN),
        Err(error) if error.status == exit::USAGE => return Err(error),
        Err(error) => {
            // CI must not find an earlier run's report, and take it for this one's.
            let mut report = Report::default();
            report.add_problem(&error.message);
            emit::write_all(&output.emit, &report, Path::new(""));
            return Err(error);
        }
    };
    let Checked { report, account, printed } = &mut ended.checked;
    render::print_output(printed.take(), !emit::takes_stdout(&output.emit));
    if interrupt::has_come() {
        account.add(Subject::Whole("the run".into()), Evidence::Lacking(interrupt::REASON.into()));
    }
    let status = conclude(report, account, &ended.root, output, &mut anstream::stderr());
    ended.keep_at.into_iter().for_each(|path| emit::keep(report, &path));
    Ok(status)
}

/// Shows the report, writes it in each format, and returns the exit status.
fn conclude(
    report: &mut Report,
    account: &Account,
    root: &Path,
    output: &Output,
    to: &mut dyn io::Write,
) -> u8 {
    account.gaps().into_iter().for_each(|gap| report.add_problem(gap));
    frames::make_paths_relative(report, root);
    for finding in report.findings.iter_mut().filter(|it| it.held_across.is_none()) {
        finding.held_across = held::held_across(finding);
    }
    // With no one left to read it, the status and the files still count.
    let _ = render::report(to, report, root, output.full);
    report.complete &= emit::write_all(&output.emit, report, root);
    account.status(report)
}

/// The start of a run's account and report: what the build has shown.
fn take_account(built: &mut Built, checker: &Checker) -> Checked {
    let mut checked = Checked { account: std::mem::take(&mut built.account), ..Checked::default() };
    built.notes.iter().for_each(|note| checked.report.add_note(note));
    if built.has_grindmark_off && checker.is_memcheck() {
        checked
            .account
            .add(Subject::Whole("grindmark".into()), Evidence::Lacking(FEATURE_OFF.into()));
    }
    checked
}

fn watcher(progress: &Progress) -> impl Fn(Update) + Sync {
    |update| match update {
        Update::Ended(tests) => progress.advance(tests),
        Update::Rerun(tests, sentence) => progress.announce(tests, &sentence),
    }
}

fn show(progress: &Progress, suite: &str, checked: &mut Checked) {
    progress.show(suite, &checked.report, checked.printed.take());
}

/// Quotes `words` for a shell.
fn shell_line(words: impl IntoIterator<Item = String>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_=:/.,".contains(it))
    };
    let quote = |word: String| {
        if is_plain(&word) { word } else { shlex::try_quote(&word).unwrap_or_default().into() }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

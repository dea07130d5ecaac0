//! One module for each subcommand, plus the shared code that prints the report and picks the exit status.

mod debug;
mod exec;
mod gdb;
mod jobs;
mod report;
mod results;
mod run;
mod supp;
mod test;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::{env, io};

use clap::{ColorChoice, CommandFactory};
use grindmark_report::Report;

use crate::args::{Check, Checking, Cli, Command, Jobs, Output};
use crate::cargo::Built;
use crate::emit;
use crate::exit::{self, Result};
use crate::findings::account::{Account, Evidence, Subject};
use crate::process::{Workers, interrupt};
use crate::project::Project;
use crate::render::{self, Progress};
use crate::suite::{Checked, Update};
use crate::tool::Checker;
use results::Results;

const FEATURE_OFF: &str = "grindmark is built with its `valgrind` feature off, so the checker can't see \
    inside the allocators that use it. Turn it on: `--features grindmark/valgrind`.";

pub fn run(cli: Cli) -> Result<u8> {
    match cli.color {
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        ColorChoice::Auto => {}
    }
    match cli.command {
        Command::Checking(command) => check(command, cli.color),
        Command::Debug(mut command) => {
            debug::prepare(command.check_mut());
            check(command, cli.color)
        }
        Command::ForGdb { question } => gdb::answer(question),
        Command::Report { files, suppressions, baseline, output } => {
            report::run(&files, &suppressions, baseline.as_ref(), &output)
        }
        Command::Supp(command) => supp::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cargo-grind", &mut script);
            emit::to_stdout(&script).map(|()| exit::CLEAN)
        }
    }
}

fn check(command: Checking, color: ColorChoice) -> Result<u8> {
    let color = (color != ColorChoice::Auto).then(|| format!("--color={color}").into());
    match command {
        Checking::Test { check, jobs, partition, mut passed } => {
            let count = jobs.map(|it| format!("--jobs={}", it.count()).into());
            passed.options.extend(color.into_iter().chain(count));
            checking(&check, || test::run(&check, jobs.unwrap_or_default(), partition, &passed))
        }
        Checking::Run { check, mut passed } => {
            passed.options.extend(color);
            checking(&check, || run::run(&check, &passed))
        }
        Checking::Exec { check, program } => checking(&check, || exec::run(&check, program)),
    }
}

/// The result of `test`, `run` or `exec`, before the report is printed.
struct Ended {
    checked: Checked,
    results: Results,
    /// Where to keep the report for `supp generate`.
    keep_at: Option<std::path::PathBuf>,
}

/// Runs `command`, and writes the reports even if it fails. `Ok(None)` from `command` means nothing to check.
fn checking(check: &Check, command: impl FnOnce() -> Result<Option<Ended>>) -> Result<u8> {
    let output = &check.output;
    interrupt::catch();
    let mut ended = match command() {
        Ok(Some(ended)) => ended,
        Ok(None) => return Ok(exit::CLEAN),
        Err(error) if error.status == exit::USAGE => return Err(error),
        Err(error) => {
            // Overwrite the `--emit` files anyway, so that CI can't mistake an earlier run's report for ours.
            let mut report = Report::default();
            report.add_problem(&error.message);
            emit::write_all(&output.emit, &report, Path::new(""));
            return Err(error);
        }
    };
    let Checked { report, account, printed, worth_watching } = &mut ended.checked;
    if let Some(finding) = check.settings.debugger.as_ref().and_then(|it| it.finding()) {
        debug::close(report, finding, &ended.results.root, output.full);
        return Ok(conclude(report, &Account::default(), &ended.results, output, &mut io::sink()));
    }
    watching_note(worth_watching).into_iter().for_each(|note| report.add_note(note));
    render::print_output(printed.take(), !emit::takes_stdout(&output.emit));
    if interrupt::is_requested() {
        account.add(Subject::Whole("the run".into()), Evidence::Lacking(interrupt::REASON.into()));
    }
    let status = conclude(report, account, &ended.results, output, &mut anstream::stderr());
    ended.keep_at.into_iter().for_each(|path| emit::keep(report, &path));
    Ok(status)
}

/// Returns a note that shows how to repeat this command with `GRINDMARK_WATCH` set to `addresses`.
fn watching_note(addresses: &[u64]) -> Option<String> {
    let addresses: BTreeSet<_> = addresses.iter().take(16).map(|it| format!("{it:#x}")).collect();
    let words = env::args_os().skip(1).map(|it| it.to_string_lossy().into());
    (!addresses.is_empty()).then(|| {
        format!(
            "the allocator has reused this memory. If the pointer may be older than the object that is \
             named, this shows the earlier ones:\n      GRINDMARK_WATCH={} cargo grind {}",
            Vec::from_iter(addresses).join(","),
            shell_line(words.skip_while(|it| it == "grind"))
        )
    })
}

/// Shows the report, writes it in each format, and returns the exit status.
fn conclude(
    report: &mut Report,
    account: &Account,
    results: &Results,
    output: &Output,
    to: &mut dyn io::Write,
) -> u8 {
    account.missing_evidence().into_iter().for_each(|gap| report.add_problem(gap));
    let (root, gone) = (&results.root, results.baseline().gone(report));
    report.gone.extend(gone);
    // Ignore write errors, such as a closed pipe: the exit status and the `--emit` files still matter.
    let _ = render::report(to, report, root, output.full);
    report.complete &= emit::write_all(&output.emit, report, root);
    account.status(report)
}

fn project_around_here() -> Result<Project> {
    Project::around_here()
        .inspect(|project| project.notes.iter().for_each(|it| render::say_note(it)))
}

/// Starts the run's account and report with the evidence and notes from the build.
fn take_account(built: &mut Built, checker: &Checker) -> Checked {
    let mut checked = Checked { account: std::mem::take(&mut built.account), ..Checked::default() };
    built.notes.iter().for_each(|note| checked.report.add_note(note));
    if built.has_grindmark_off && checker.tool.supports_trackers() {
        checked
            .account
            .add(Subject::Whole("grindmark".into()), Evidence::Lacking(FEATURE_OFF.into()));
    }
    checked
}

/// Creates the progress display and worker pool. Under a debugger there is no bar, and only one worker.
fn progress_and_workers(
    check: &Check,
    jobs: Jobs,
    tests: usize,
    is_quiet: bool,
) -> (Progress, Workers) {
    let (has_stdout, is_debugging) =
        (!emit::takes_stdout(&check.output.emit), check.settings.debugger.is_some());
    let progress = Progress::new((!is_debugging).then_some(tests), has_stdout, is_quiet);
    (progress, Workers::new(if is_debugging { NonZeroUsize::MIN } else { jobs.count() }))
}

fn watcher(progress: &Progress) -> impl Fn(Update) + Sync {
    |update| match update {
        Update::Running(test) => progress.set_running(test),
        Update::Ended(tests) => progress.advance(tests),
        Update::Rerun(tests, sentence) => progress.announce(tests, &sentence),
    }
}

fn show(check: &Check, progress: &Progress, suite: &str, checked: &mut Checked) {
    if check.settings.debugger.as_ref().is_none_or(|it| it.finding().is_none()) {
        progress.show(suite, &checked.report, checked.printed.take());
    }
}

fn shell_line(words: impl IntoIterator<Item = String>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_=:/.,".contains(it))
    };
    let quote = |word: String| {
        if is_plain(&word) { word } else { shlex::try_quote(&word).unwrap_or_default().into() }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

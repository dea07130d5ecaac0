//! `cargo grind exec`.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Signal, getppid, kill_process};

use super::{Ended, shell_line, show, watcher};
use crate::args::{Check, Jobs};
use crate::exit::{Doing, Error, Result};
use crate::process::Invocation;
use crate::project::current_folder;
use crate::render;
use crate::settings::Arenas;
use crate::suite::harness::Harness;
use crate::suite::libtest::{self, Arguments};
use crate::suite::program::{self, AsTest};
use crate::suite::{Checked, Update};
use crate::tool::{Binary, Checker};

pub fn run(check: &Check, mut words: Vec<OsString>) -> Result<Option<Ended>> {
    if check.settings.arenas.is_some_and(|it| it != Arenas::Off) {
        return Err(Error::usage("--arenas changes the build, so it is for `test` and `run`"));
    }
    let given = PathBuf::from(words.remove(0));
    let found = which::which(&given).map_err(|_| {
        Error::unchecked(format!(
            "can't run {}: there is no such program, or it is not executable",
            given.display()
        ))
    })?;
    // Keep a path as the user typed it, so that the program sees it in `argv[0]`. Resolve only a bare name.
    let program = if given.components().count() > 1 { given.clone() } else { found };
    let invocation = Invocation {
        program,
        arguments: words,
        environment: env::vars_os().collect(),
        folder: current_folder(),
    };
    let (binary, arguments) =
        (Binary::inspect(&invocation.program), Arguments::parse(&invocation.arguments));
    let is_nextest = env::var_os("NEXTEST").is_some();
    if arguments.only_prints && (binary.is_libtest || is_nextest) {
        return Err(Command::new(&invocation.program).args(&invocation.arguments).exec())
            .doing("list the tests");
    }

    let project = super::project_around_here()?;
    let checker = Checker::new(project.settings(&invocation.folder, &check.settings), &project)?;
    // A merged doctest binary contains libtest, but does not accept libtest's arguments.
    let is_doctest = invocation.program.ends_with("rust_out");
    let mut checked = if is_nextest {
        let name =
            arguments.filters.first().map_or(given.to_string_lossy(), |it| it.to_string_lossy());
        let announce = |update| {
            if let Update::Rerun(_, sentence) = update {
                render::say_note(&sentence);
            }
        };
        program::test(&checker, &invocation, AsTest { name: &name, ..AsTest::default() }, &announce)
    } else if binary.is_libtest
        && !is_doctest
        && let Some(names) = &libtest::list(&invocation, &arguments)?
    {
        let (progress, workers) =
            super::progress_and_workers(check, Jobs::default(), names.len(), false);
        let (checker, invocation, workers) = (&checker, &invocation, &workers);
        let watch = &watcher(&progress);
        let suite = Harness {
            checker,
            invocation,
            binary,
            names,
            runs_all_selected_tests: true,
            workers,
            watch,
        };
        let mut checked = workers.map(&[suite], Harness::check).remove(0);
        show(check, &progress, &given.to_string_lossy(), &mut checked);
        // As Cargo's runner we see only one of the binaries, so don't require the filter to match in this one.
        if let Some(selection) =
            arguments.selection().filter(|_| env::var_os("CARGO_MANIFEST_DIR").is_none())
        {
            checked.account.require_a_match_for(selection);
        }
        checked
    } else {
        program::run(&checker, &invocation)
    };

    if binary.has_unchecked_arenas && check.settings.arenas.is_none() {
        checked.report.add_note(
            "the program has bumpalo in it. Only `cargo grind test` and `cargo grind run` check inside its arenas.",
        );
    }
    for finding in &mut checked.report.findings {
        let start = ["cargo", "grind", "exec"]
            .map(String::from)
            .into_iter()
            .chain(check.settings.to_words());
        let program = ["--".into(), given.to_string_lossy().into(), "--exact".into()];
        finding.repeat =
            finding.test.clone().map(|test| shell_line(start.chain(program).chain([test])));
    }
    if is_doctest && !binary.is_merged_doctests {
        fail_rustdoc_if_it_may_pass(&mut checked, &project.root, check.output.full);
    }
    Ok(Some(Ended { checked, root: project.root, keep_at: None }))
}

/// Kills rustdoc if a doctest both failed and was not clean, after printing the report to rustdoc's stderr. No
/// exit status could report that case: rustdoc treats any failure of a `should_panic` doctest as a pass, and
/// does not tell its runner which doctests those are.
fn fail_rustdoc_if_it_may_pass(checked: &mut Checked, root: &Path, in_full: bool) {
    let Checked { report, account, .. } = checked;
    let is_clean =
        report.findings.is_empty() && report.complete && account.missing_evidence().is_empty();
    let Some(parent) = getppid().filter(|_| account.failure().is_some() && !is_clean) else {
        return;
    };
    let folder = PathBuf::from(format!("/proc/{}", parent.as_raw_pid()));
    if !fs::read_link(folder.join("exe")).is_ok_and(|it| it.ends_with("rustdoc")) {
        return;
    }
    report.add_note(
        "rustdoc was stopped, as it would take this for a doctest that should panic. `cargo grind test \
         --doc` checks all doctests.",
    );
    if let Ok(mut stderr) = File::options().append(true).open(folder.join("fd/2")) {
        let mut report = report.clone();
        account.missing_evidence().into_iter().for_each(|gap| report.add_problem(gap));
        super::complete_findings(&mut report, root);
        let _ =
            render::report(&mut anstream::AutoStream::auto(&mut stderr), &report, root, in_full);
    }
    let _ = kill_process(parent, Signal::TERM);
}

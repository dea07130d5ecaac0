//! `cargo grind exec`.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Signal, getppid, kill_process};

use super::{Ended, Results, shell_line, show, watcher};
use crate::args::{Check, Jobs};
use crate::exit::{Doing, Error, Result};
use crate::process::Invocation;
use crate::project::current_folder;
use crate::render;
use crate::settings::Arenas;
use crate::suite::harness::Harness;
use crate::suite::libtest::{self, Arguments};
use crate::suite::other_harness::{Listing, OtherHarness, only};
use crate::suite::program::{self, AsTest};
use crate::suite::{Checked, Update};
use crate::tool::{Binary, Checker, Framework};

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
    let results = Results::new(&project.root, &checker.settings.baseline)?;
    // A merged doctest binary contains libtest, but does not accept libtest's arguments.
    let is_doctest = invocation.program.ends_with("rust_out");
    let is_cargos_runner = env::var_os("CARGO_MANIFEST_DIR").is_some();
    let names = match binary.is_libtest && !is_doctest && !is_nextest {
        true => libtest::list(&invocation, &arguments)?,
        false => None,
    };
    // Any program may happen to take `--list`. Only one that Cargo built as a test is asked for its tests.
    let is_test = invocation.program.parent().is_some_and(|it| it.ends_with("deps"));
    let framework = binary.other_harness.filter(|&it| it != Framework::LikeLibtest || is_test);
    let listing = framework
        .filter(|_| names.is_none() && !is_nextest)
        .and_then(|it| Listing::new(it, &invocation));

    let mut checked = if is_nextest {
        let name =
            arguments.filters.first().map_or(given.to_string_lossy(), |it| it.to_string_lossy());
        let mut checked = for_nextest(&checker, &invocation, &name);
        results.finish_part(&mut checked.report);
        checked
    } else if let Some(all) = names.as_ref().or(listing.as_ref().map(|it| &it.names)) {
        let names = &Vec::from_iter(all.iter().filter(|it| !checker.settings.skips(it)).cloned());
        let (progress, workers) =
            super::progress_and_workers(check, Jobs::default(), names.len(), false);
        let (checker, invocation, workers) = (&checker, &invocation, &workers);
        let (watch, runs_all_selected_tests) = (&watcher(&progress), names.len() == all.len());
        let mut checked = match &listing {
            Some(listing) => OtherHarness { checker, invocation, listing, names, watch }.check(),
            None => {
                let suite = Harness {
                    checker,
                    invocation,
                    binary,
                    names,
                    runs_all_selected_tests,
                    workers,
                    watch,
                };
                workers.map(&[suite], Harness::check).remove(0)
            }
        };
        checked.append(Checked::skipped(all, &checker.settings));
        results.finish_part(&mut checked.report);
        show(check, &progress, &given.to_string_lossy(), &mut checked);
        // As Cargo's runner we see only one of the binaries, so don't require the filter to match in this one.
        let selection =
            listing.as_ref().map_or(arguments.selection(), |it| it.selection(invocation));
        selection
            .into_iter()
            .filter(|_| !is_cargos_runner || !is_test)
            .for_each(|it| checked.account.require_a_match_for(it));
        checked
    } else {
        let mut checked = program::run(&checker, &invocation);
        results.finish_part(&mut checked.report);
        checked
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
        let program = ["--".into(), given.to_string_lossy().into()];
        let framework = listing.as_ref().map_or(Framework::LikeLibtest, |it| it.framework);
        finding.repeat = finding
            .test
            .as_ref()
            .map(|test| shell_line(start.chain(program).chain(only(framework, test))));
    }
    if is_doctest && !binary.is_merged_doctests {
        fail_rustdoc_if_it_may_pass(&mut checked, &project.root, check.output.full);
    }
    Ok(Some(Ended { checked, results, keep_at: None }))
}

/// nextest starts one process for each test, and shows that test's result itself.
fn for_nextest(checker: &Checker, invocation: &Invocation, name: &str) -> Checked {
    if checker.settings.skips(name) {
        return Checked::skipped(&[name.into()], &checker.settings);
    }
    let announce = |update| {
        if let Update::Rerun(_, sentence) = update {
            render::say_note(&sentence);
        }
    };
    program::test(checker, invocation, AsTest { name, ..AsTest::default() }, &announce)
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
        let _ =
            render::report(&mut anstream::AutoStream::auto(&mut stderr), &report, root, in_full);
    }
    let _ = kill_process(parent, Signal::TERM);
}

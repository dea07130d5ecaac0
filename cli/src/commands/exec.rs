//! `cargo grind exec`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Ended, shell_line, show, watcher};
use crate::args::{Check, Jobs};
use crate::check::harness::Harness;
use crate::check::libtest::{self, Arguments};
use crate::check::program::{self, AsTest};
use crate::check::{Binary, Checker, Invocation, Update};
use crate::exit::{Doing, Error, Result};
use crate::project::{Project, current_folder};
use crate::render;

pub fn run(check: &Check, mut words: Vec<OsString>) -> Result<Option<Ended>> {
    if check.settings.arenas.is_some() {
        return Err(Error::usage("--arenas changes the build, so it is for `test` and `run`"));
    }
    let given = PathBuf::from(words.remove(0));
    let found = which::which(&given).map_err(|_| {
        Error::unchecked(format!(
            "can't run {}: there is no such program, or it is not executable",
            given.display()
        ))
    })?;
    // The program sees a path as it was given.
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

    let project = Project::around_here()?;
    let checker = Checker::new(project.settings(&invocation.folder, &check.settings), &project)?;
    // A merged doctest binary has the harness in it, but does not take its arguments.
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
            is_whole_selection: true,
            workers,
            watch,
        };
        let mut checked = workers.map(&[suite], Harness::check).remove(0);
        show(check, &progress, &given.to_string_lossy(), &mut checked);
        // As Cargo's runner it sees one binary of many, and the filter may match in another.
        if let Some(selection) =
            arguments.selection().filter(|_| env::var_os("CARGO_MANIFEST_DIR").is_none())
        {
            checked.account.require_a_match_for(selection);
        }
        checked
    } else {
        program::run(&checker, &invocation)
    };

    for finding in &mut checked.report.findings {
        let start = ["cargo", "grind", "exec"]
            .map(String::from)
            .into_iter()
            .chain(check.settings.to_words());
        let program = ["--".into(), given.to_string_lossy().into(), "--exact".into()];
        finding.repeat =
            finding.test.clone().map(|test| shell_line(start.chain(program).chain([test])));
    }
    Ok(Some(Ended { checked, root: project.root, keep_at: None }))
}

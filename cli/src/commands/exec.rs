//! `cargo grind exec`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Ended, shell_line};
use crate::args::Check;
use crate::check::libtest::{self, Arguments};
use crate::check::{Binary, Checker, Invocation, program, suite};
use crate::exit::{Doing, Error, Result};
use crate::project::{Project, current_folder};
use crate::render::Progress;

pub fn run(check: &Check, mut words: Vec<OsString>) -> Result<Option<Ended>> {
    let given = PathBuf::from(words.remove(0));
    let program = locate(&given).ok_or_else(|| {
        Error::unchecked(format!("can't run {}: there is no such program", given.display()))
    })?;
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
            arguments.selection.iter().find(|it| *it != "--exact").map(|it| it.to_string_lossy());
        program::test(&checker, &invocation, &name.unwrap_or(given.to_string_lossy()), false)
    } else if binary.is_libtest && !is_doctest {
        let tests = libtest::list(&invocation)?;
        let progress = Progress::new(tests.len(), &check.output.emit, false);
        let checked =
            suite::run(&checker, &invocation, binary, &tests, &|more| progress.advance(more));
        progress.show(&given.to_string_lossy(), &checked);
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

fn locate(program: &std::path::Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

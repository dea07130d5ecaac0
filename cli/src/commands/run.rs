//! `cargo grind run`.

use super::{Ended, FEATURE_OFF};
use crate::args::{Check, Passed};
use crate::cargo::{self, options::Options};
use crate::check::{Checker, program, scratch_folder};
use crate::exit::{Error, Result};
use crate::project::{Project, current_folder};

pub fn run(check: &Check, passed: Passed) -> Result<Option<Ended>> {
    let options = Options(passed.cargo);
    let project = Project::load(options.values("--manifest-path").last())?;
    // A missing Valgrind or a bad setting is said before the build, not after it.
    Checker::new(project.settings(&current_folder(), &check.settings), &project)?;

    let spool = scratch_folder()?;
    let mut built = cargo::build("run", &project, &options, &[], spool.path(), None)?;
    built.require_success()?;
    let run = built.runs.first_mut().ok_or_else(|| Error::unchecked(cargo::OTHER_RUNNER))?;
    run.invocation.arguments.extend(passed.program);
    let checker = Checker::new(project.settings(&run.package_folder(), &check.settings), &project)?;
    let mut checked = program::run(&checker, &run.invocation);
    if built.has_grindmark_off && checker.is_memcheck() {
        checked.report.add_problem(FEATURE_OFF);
    }
    Ok(Some(Ended { checked, keep_at: project.last_report(), root: project.root }))
}

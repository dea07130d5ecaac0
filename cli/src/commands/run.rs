//! `cargo grind run`.

use super::{Ended, Results};
use crate::args::Check;
use crate::cargo::options::Options;
use crate::cargo::{self, Build};
use crate::exit::Result;
use crate::passed::Passed;
use crate::project::{Project, current_folder};
use crate::render;
use crate::suite::program;
use crate::tool::Checker;

pub fn run(check: &Check, passed: &Passed) -> Result<Option<Ended>> {
    let options = Options(passed.options.clone());
    let mut project = Project::load(options.manifest_path())?;
    // Create the checker now, so that a missing Valgrind or a bad setting is reported before the build.
    let here = Checker::new(project.settings(&current_folder(), &check.settings), &project)?;
    // Add the arguments after `--` later, because Cargo would echo them with control characters unescaped.
    let (rest, after) =
        passed.rest.split_at(passed.rest.iter().take_while(|it| *it != "--").count());
    let arenas = cargo::choose_arenas("run", &project, &options, &check.settings);
    let build = Build {
        subcommand: "run",
        project: &project,
        options: &options,
        rest,
        arenas,
        tool: &*here.tool,
    };
    let mut built = build.run(&render::say_note)?;
    let mut total = super::take_account(&mut built, &here);
    project.build_folders.append(&mut built.folders);

    let settings_of = |run: &cargo::Run| {
        project.settings(&cargo::package_folder(&run.invocation), &check.settings)
    };
    let baselines = Vec::from_iter(built.runs.iter().filter_map(|it| settings_of(it).baseline));
    let results = Results::new(&project.root, &baselines)?;
    for run in &mut built.runs {
        let arguments = &mut run.invocation.arguments;
        arguments.extend_from_slice(&after[after.len().min(arguments.is_empty().into())..]);
        let checker = Checker::new(settings_of(run), &project)?;
        let mut checked = program::run(&checker, &run.invocation);
        results.finish_part(&mut checked.report);
        total.printed.append(&mut checked.printed);
        total.append(checked);
    }
    Ok(Some(Ended { checked: total, keep_at: project.last_report(), results }))
}

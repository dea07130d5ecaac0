//! `cargo grind test`.

use std::collections::HashMap;
use std::path::PathBuf;

use grindmark_report::Outcome;

use super::jobs::{Job, Kind, Target};
use super::{Ended, Results, show, watcher};
use crate::args::{Check, Jobs};
use crate::cargo::options::Options;
use crate::cargo::rustdoc::{self, Doctest, Doctests};
use crate::cargo::{self, Build, Built};
use crate::exit::{self, Doing, Error, Result};
use crate::findings::account::Subject;
use crate::passed::Passed;
use crate::process::Workers;
use crate::project::{Project, current_folder};
use crate::render;
use crate::suite::harness::Harness;
use crate::suite::libtest::{self, Arguments};
use crate::suite::other_harness::OtherHarness;
use crate::suite::program::{self, AsTest};
use crate::suite::{Checked, Partition, Watcher};
use crate::tool::Checker;

pub fn run(
    check: &Check,
    jobs: Jobs,
    partition: Option<Partition>,
    passed: &Passed,
) -> Result<Option<Ended>> {
    let (options, arguments) =
        (Options(passed.options.clone()), Arguments::parse(&passed.for_harness()));
    if arguments.only_prints || options.has("--no-run") {
        let status = cargo::command().arg("test").args(&options.0).args(&passed.rest).status();
        return match exit::of_process(status.doing("run cargo")?) {
            exit::CLEAN => Ok(None),
            status => Err(Error { message: "`cargo test` failed".into(), status }),
        };
    }
    let mut project = Project::load(options.manifest_path())?;
    // Create the checker now, so that a missing Valgrind or a bad setting is reported before the build.
    let here = Checker::new(project.settings(&current_folder(), &check.settings), &project)?;
    let (rest, arenas) =
        (&passed.rest, cargo::choose_arenas("test", &project, &options, &check.settings));
    let build = Build {
        subcommand: "test",
        project: &project,
        options: &options,
        rest,
        arenas,
        tool: &*here.tool,
    };
    let mut built = build.run(&render::say_note)?;
    let mut total = super::take_account(&mut built, &here);
    project.build_folders.append(&mut built.folders);

    let runs = std::mem::take(&mut built.runs).into_iter();
    let mut queue = runs.map(|run| Job::new(run, &project)).collect::<Result<Vec<_>>>()?;
    let mut compiled = Workers::new(jobs.count())
        .map(&built.rustdocs, rustdoc::compile)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    if let Some(selection) = unmatched_selection(&arguments, &queue, &compiled, partition) {
        total.account.require_a_match_for(selection);
    }
    let is_harnessed = |job: &Job| job.kind.lists_its_tests() && !job.tests.is_empty();
    let has_only_others = queue.iter().any(|it| matches!(it.kind, Kind::NoHarness))
        && !queue.iter().any(is_harnessed)
        && compiled.iter().all(|it| it.each.is_empty());
    if !arguments.filters.is_empty() && has_only_others {
        total.report.add_note(
            "the filter was only passed to tests with no harness: no other test matches it",
        );
    }
    let mut doctests = apply_partition(partition, &mut queue, &built, &mut compiled);
    let checkers = checkers_for(&queue, check, &project)?;
    let results =
        Results::new(&project.root, checkers.values().flat_map(|it| &it.settings.baseline))?;
    results.baseline().runs_all_tests = arguments.selection().is_none() && partition.is_none();
    for job in &mut queue {
        let skipped = job.skip_tests(&checkers[&job.target.package_folder].settings);
        total.append(skipped);
    }
    queue.retain(|job| !job.tests.is_empty());

    let is_quiet = options.has("-q") || options.has("--quiet");
    let count = queue.iter().map(|job| job.tests.len()).sum();
    let (progress, workers) = super::progress_and_workers(check, jobs, count, is_quiet);
    let repeat_with = [check.settings.to_words(), options.build_options()].concat();
    // Start the jobs with the most tests first, so that a long job is not left running alone at the end.
    let mut order: Vec<usize> = (0..queue.len()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(queue[at].tests.len()));
    let mut parts = workers.map(&order, |&at| {
        let job = &queue[at];
        let checker = &checkers[&job.target.package_folder];
        let mut checked =
            run_job(job, checker, arguments.shows_output, &workers, &watcher(&progress));
        job.label(&mut checked.report, &repeat_with, &arguments.options);
        results.finish_part(&mut checked.report);
        if !matches!(job.kind, Kind::Doctest { .. }) {
            show(check, &progress, &job.target.suite, &mut checked);
        }
        (at, checked)
    });

    parts.sort_by_key(|(at, _)| *at);
    for (at, mut checked) in parts {
        let into =
            if matches!(queue[at].kind, Kind::Doctest { .. }) { &mut doctests } else { &mut total };
        into.printed.append(&mut checked.printed);
        into.append(checked);
    }
    show(check, &progress, "doctests", &mut doctests);
    total.append(doctests);
    if total
        .report
        .tests
        .iter()
        .all(|test| matches!(test.outcome, Outcome::Ignored | Outcome::Skipped))
    {
        total.report.add_note("no test was run");
    }
    Ok(Some(Ended { checked: total, keep_at: project.last_report(), results }))
}

/// Returns the user's test filters if they must match a test that runs, or `None` if no match is acceptable.
fn unmatched_selection(
    given: &Arguments,
    queue: &[Job],
    compiled: &[Doctests],
    partition: Option<Partition>,
) -> Option<String> {
    let has_matches = queue.iter().any(|it| !it.tests.is_empty())
        || compiled.iter().any(|it| !it.each.is_empty());
    let has_tests = || {
        let mut all = queue
            .iter()
            .filter(|job| matches!(job.kind, Kind::Harness { .. }))
            .map(|job| libtest::list(&job.invocation, &Arguments::default()));
        has_matches || all.any(|it| it.is_ok_and(|it| it.is_some_and(|it| !it.is_empty())))
    };
    // No match is fine if this `--partition` share is just empty, or `--skip` is used where there are no tests.
    given.selection().filter(|_| {
        !(partition.is_some() && has_matches) && (!given.filters.is_empty() || has_tests())
    })
}

/// Applies `--partition` to `queue`, drops the jobs that have no tests left, and adds the doctests that need
/// running. Returns the results of the doctests that don't need running.
fn apply_partition(
    partition: Option<Partition>,
    queue: &mut Vec<Job>,
    built: &Built,
    compiled: &mut [Doctests],
) -> Checked {
    let (mut positions, mut settled) = (0.., Checked::default());
    let mut is_ours =
        |name: &str| partition.is_none_or(|it| it.includes(name, positions.next().unwrap_or(0)));
    queue.iter_mut().for_each(|job| job.keep_tests(&mut is_ours));
    queue.retain(|job| !job.tests.is_empty());
    for (rustdoc, doctests) in built.rustdocs.iter().zip(compiled) {
        let target = Target::of_doctests(rustdoc);
        settled.account.add(Subject::Whole(target.suite.clone()), doctests.evidence.clone());
        for doctest in doctests.each.drain(..).filter(|it| is_ours(it.name())) {
            match doctest {
                Doctest::ToRun { name, invocation, should_fail } => {
                    queue.push(Job {
                        invocation,
                        kind: Kind::Doctest { should_fail },
                        target: target.clone(),
                        tests: vec![name],
                    });
                }
                Doctest::Settled(mut test, evidence) => {
                    settled.account.add(Subject::Test(test.name.clone()), evidence);
                    test.suite = Some(target.suite.clone());
                    settled.report.tests.push(test);
                }
            }
        }
    }
    settled
}

/// Creates a checker for each package's folder, because each package may have its own settings.
fn checkers_for(
    queue: &[Job],
    check: &Check,
    project: &Project,
) -> Result<HashMap<PathBuf, Checker>> {
    let mut checkers = HashMap::new();
    for folder in queue.iter().map(|job| &job.target.package_folder) {
        if !checkers.contains_key(folder) {
            checkers.insert(
                folder.clone(),
                Checker::new(project.settings(folder, &check.settings), project)?,
            );
        }
    }
    Ok(checkers)
}

fn run_job(
    job: &Job,
    checker: &Checker,
    shows_output: bool,
    workers: &Workers,
    watch: Watcher<'_>,
) -> Checked {
    let (invocation, names) = (&job.invocation, &job.tests);
    let test = AsTest { name: &names[0], captures: true, shows_output, ..AsTest::default() };
    match job.kind {
        Kind::OtherHarness(ref listing) => {
            OtherHarness { checker, invocation, listing, names, watch }.check()
        }
        Kind::Harness { binary, runs_all_selected_tests } => {
            Harness { checker, invocation, binary, names, runs_all_selected_tests, workers, watch }
                .check()
        }
        Kind::NoHarness => program::test(checker, invocation, test, watch),
        Kind::Doctest { should_fail } => program::test(
            checker,
            invocation,
            AsTest { should_fail, is_doctest: true, ..test },
            watch,
        ),
    }
}

//! `cargo grind test`.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use grindmark_report::{Outcome, Test};

use super::{Ended, FEATURE_OFF, shell_line};
use crate::args::{Check, Passed};
use crate::cargo::{self, Built, Run, options::Options};
use crate::check::libtest::{self, Arguments};
use crate::check::{
    Binary, Checked, Checker, Invocation, Partition, program, scratch_folder, suite,
};
use crate::exit::{self, Doing, Error, Result};
use crate::interrupt;
use crate::project::{Project, current_folder};
use crate::render::Progress;

/// One executable to check.
struct Job {
    invocation: Invocation,
    binary: Binary,
    package_folder: PathBuf,
    suite: String,
    /// Cargo's arguments that select it.
    selector: Vec<String>,
    /// A harness's tests, or the one name of anything else.
    tests: Vec<String>,
    is_doctest: bool,
}

pub fn run(
    check: &Check,
    jobs: Option<NonZeroUsize>,
    partition: Option<Partition>,
    passed: Passed,
) -> Result<Option<Ended>> {
    let (options, arguments) = (Options(passed.cargo), Arguments::parse(&passed.program));
    if arguments.only_prints || options.has("--no-run") {
        let status =
            cargo::command().arg("test").args(&options.0).arg("--").args(&passed.program).status();
        return match exit::of_process(status.doing("run cargo")?) {
            exit::CLEAN => Ok(None),
            status => Err(Error { message: "`cargo test` failed".into(), status }),
        };
    }
    let project = Project::load(options.values("--manifest-path").last())?;
    // A missing Valgrind or a bad setting is said before the build, not after it.
    let here = Checker::new(project.settings(&current_folder(), &check.settings), &project)?;

    let (spool, sent) = (scratch_folder()?, arguments.in_turn());
    let mut built = cargo::build(
        "test",
        &project,
        &options,
        &sent,
        spool.path(),
        here.settings.time_limit(true),
    )?;
    built.require_success()?;
    let mut total = Checked::default();
    if built.runs.is_empty() && built.executables > 0 {
        total.report.add_problem(cargo::OTHER_RUNNER);
    }
    if built.has_grindmark_off && here.is_memcheck() {
        total.report.add_problem(FEATURE_OFF);
    }

    let mut queue = Vec::new();
    for mut run in std::mem::take(&mut built.runs) {
        if run.doctest.is_none() {
            let given = &mut run.invocation.arguments;
            given.splice(given.len().saturating_sub(sent.len()).., passed.program.iter().cloned());
        }
        queue.push(job(run, &project)?);
    }
    take_share(partition, &mut queue, &mut built.doctests);
    let mut checkers = HashMap::from([(current_folder(), here)]);
    for job in &queue {
        if !checkers.contains_key(&job.package_folder) {
            let checker =
                Checker::new(project.settings(&job.package_folder, &check.settings), &project)?;
            checkers.insert(job.package_folder.clone(), checker);
        }
    }

    let is_quiet = options.has("-q") || options.has("--quiet");
    let progress =
        Progress::new(queue.iter().map(|job| job.tests.len()).sum(), &check.output.emit, is_quiet);
    let repeat_with = [check.settings.to_words(), options.of_the_build()].concat();
    let results = in_parallel(&queue, jobs, |job| {
        let mut checked =
            run_job(job, &checkers[&job.package_folder], arguments.shows_output, &progress);
        label(&mut checked, job, &repeat_with, &arguments);
        if !job.is_doctest {
            progress.show(&job.suite, &checked);
        }
        checked
    });

    let mut doctests = Checked::default();
    for (job, checked) in queue.iter().zip(results) {
        let into = if job.is_doctest { &mut doctests } else { &mut total };
        into.report.append(checked.report);
        into.status = if into.status == exit::CLEAN { checked.status } else { into.status };
    }
    adopt_rustdocs_results(&mut doctests, built);
    progress.show("doctests", &doctests);
    total.report.append(doctests.report);
    total.status = if total.status == exit::CLEAN { doctests.status } else { total.status };
    if total.report.tests.iter().all(|test| test.outcome == Outcome::Ignored) {
        total.report.add_note("no test was run");
    }
    Ok(Some(Ended { checked: total, keep_at: project.last_report(), root: project.root }))
}

fn job(run: Run, project: &Project) -> Result<Job> {
    let (binary, package_folder) = (Binary::inspect(&run.invocation.program), run.package_folder());
    let package = match run.artifact.as_ref().and_then(|it| project.package(&it.package_id)) {
        Some(package) => package.name.to_string(),
        None => {
            run.invocation.variable("CARGO_PKG_NAME").unwrap_or_default().to_string_lossy().into()
        }
    };
    let target = run.artifact.as_ref().map(|artifact| &artifact.target);
    let selector = target.map_or(vec!["--doc".into()], |target| {
        let kinds = [
            ("--bin", target.is_bin()),
            ("--test", target.is_test()),
            ("--example", target.is_example()),
            ("--bench", target.is_bench()),
        ];
        kinds
            .iter()
            .find(|it| it.1)
            .map_or(vec!["--lib".into()], |it| vec![it.0.into(), target.name.clone()])
    });
    let tests = match &run.doctest {
        Some(name) => vec![name.clone()],
        None if binary.is_libtest => libtest::list(&run.invocation)?,
        None => vec![target.map_or(package.clone(), |target| target.name.clone())],
    };
    Ok(Job {
        suite: format!("{package} {}", selector.join(" ").trim_start_matches('-')),
        selector: ["-p".into(), package].into_iter().chain(selector).collect(),
        is_doctest: run.doctest.is_some(),
        invocation: run.invocation,
        binary,
        package_folder,
        tests,
    })
}

/// Keeps this machine's share of the tests, and the jobs that have any.
fn take_share(partition: Option<Partition>, queue: &mut Vec<Job>, doctests: &mut Vec<Test>) {
    let mut positions = 0..;
    let mut is_ours =
        |name: &str| partition.is_none_or(|it| it.includes(name, positions.next().unwrap_or(0)));
    queue
        .iter_mut()
        .filter(|job| !job.is_doctest)
        .for_each(|job| job.tests.retain(|name| is_ours(name)));
    let all_doctests: Vec<String> = doctests.iter().map(|test| test.name.clone()).collect();
    doctests.retain(|test| is_ours(&test.name));
    let is_others =
        |name: &String| all_doctests.contains(name) && !doctests.iter().any(|it| it.name == *name);
    queue.retain(|job| job.tests.first().is_some_and(|name| !job.is_doctest || !is_others(name)));
}

fn run_job(job: &Job, checker: &Checker, shows_output: bool, progress: &Progress) -> Checked {
    if job.binary.is_libtest && !job.is_doctest {
        return suite::run(checker, &job.invocation, job.binary, &job.tests, &|more| {
            progress.advance(more)
        });
    }
    if interrupt::has_come() {
        return Checked::default();
    }
    let mut checked = program::test(checker, &job.invocation, &job.tests[0], true);
    if !shows_output {
        checked.printed = Default::default();
    }
    progress.advance(1);
    checked
}

/// Says where each test and finding is from, and how to run it again.
fn label(checked: &mut Checked, job: &Job, repeat_with: &[String], arguments: &Arguments) {
    checked.report.tests.iter_mut().for_each(|test| test.suite = Some(job.suite.clone()));
    for finding in &mut checked.report.findings {
        let mut words =
            [&["cargo", "grind", "test"].map(String::from), repeat_with, &job.selector].concat();
        match &finding.test {
            // Rustdoc splits its arguments at spaces, so the item's name is the best filter.
            Some(test) if job.is_doctest => words.extend(
                test.split(" - ")
                    .nth(1)
                    .and_then(|it| it.split(' ').next())
                    .filter(|it| !it.starts_with('('))
                    .map(Into::into),
            ),
            Some(test) if job.binary.is_libtest => {
                words.push("--".into());
                words.extend(arguments.options.iter().map(|it| it.to_string_lossy().into()));
                words.extend(["--exact".into(), test.clone()]);
            }
            _ => {}
        }
        (finding.suite, finding.repeat) = (Some(job.suite.clone()), Some(shell_line(words)));
    }
}

/// Only rustdoc knows which doctests should panic, fail to compile, or not run.
fn adopt_rustdocs_results(doctests: &mut Checked, built: Built) {
    let ours = std::mem::replace(&mut doctests.report.tests, built.doctests);
    for test in &mut doctests.report.tests {
        test.suite = Some("doctests".into());
        if let Some(own) = ours.iter().find(|own| own.name == test.name) {
            (test.suite, test.seconds) = (own.suite.clone(), own.seconds);
            if matches!(own.outcome, Outcome::TimedOut | Outcome::NotRun) {
                test.outcome = own.outcome;
            }
        }
    }
    doctests.status = built.status;
}

/// The results are in the order of `jobs`.
fn in_parallel(
    jobs: &[Job],
    workers: Option<NonZeroUsize>,
    work: impl Fn(&Job) -> Checked + Sync,
) -> Vec<Checked> {
    let workers = workers.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    let mut results: Vec<Checked> = jobs.iter().map(|_| Checked::default()).collect();
    let mut waiting: Vec<_> = jobs.iter().zip(&mut results).rev().collect();
    // The longest go first, as far as their counts tell, so that none is left to run alone.
    waiting.sort_by_key(|(job, _)| job.tests.len());
    let waiting = Mutex::new(waiting);
    let next = || waiting.lock().ok()?.pop();
    thread::scope(|scope| {
        for _ in 0..workers.min(jobs.len()) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|(job, result)| *result = work(job)));
        }
    });
    drop(waiting);
    results
}

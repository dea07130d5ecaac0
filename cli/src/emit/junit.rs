//! JUnit XML output. A test case is marked as failed if the test failed or has a finding.
//!
//! GitLab keeps one case of each name, and shows only the body of a `<failure>`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use grindmark_report::{Finding, Outcome, Report, Test};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::exit::{Doing, Result};
use crate::findings::causes::{self, Cause};
use crate::render::{self, one_line, printable};

const OWN_SUITE: &str = "cargo grind";

pub fn render(report: &Report, root: &Path) -> Result<String> {
    let mut by_test = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in &report.findings {
        by_test
            .entry((finding.suite.as_deref(), finding.test.as_deref()))
            .or_default()
            .push(finding);
    }
    let mut suites = BTreeMap::<&str, Vec<TestCase>>::new();
    for test in &report.tests {
        let findings =
            by_test.remove(&(test.suite.as_deref(), Some(&*test.name))).unwrap_or_default();
        let is_its = |it: &&Finding| it.suite == test.suite && it.test.as_ref() == Some(&test.name);
        let stop = report.warnings.iter().find(is_its);
        suites
            .entry(test.suite.as_deref().unwrap_or(OWN_SUITE))
            .or_default()
            .push(case(test, &findings, stop, root));
    }
    for ((suite, test), findings) in by_test {
        let findings = Vec::from_iter(findings.into_iter().cloned());
        for cause in causes::group(&findings) {
            let name = test.map_or_else(|| render::in_brief(cause.example()), Into::into);
            let case = TestCase::new(one_line(&name), failure(&cause.0, "", root));
            suites.entry(suite.unwrap_or(OWN_SUITE)).or_default().push(case);
        }
    }
    if !report.complete || suites.is_empty() {
        let mut status = if report.complete {
            TestCaseStatus::success()
        } else {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        };
        status.set_message(one_line(&report.problems.join("; ")));
        status.set_description(printable(&report.problems.join("\n")));
        suites.entry(OWN_SUITE).or_default().push(TestCase::new("everything was checked", status));
    }

    let mut junit = quick_junit::Report::new(OWN_SUITE);
    for (name, mut cases) in suites {
        let mut suite = TestSuite::new(one_line(name));
        let mut uses = HashMap::<String, u32>::new();
        for case in &mut cases {
            case.set_classname(one_line(name));
            let count =
                uses.entry(case.name.as_str().into()).and_modify(|it| *it += 1).or_insert(1);
            if *count > 1 {
                case.name = format!("{} ({count})", case.name.as_str()).into();
            }
        }
        suite.add_test_cases(cases);
        junit.add_test_suite(suite);
    }
    junit.to_string().doing("write JUnit XML")
}

/// `stop` shows where the test was when it was stopped.
fn case(test: &Test, findings: &[&Finding], stop: Option<&Finding>, root: &Path) -> TestCase {
    let stop = stop.map(|it| render::plain(&Cause(vec![it]), root));
    let details =
        Vec::from_iter(stop.into_iter().chain(test.output.as_deref().map(printable))).join("\n\n");
    let with_message = |mut status: TestCaseStatus, message: &str| {
        status.set_message(message);
        status
    };
    let unsuccessful = |kind, message: &str| {
        let mut status = with_message(TestCaseStatus::non_success(kind), message);
        status.set_description(if details.trim().is_empty() { message } else { &details });
        status
    };
    let status = match test.outcome {
        _ if !findings.is_empty() => failure(findings, &details, root),
        Outcome::Passed => TestCaseStatus::success(),
        Outcome::Ignored | Outcome::Skipped => TestCaseStatus::skipped(),
        Outcome::Failed => unsuccessful(NonSuccessKind::Failure, "the test failed"),
        Outcome::TimedOut => unsuccessful(NonSuccessKind::Error, "the test timed out"),
        Outcome::Interrupted => unsuccessful(NonSuccessKind::Error, "the test was interrupted"),
        _ => with_message(TestCaseStatus::skipped(), "the test was not run"),
    };
    let mut case = TestCase::new(one_line(&test.name), status);
    case.time = test.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    case.system_out = test.output.as_deref().map(|output| printable(output).into());
    case
}

/// `details` is what else there is to say about the test, such as why it failed.
fn failure(findings: &[&Finding], details: &str, root: &Path) -> TestCaseStatus {
    let findings = Vec::from_iter(findings.iter().copied().cloned());
    let (causes, mut status) =
        (causes::group(&findings), TestCaseStatus::non_success(NonSuccessKind::Failure));
    let first = causes[0].example();
    let texts =
        Vec::from_iter(causes.iter().map(|it| render::plain(it, root)).chain([details.into()]));
    status.set_type(one_line(&first.kind)).set_message(one_line(&render::sentence(first)));
    status.set_description(texts.join("\n\n").trim_end());
    status
}

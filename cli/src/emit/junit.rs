//! JUnit XML output. A test case is marked as failed if the test failed or has a finding.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use grindmark_report::{Finding, Outcome, Report, Test};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::exit::{Doing, Result};
use crate::findings::causes::Cause;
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
        suites
            .entry(test.suite.as_deref().unwrap_or(OWN_SUITE))
            .or_default()
            .push(case(test, &findings, root));
    }
    for finding in by_test.into_values().flatten() {
        let name = finding.test.clone().unwrap_or_else(|| render::sentence(finding));
        let case = TestCase::new(one_line(&name), failure(&[finding], root));
        suites.entry(finding.suite.as_deref().unwrap_or(OWN_SUITE)).or_default().push(case);
    }
    if !report.complete || suites.is_empty() {
        let mut status = if report.complete {
            TestCaseStatus::success()
        } else {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        };
        status.set_message(one_line(&report.problems.join("; ")));
        suites.entry(OWN_SUITE).or_default().push(TestCase::new("everything was checked", status));
    }

    let mut junit = quick_junit::Report::new(OWN_SUITE);
    for (name, mut cases) in suites {
        let mut suite = TestSuite::new(one_line(name));
        cases.iter_mut().for_each(|case| _ = case.set_classname(one_line(name)));
        suite.add_test_cases(cases);
        junit.add_test_suite(suite);
    }
    junit.to_string().doing("write JUnit XML")
}

fn case(test: &Test, findings: &[&Finding], root: &Path) -> TestCase {
    let with_message = |mut status: TestCaseStatus, message: &str| {
        status.set_message(message);
        status
    };
    let status = match test.outcome {
        _ if !findings.is_empty() => failure(findings, root),
        Outcome::Passed => TestCaseStatus::success(),
        Outcome::Ignored => TestCaseStatus::skipped(),
        Outcome::Failed => {
            with_message(TestCaseStatus::non_success(NonSuccessKind::Failure), "the test failed")
        }
        Outcome::TimedOut => {
            with_message(TestCaseStatus::non_success(NonSuccessKind::Error), "the test timed out")
        }
        _ => with_message(TestCaseStatus::skipped(), "the test was not run"),
    };
    let mut case = TestCase::new(one_line(&test.name), status);
    case.time = test.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    case.system_out = test.output.as_deref().map(|output| printable(output).into());
    case
}

fn failure(findings: &[&Finding], root: &Path) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    let details: Vec<_> =
        findings.iter().map(|finding| render::plain(&Cause(vec![finding]), root)).collect();
    status
        .set_type(one_line(&findings[0].kind))
        .set_message(one_line(&render::sentence(findings[0])));
    status.set_description(details.join("\n\n"));
    status
}

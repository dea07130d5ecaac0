//! The executables and doctests of a `cargo grind test`, each with its tests.

use std::ffi::OsString;
use std::path::PathBuf;

use grindmark_report::Report;

use super::shell_line;
use crate::cargo::{self, Run};
use crate::exit::Result;
use crate::process::Invocation;
use crate::project::Project;
use crate::settings::Settings;
use crate::suite::Checked;
use crate::suite::libtest::{self, Arguments};
use crate::suite::other_harness::{Listing, only};
use crate::tool::{Binary, Framework};

pub struct Job {
    pub invocation: Invocation,
    pub kind: Kind,
    pub target: Target,
    /// The names of a harness's tests. A doctest or a binary with no harness has exactly one name here.
    pub tests: Vec<String>,
}

pub enum Kind {
    /// Rust's own harness, libtest.
    Harness {
        binary: Binary,
        runs_all_selected_tests: bool,
    },
    OtherHarness(Listing),
    NoHarness,
    Doctest {
        should_fail: bool,
    },
}

impl Kind {
    pub fn lists_its_tests(&self) -> bool {
        matches!(self, Self::Harness { .. } | Self::OtherHarness(_))
    }
}

/// The Cargo package and target that a test belongs to.
#[derive(Clone)]
pub struct Target {
    pub package_folder: PathBuf,
    pub suite: String,
    /// The Cargo arguments that select this target, such as `-p foo --lib`.
    selector: Vec<String>,
}

impl Target {
    fn new(invocation: &Invocation, package: Option<String>, selector: Vec<String>) -> Self {
        let package = package.unwrap_or_else(|| {
            invocation.variable("CARGO_PKG_NAME").unwrap_or_default().to_string_lossy().into()
        });
        Self {
            package_folder: cargo::package_folder(invocation),
            suite: format!("{package} {}", selector.join(" ").trim_start_matches('-')),
            selector: ["-p".into(), package].into_iter().chain(selector).collect(),
        }
    }

    pub fn of_doctests(rustdoc: &Invocation) -> Self {
        Self::new(rustdoc, None, vec!["--doc".into()])
    }
}

impl Job {
    pub fn new(Run { invocation, artifact }: Run, project: &Project) -> Result<Self> {
        let binary = Binary::inspect(&invocation.program);
        let package = artifact.as_ref().and_then(|it| project.package(&it.package_id));
        let selector = artifact.as_ref().map_or(Vec::new(), |it| {
            let kinds = [
                ("--bin", it.target.is_bin()),
                ("--test", it.target.is_test()),
                ("--example", it.target.is_example()),
                ("--bench", it.target.is_bench()),
            ];
            let kind = kinds.iter().find(|it| it.1);
            kind.map_or(vec!["--lib".into()], |kind| vec![kind.0.into(), it.target.name.clone()])
        });
        let target = Target::new(&invocation, package.map(|it| it.name.to_string()), selector);
        let list = || libtest::list(&invocation, &Arguments::parse(&invocation.arguments));
        let (kind, tests) = match if binary.is_libtest { list()? } else { None } {
            Some(tests) => (Kind::Harness { binary, runs_all_selected_tests: true }, tests),
            None => match binary.other_harness.and_then(|it| Listing::new(it, &invocation)) {
                Some(listing) => (Kind::OtherHarness(listing.clone()), listing.names),
                None => {
                    (Kind::NoHarness, vec![artifact.map_or(invocation.name(), |it| it.target.name)])
                }
            },
        };
        Ok(Self { invocation, kind, target, tests })
    }

    pub fn keep_tests(&mut self, mut is_kept: impl FnMut(&str) -> bool) {
        let before = self.tests.len();
        self.tests.retain(|name| is_kept(name));
        if let Kind::Harness { runs_all_selected_tests, .. } = &mut self.kind {
            *runs_all_selected_tests &= self.tests.len() == before;
        }
    }

    /// Takes out the tests that the settings skip, and returns their results.
    pub fn skip_tests(&mut self, settings: &Settings) -> Checked {
        let mut skipped = Checked::skipped(&self.tests, settings);
        self.label(&mut skipped.report, &[], &[]);
        self.keep_tests(|it| !settings.skips(it));
        skipped
    }

    /// Sets the suite of each test and finding in `report`, and gives each finding a command that reruns it.
    pub fn label(&self, report: &mut Report, repeat_with: &[String], harness_options: &[OsString]) {
        let suite = Some(self.target.suite.clone());
        report.tests.iter_mut().for_each(|test| test.suite.clone_from(&suite));
        for finding in report.findings.iter_mut().chain(&mut report.warnings) {
            let start = ["cargo", "grind", "test"].map(String::from);
            let mut words = [&start, repeat_with, &self.target.selector].concat();
            match (&finding.test, &self.kind) {
                // Filter by the documented item's name. A doctest's full name has spaces, where rustdoc splits.
                (Some(test), Kind::Doctest { .. }) => {
                    let item = test.split(" - ").nth(1).and_then(|it| it.split(' ').next());
                    words.extend(item.filter(|it| !it.starts_with('(')).map(Into::into));
                }
                (Some(test), Kind::Harness { .. } | Kind::OtherHarness(_)) => {
                    words.push("--".into());
                    words.extend(harness_options.iter().map(|it| it.to_string_lossy().into()));
                    words.extend(only(Framework::LikeLibtest, test));
                }
                _ => {}
            }
            (finding.suite, finding.repeat) = (suite.clone(), Some(shell_line(words)));
        }
    }
}

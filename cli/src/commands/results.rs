//! Turns what a checker reported into what the user sees: named findings, without those of the baseline.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use grindmark_report::{Event, Report};

use crate::exit::{Error, Result};
use crate::findings::baseline::Baseline;
use crate::findings::{cuda_noise, frames, held};
use crate::naming;

/// One run's state. The run's parts may finish on several threads.
pub struct Results {
    /// Paths in the report are relative to this.
    pub root: PathBuf,
    baseline: Mutex<Baseline>,
}

impl Results {
    /// Each package may name a baseline. A file that several of them name is read once.
    pub fn new<'a>(root: &Path, baselines: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let mut baseline = Baseline::default();
        for path in BTreeSet::from_iter(
            baselines.into_iter().map(|it| it.canonicalize().unwrap_or(it.clone())),
        ) {
            baseline.add(read_baseline(&path)?);
        }
        Ok(Self { root: root.into(), baseline: Mutex::new(baseline) })
    }

    /// Completes the report of one executable, whose files must still exist.
    pub fn finish_part(&self, report: &mut Report) {
        cuda_noise::remove(report);
        naming::name_findings(&mut report.findings);
        naming::name_findings(&mut report.warnings);
        self.finish_saved(report);
    }

    /// Completes a report whose executables may have changed since.
    pub fn finish_saved(&self, report: &mut Report) {
        complete_findings(report, &self.root);
        self.baseline().sort_out(report);
    }

    pub fn baseline(&self) -> MutexGuard<'_, Baseline> {
        self.baseline.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes the findings' paths relative to `root`, and fills in `held_across`. The log readers do neither.
pub fn complete_findings(report: &mut Report, root: &Path) {
    frames::make_paths_relative(report, root);
    for finding in report.findings.iter_mut().filter(|it| it.held_across.is_none()) {
        finding.held_across = held::held_across(finding);
    }
}

fn read_baseline(path: &Path) -> Result<Report> {
    let error = |why: &dyn std::fmt::Display| {
        Error::usage(format!(
            "can't read the baseline {}: {why}\nA run with `--emit json=PATH` and no baseline writes one.",
            path.display()
        ))
    };
    let (mut stored, mut problem) = (None, None);
    grindmark_report::read_events(
        File::open(path).map_err(|it| error(&it))?,
        |event| match event {
            Event::Stored(report) => stored = Some(*report),
            Event::Problem(it) => problem = Some(it),
            _ => {}
        },
    );
    stored.ok_or_else(|| error(&problem.as_deref().unwrap_or("it is not a JSON report")))
}

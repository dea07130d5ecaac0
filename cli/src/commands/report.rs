//! `cargo grind report`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use grindmark_report::Report;
use grindmark_report::suppress::Rule;

use super::Results;
use crate::args::Output;
use crate::exit::Result;
use crate::findings::account::Account;
use crate::project::current_folder;
use crate::{emit, suppressions};

pub fn run(
    files: &[PathBuf],
    sets: &[PathBuf],
    baseline: Option<&PathBuf>,
    output: &Output,
) -> Result<u8> {
    let results = Results::new(&current_folder(), baseline)?;
    let mut report = read_all(files, &suppressions::all_rules(sets)?);
    results.finish_saved(&mut report);
    let mut to: Box<dyn io::Write> = if emit::takes_stdout(&output.emit) {
        Box::new(anstream::stderr())
    } else {
        Box::new(anstream::stdout())
    };
    // The account is empty: a saved log that lacks its end or summary is already in `report.problems`.
    Ok(super::conclude(&mut report, &Account::default(), &results, output, &mut to))
}

/// Reads each log, and merges the findings that they share.
pub fn read_all(files: &[PathBuf], rules: &[Rule]) -> Report {
    let mut total = Report::default();
    let mut known = std::collections::HashMap::new();
    for file in files {
        let mut report = read(file, rules);
        if files.len() > 1 {
            report.problems.iter_mut().for_each(|it| *it = format!("{}: {it}", file.display()));
        }
        for finding in std::mem::take(&mut report.findings) {
            let at = *known
                .entry((finding.identity(), finding.test.clone(), finding.suite.clone()))
                .or_insert(total.findings.len());
            match total.findings.get_mut(at) {
                Some(same) => same.count = same.count.saturating_add(finding.count),
                None => total.findings.push(finding),
            }
        }
        total.append(report);
    }
    total
}

fn read(file: &Path, rules: &[Rule]) -> Report {
    if file.as_os_str() == "-" {
        return grindmark_report::read(io::stdin().lock(), rules);
    }
    File::open(file).map(|log| grindmark_report::read(log, rules)).unwrap_or_else(|error| {
        let mut report = Report::default();
        report.add_problem(format!("can't read {}: {error}", file.display()));
        report
    })
}

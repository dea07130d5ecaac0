//! What a pass under compute-sanitizer has shown.

use std::fs::{self, File};

use grindmark_report::Report;

use super::pass::Finished;
use crate::findings::account::Evidence;

/// Its words for a program that made no CUDA call.
const NO_CALL: &str = "terminated before first instrumented";

/// The report, the program's own status, and the evidence.
pub fn read(finished: &Finished) -> (Report, Option<u8>, Evidence) {
    let folder = finished.folder.path();
    let status =
        fs::read_to_string(folder.join("status")).ok().and_then(|it| it.trim().parse().ok());
    let report = File::open(folder.join("0.log")).map(|log| grindmark_report::read(log, &[]));
    match (report, status) {
        (Ok(report), Some(own)) if report.problems.iter().any(|it| it.contains(NO_CALL)) => {
            (Report::default(), status, Evidence::NoCudaCall(own))
        }
        (Ok(report), Some(own)) => (report, status, Evidence::Checked(own)),
        (report, _) => {
            let reason = format!(
                "compute-sanitizer did not run the program to its end ({}). See what it printed.",
                finished.ending.status
            );
            (report.unwrap_or_default(), status, Evidence::Lacking(reason))
        }
    }
}

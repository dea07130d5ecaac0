//! NVIDIA's compute-sanitizer, which checks the code that runs on the GPU.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use super::{Finished, Observed, Pass, Session, Tool, log_option, version};
use crate::exit::Result;
use crate::findings::account::Evidence;
use crate::settings::Settings;

pub const PROGRAM: &str = "compute-sanitizer";
/// Part of the message that compute-sanitizer logs if the program made no CUDA call.
const NO_CALL: &str = "terminated before first instrumented";

pub struct ComputeSanitizer {
    arguments: Vec<String>,
}

impl ComputeSanitizer {
    pub fn new(settings: &Settings) -> Result<Self> {
        version(PROGRAM.as_ref(), &[], "Put the CUDA toolkit's bin folder on PATH.")?;
        let tool = settings.tool().split_once(':').map_or("memcheck", |it| it.1);
        let mut arguments = vec![format!("--tool={tool}"), "--target-processes=all".into()];
        let wants_leaks = tool == "memcheck" && !settings.leak_kinds().is_empty();
        arguments.extend(wants_leaks.then(|| "--leak-check=full".into()));
        arguments.extend(settings.tool_arguments().cloned());
        Ok(Self { arguments })
    }
}

impl Tool for ComputeSanitizer {
    fn prepare<'a>(
        &'a self,
        pass: Pass<'a>,
        folder: &Path,
    ) -> Result<(Command, Box<dyn Session + 'a>)> {
        let mut command = pass.invocation.command(PROGRAM);
        command.args(&self.arguments).arg(log_option("--log-file", folder, "log"));
        // The sanitizer loses the exit status of a program that made no CUDA call, so a shell saves it.
        let script = r#""$@"; status=$?; echo $status >"$0"; exit $status"#;
        command.args(["/bin/sh", "-c", script]).arg(folder.join("status"));
        command.arg(&pass.invocation.program).args(&pass.invocation.arguments);
        Ok((command, Box::new(LogReader)))
    }
}

struct LogReader;

impl Session for LogReader {
    fn read(self: Box<Self>, finished: Finished) -> Result<Observed> {
        let folder = finished.folder.path();
        let status =
            fs::read_to_string(folder.join("status")).ok().and_then(|it| it.trim().parse().ok());
        let report =
            File::open(folder.join("log")).ok().map(|log| grindmark_report::read(log, &[]));
        let mut observed = Observed::new(finished);
        observed.status = status.unwrap_or(observed.status);
        match (report, status) {
            (Some(report), Some(status))
                if report.problems.iter().any(|it| it.contains(NO_CALL)) =>
            {
                observed.evidence = Evidence::NoCudaCall(status);
            }
            (Some(report), Some(status)) => {
                (observed.report, observed.evidence) = (report, Evidence::Checked(status));
            }
            (report, _) => {
                observed.report = report.unwrap_or_default();
                observed.evidence = Evidence::Lacking(format!(
                    "compute-sanitizer did not run the program to its end ({}). See what it printed.",
                    observed.finished.ending.status
                ));
            }
        }
        Ok(observed)
    }
}

//! The arguments and output of Rust's test harness.

use std::ffi::OsString;
use std::process::Stdio;

use super::Invocation;
use crate::exit::{self, Doing, Error, Result};

/// What the hook and the reading of rustdoc's output depend on.
pub const ONE_AT_A_TIME: [&str; 3] = ["--test-threads=1", "--format=pretty", "--color=never"];

/// A harness's arguments, sorted by what they do.
#[derive(Default)]
pub struct Arguments {
    /// Filters, `--skip` and `--exact`.
    pub selection: Vec<OsString>,
    /// Such as `--ignored`. Those about threads and printing are left out.
    pub options: Vec<OsString>,
    pub shows_output: bool,
    /// Whether it will print something and run nothing.
    pub only_prints: bool,
}

impl Arguments {
    pub fn parse(words: &[OsString]) -> Self {
        let (mut parsed, mut words) = (Self::default(), words.iter().cloned());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let name = text.split('=').next().unwrap_or(&text);
            let takes_value = [
                "--test-threads",
                "--format",
                "--color",
                "--skip",
                "--logfile",
                "--shuffle-seed",
                "-Z",
            ];
            let value = takes_value.contains(&&*text).then(|| words.next()).flatten();
            let whole = [word].into_iter().chain(value);
            match name {
                "--test-threads" | "--format" | "--color" | "-q" | "--quiet" => {}
                "--nocapture" | "--no-capture" | "--show-output" => parsed.shows_output = true,
                "--list" | "--help" | "-h" => parsed.only_prints = true,
                "--skip" | "--exact" => parsed.selection.extend(whole),
                _ if name.starts_with('-') => parsed.options.extend(whole),
                _ => parsed.selection.extend(whole),
            }
        }
        parsed
    }

    /// To run the selected tests one at a time.
    pub fn in_turn(&self) -> Vec<OsString> {
        self.selection
            .iter()
            .chain(&self.options)
            .cloned()
            .chain(ONE_AT_A_TIME.map(Into::into))
            .collect()
    }

    /// To run `tests` one at a time, printing straight to the process's own output.
    pub fn for_just(&self, tests: &[String]) -> Vec<OsString> {
        let ours = ONE_AT_A_TIME.into_iter().chain(["--nocapture", "--exact", "--"]);
        self.options
            .iter()
            .cloned()
            .chain(ours.chain(tests.iter().map(String::as_str)).map(Into::into))
            .collect()
    }
}

/// The tests that `invocation` would run or ignore. Listing them runs none, so it needs no Valgrind.
pub fn list(invocation: &Invocation) -> Result<Vec<String>> {
    let arguments = Arguments::parse(&invocation.arguments);
    let mut command = invocation.command(&invocation.program);
    command.args(["--list", "--format=terse"]).args(&arguments.options).args(&arguments.selection);
    let output = command
        .stdin(Stdio::null())
        .output()
        .doing(format_args!("run {}", invocation.program.display()))?;
    if !output.status.success() {
        let message =
            String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ").to_owned();
        let message = format!("{} can't list its tests: {message}", invocation.program.display());
        return Err(Error { message, status: exit::of_process(output.status) });
    }
    let name = |line: &str| {
        line.strip_suffix(": test").or(line.strip_suffix(": benchmark")).map(String::from)
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(name).collect())
}

/// What the harness says about a failed test at the end of its `output`.
pub fn failure_note<'a>(output: &'a str, test: &str) -> Option<&'a str> {
    let (_, note) = output.split_once(&format!("---- {test} stdout ----\n"))?;
    let end = ["\n---- ", "\nfailures:\n"].iter().filter_map(|it| note.find(it)).min();
    Some(note[..end.unwrap_or(note.len())].trim())
}

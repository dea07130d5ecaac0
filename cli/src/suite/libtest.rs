//! The arguments and results of Rust's test harness.

use std::ffi::OsString;
use std::process::Stdio;

use grindmark_report::{Outcome, Test};

use super::selection::Selection;
use crate::exit::{self, Doing, Error, Result};
use crate::process::Invocation;

/// The hook and our parser of rustdoc's output both depend on the output format that these options give.
const ONE_AT_A_TIME: [&str; 3] = ["--test-threads=1", "--format=pretty", "--color=never"];
const TAKE_VALUES: [&str; 7] =
    ["--test-threads", "--format", "--color", "--skip", "--logfile", "--shuffle-seed", "-Z"];

/// How we learn whether a test has passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Results {
    /// From the line that the harness writes to its `--logfile`.
    Logged,
    /// From the exit status of a process that runs only that test.
    ByStatus,
}

/// A test harness's arguments, grouped by what they do.
#[derive(Default)]
pub struct Arguments {
    /// The texts that a test's name must match.
    pub filters: Vec<OsString>,
    /// `--skip` and `--exact`.
    pub narrowing: Vec<OsString>,
    /// All other options, such as `--ignored`. Options about threads, test order and printing are left out.
    pub options: Vec<OsString>,
    pub logfile: Option<OsString>,
    pub shows_output: bool,
    pub shuffles: bool,
    /// Whether `--list` or `--help` was given, so that the harness runs no tests.
    pub only_prints: bool,
}

impl Arguments {
    pub fn parse(words: &[OsString]) -> Self {
        let (mut parsed, mut words) = (Self::default(), words.iter().cloned());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let (name, joined) =
                text.split_once('=').map_or((&*text, None), |it| (it.0, Some(it.1)));
            let value = TAKE_VALUES.contains(&&*text).then(|| words.next()).flatten();
            let whole = [word].into_iter().chain(value.clone());
            match name {
                "--" => parsed.filters.extend(words.by_ref()),
                "--test-threads" | "--format" | "--color" | "-q" | "--quiet" => {}
                "--nocapture" | "--no-capture" | "--show-output" => parsed.shows_output = true,
                "--shuffle" | "--shuffle-seed" => parsed.shuffles = true,
                "--logfile" => parsed.logfile = value.or(joined.map(Into::into)),
                "--list" | "--help" | "-h" => parsed.only_prints = true,
                "--skip" | "--exact" => parsed.narrowing.extend(whole),
                _ if name.starts_with('-') => parsed.options.extend(whole),
                _ => parsed.filters.extend(whole),
            }
        }
        parsed
    }

    /// Returns the filters and `--skip` options as one string for messages, or `None` if there are none.
    pub fn selection(&self) -> Option<String> {
        let words = self.filters.iter().chain(&self.narrowing).filter(|it| *it != "--exact");
        let words: Vec<_> = words.map(|it| it.to_string_lossy()).collect();
        (!words.is_empty()).then(|| words.join(" "))
    }

    /// Returns the arguments that run the user's selected tests one at a time.
    pub fn serial_arguments(&self) -> Vec<OsString> {
        let ours = ONE_AT_A_TIME.map(Into::into);
        [&self.filters[..], &self.narrowing, &self.options, &ours].concat()
    }

    /// Returns the arguments that run the tests of `selection` one at a time, with `--nocapture`.
    pub fn for_checking(&self, selection: &Selection<'_>, results: Results) -> Vec<OsString> {
        let mut words = self.options.clone();
        words.extend(ONE_AT_A_TIME.into_iter().chain(["--nocapture"]).map(Into::into));
        if results == Results::Logged {
            // The hook intercepts each write to this file, so the file itself need not be kept.
            words.extend(["--logfile".into(), "/dev/null".into()]);
        }
        match selection {
            Selection::Names(names) => {
                words.extend(["--exact", "--"].iter().chain(names).map(Into::into))
            }
            Selection::Containing(texts) => {
                words.extend(["--"].iter().chain(texts).map(Into::into))
            }
            Selection::AsGiven => {
                words.extend([&self.narrowing[..], &["--".into()], &self.filters].concat())
            }
        }
        words
    }
}

/// Lists the tests that `arguments` select, including ignored ones. This runs no test, so it needs no Valgrind.
/// Returns `None` if the output is not a libtest list: a program may link libtest but have its own `main`.
pub fn list(invocation: &Invocation, arguments: &Arguments) -> Result<Option<Vec<String>>> {
    let (program, mut command) = (invocation.program.display(), invocation.command_for_asking());
    command.args(["--list", "--format=pretty"]).args(&arguments.options).args(&arguments.narrowing);
    command.arg("--").args(&arguments.filters).stdin(Stdio::null());
    let output = command.output().doing(format_args!("run {program}"))?;
    if !output.status.success() {
        let why = String::from_utf8_lossy(&output.stderr);
        let message = format!(
            "{program} can't list its tests ({})\n{}",
            output.status,
            why.trim().trim_start_matches("error: ")
        );
        return Err(Error { message, status: exit::of_process(output.status) });
    }
    let name = |line: &str| {
        line.strip_suffix(": test").or(line.strip_suffix(": benchmark")).map(String::from)
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let is_total = |line: &str| {
        line.contains(" test")
            && line.trim_end_matches('s').ends_with(" benchmark")
            && name(line).is_none()
    };
    Ok(text.lines().any(is_total).then(|| text.lines().filter_map(name).collect()))
}

/// The tests that `arguments` would leave out as ignored.
pub fn list_ignored(invocation: &Invocation, arguments: &Arguments) -> Vec<String> {
    if arguments.options.iter().any(|it| it == "--ignored" || it == "--include-ignored") {
        return Vec::new();
    }
    list(invocation, &Arguments::parse(&["--ignored".into()])).ok().flatten().unwrap_or_default()
}

/// Parses a `--logfile` line such as `ok NAME` or `failed: WHY NAME`. Returns the outcome and the failure
/// message, or `None` if the line is not a result for `test`.
pub fn read_result<'a>(line: &'a str, test: &str) -> Option<(Outcome, &'a str)> {
    let result = line.strip_suffix(test)?.strip_suffix(' ')?;
    let why = result.split_once(": ").map_or("", |(_, why)| why);
    match result {
        _ if result.starts_with("failed") => Some((Outcome::Failed, why)),
        _ if result.starts_with("ignored") => Some((Outcome::Ignored, "")),
        _ => (result == "ok" || result.contains("ns/iter")).then_some((Outcome::Passed, "")),
    }
}

/// Returns the text for the user's `--logfile`. We write that file, since tests may run in several processes.
pub fn results_text(tests: &[Test]) -> String {
    let line = |test: &Test| match test.outcome {
        Outcome::Passed => format!("ok {}\n", test.name),
        Outcome::Ignored => format!("ignored {}\n", test.name),
        Outcome::NotRun | Outcome::Interrupted => String::new(),
        _ => format!("failed {}\n", test.name),
    };
    tests.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_in_a_result_is_only_text() {
        assert_eq!(read_result("ok a::b", "a::b"), Some((Outcome::Passed, "")));
        assert_eq!(read_result("failed: x\nok a::b", "a::b"), Some((Outcome::Failed, "x\nok")));
        assert_eq!(read_result("ignored: failed a::b", "a::b"), Some((Outcome::Ignored, "")));
        assert_eq!(read_result("ok a::b", "b"), None);
    }
}

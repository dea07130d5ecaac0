//! Compiles one package's doctests with rustdoc, and records how to run each. No doctest runs here.
//!
//! Rustdoc calls cargo-grind as the runner of each doctest, and we report success without running it. If
//! rustdoc then says that the doctest failed, we know that it is a `should_panic` doctest.

use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::Range;
use std::process::Stdio;

use grindmark_report::{Outcome, Test};
use tempfile::TempDir;

use super::stand_in::{RUSTDOC_OUTPUT, Role, Spool};
use crate::exit::{self, Doing, Result};
use crate::findings::account::Evidence;
use crate::process::private::scratch_folder;
use crate::process::{Input, Invocation, Supervised};
use crate::suite::libtest::Arguments;

const RUNNER_OPTIONS: [&str; 4] =
    ["--test-runtool", "--test-runtool-arg", "--runtool", "--runtool-arg"];

pub struct Doctests {
    pub each: Vec<Doctest>,
    /// The evidence for rustdoc itself: whether it gave a result for every doctest, and its own status.
    pub evidence: Evidence,
    _spool: TempDir,
}

pub enum Doctest {
    ToRun {
        name: String,
        invocation: Invocation,
        should_fail: bool,
    },
    /// A doctest with nothing for us to run: it is ignored, is only compiled, or does not compile.
    Settled(Test, Evidence),
}

impl Doctest {
    pub fn name(&self) -> &str {
        match self {
            Self::ToRun { name, .. } => name,
            Self::Settled(test, _) => &test.name,
        }
    }
}

pub fn compile(invocation: &Invocation) -> Result<Doctests> {
    let (mut words, mut kept, mut for_tests) =
        (invocation.arguments.iter(), Vec::new(), Vec::<OsString>::new());
    while let Some(word) = words.next() {
        match word.to_str().unwrap_or("") {
            // Rustdoc splits the value of `--test-args` at whitespace, so we do the same.
            "--test-args" => for_tests.extend(words.next().iter().flat_map(|it| {
                it.to_string_lossy().split_whitespace().map(Into::into).collect::<Vec<OsString>>()
            })),
            option if RUNNER_OPTIONS.contains(&option) => _ = words.next(),
            _ => kept.push(word),
        }
    }
    let (arguments, folder) = (Arguments::parse(&for_tests), scratch_folder()?);
    let (mut rustdoc, mut spool) =
        (invocation.command(&invocation.program), Spool::new(folder.path()));
    rustdoc
        .args(kept)
        .args(arguments.serial_arguments().into_iter().flat_map(|it| ["--test-args".into(), it]));

    let help =
        invocation.command(&invocation.program).arg("--help").output().doing("run rustdoc")?;
    if String::from_utf8_lossy(&help.stdout).contains("--test-runtool") {
        spool.stand_in_for_doctests(&mut rustdoc, "--test-runtool");
    } else {
        // Before Rust 1.88 the option has another name, and is unstable.
        spool.set(rustdoc.arg("-Zunstable-options"), "RUSTC_BOOTSTRAP", "1");
        spool.stand_in_for_doctests(&mut rustdoc, "--runtool");
    }
    let path = folder.path().join(RUSTDOC_OUTPUT);
    let output =
        File::options().append(true).create(true).open(&path).doing("write a temporary file")?;
    let mut rustdoc =
        Supervised::spawn(rustdoc.stdin(Stdio::null()).stdout(output), Input::Nothing)
            .doing("run rustdoc")?;
    let ending = rustdoc.wait(|| None, || None);
    rustdoc.kill_group();

    let output = fs::read(path).doing("read rustdoc's output")?;
    let queued = spool.recorded()?.into_iter().filter_map(|(role, invocation)| match role {
        Role::Doctest(printed) => Some((printed as usize, invocation)),
        _ => None,
    });
    let (each, evidence) = interpret(&output, queued.collect(), exit::of_process(ending.status));
    let evidence = ending.cut.map_or(evidence, |it| Evidence::Lacking(it.reason("rustdoc")));
    Ok(Doctests { each, evidence, _spool: folder })
}

/// A parsed result line from rustdoc's output: `test NAME - MODE ... RESULT`.
struct Line<'a> {
    bytes: Range<usize>,
    name: &'a str,
    is_only_compiled: bool,
    result: &'a str,
}

/// Matches rustdoc's result lines to the commands in `queued`. Each command comes with the length that `output`
/// had when our runner was called, which falls inside that doctest's result line.
fn interpret(
    output: &[u8],
    queued: Vec<(usize, Invocation)>,
    status: u8,
) -> (Vec<Doctest>, Evidence) {
    let (mut lines, mut awaited, mut start) = (Vec::new(), 0usize, 0);
    for line in output.split_inclusive(|&byte| byte == b'\n') {
        let bytes = start..start + line.len();
        start = bytes.end;
        let line = str::from_utf8(line).unwrap_or("").trim_end_matches('\n');
        if let Some(count) =
            line.strip_prefix("running ").and_then(|it| it.split(' ').next()?.parse::<usize>().ok())
        {
            awaited += count;
        } else if let Some((title, result)) =
            line.strip_prefix("test ").and_then(|it| it.split_once(" ... ")).filter(|_| awaited > 0)
        {
            let compiled =
                title.strip_suffix(" - compile").or(title.strip_suffix(" - compile fail"));
            let name = compiled.or(title.strip_suffix(" - should panic")).unwrap_or(title);
            lines.push(Line { bytes, name, is_only_compiled: compiled.is_some(), result });
            awaited -= 1;
        }
    }
    let has_failure = lines.iter().any(|it| it.result == "FAILED");
    let (text, mut queued) = (String::from_utf8_lossy(output), queued.into_iter().peekable());
    let mut doctests = Vec::new();
    for line in lines {
        doctests.push(match queued.next_if(|(printed, _)| line.bytes.contains(printed)) {
            Some((_, invocation)) => Doctest::ToRun {
                name: line.name.into(),
                invocation,
                should_fail: line.result == "FAILED",
            },
            None => settled(&line, &text),
        });
    }
    let evidence = match awaited > 0 || queued.next().is_some() {
        true => Evidence::Lacking(format!(
            "rustdoc did not give a result for each doctest (status {status}). Run `cargo test --doc` to see why."
        )),
        false => Evidence::NotMeantToRun(if has_failure || status == 0 {
            exit::CLEAN
        } else {
            exit::TESTS_FAILED
        }),
    };
    (doctests, evidence)
}

/// Builds the result of a doctest that rustdoc never passed to our runner.
fn settled(line: &Line<'_>, output: &str) -> Doctest {
    let mut test = Test::default();
    test.name = line.name.into();
    let evidence;
    (test.outcome, evidence) = match line.result {
        "ok" if line.is_only_compiled => (Outcome::Passed, Evidence::NotMeantToRun(exit::CLEAN)),
        "FAILED" => (Outcome::Failed, Evidence::NotMeantToRun(exit::TESTS_FAILED)),
        result if result.starts_with("ignored") => (Outcome::Ignored, Evidence::Ignored),
        _ => {
            let reason = "rustdoc ran a doctest itself, outside Valgrind. Use a Rust from 1.85 on, \
                with no runner in RUSTDOCFLAGS, or leave doctests out with --tests.";
            (Outcome::NotRun, Evidence::Lacking(reason.into()))
        }
    };
    test.output =
        output.split_once(&format!("---- {} stdout ----\n", line.name)).map(|(_, note)| {
            let end = ["\n---- ", "\nfailures:\n"].iter().filter_map(|it| note.find(it)).min();
            note[..end.unwrap_or(note.len())].trim().into()
        });
    Doctest::Settled(test, evidence)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\nrunning 5 tests\ntest a (line 1) ... ok\ntest b (line 2) ... FAILED\n\
        test c (line 3) - compile ... ok\ntest d (line 4) ... FAILED\ntest e (line 5) ... ok\n\n\
        failures:\n\n---- d (line 4) stdout ----\ntest x (line 9) ... ok\n\nfailures:\n";

    fn queued_at(title: &str) -> (usize, Invocation) {
        let (program, arguments, environment, folder) = Default::default();
        (
            OUTPUT.find(title).unwrap() + title.len(),
            Invocation { program, arguments, environment, folder },
        )
    }

    #[test]
    fn only_a_doctest_that_came_to_the_runner_can_be_checked() {
        let queued = vec![queued_at("(line 1) ... "), queued_at("(line 2) ... ")];
        let (doctests, evidence) = interpret(OUTPUT.as_bytes(), queued, 101);
        assert_eq!(evidence, Evidence::NotMeantToRun(0));
        assert!(matches!(
            doctests[..],
            [
                Doctest::ToRun { should_fail: false, .. },
                Doctest::ToRun { should_fail: true, .. },
                Doctest::Settled(_, Evidence::NotMeantToRun(0)),
                Doctest::Settled(_, Evidence::NotMeantToRun(101)),
                Doctest::Settled(_, Evidence::Lacking(_)),
            ]
        ));
    }

    #[test]
    fn a_rustdoc_that_stops_early_is_not_clean() {
        assert!(matches!(
            interpret(&OUTPUT.as_bytes()[..50], Vec::new(), 0).1,
            Evidence::Lacking(_)
        ));
        assert_eq!(interpret(b"", Vec::new(), 1).1, Evidence::NotMeantToRun(101));
    }
}

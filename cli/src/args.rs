//! The command line.

use std::ffi::OsString;
use std::num::{NonZeroIsize, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::thread;

use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::emit::Emit;
use crate::passed::{self, Passed};
use crate::settings::Settings;
use crate::suite::Partition;

const STATUSES: &str = "\
Exit status:
  0      checked, and clean
  99     findings
  98     nothing, or not everything, could be checked
  2      wrong usage
  other  no findings, and the build, the tests or the program failed";

/// Runs tests and programs under Valgrind's Memcheck, and says which test caused each error.
#[derive(Parser)]
#[command(name = "cargo-grind", bin_name = "cargo grind", version, after_help = STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Checking(Checking),
    /// Stops `test`, `run` or `exec` at its first finding, and opens gdb there
    #[command(subcommand)]
    Debug(Checking),
    /// Reads saved logs of Valgrind, AddressSanitizer or compute-sanitizer, or stored JSON reports
    Report {
        /// The logs; - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Leaves out what a shipped set or a file suppresses
        #[arg(long, value_name = "NAME_OR_PATH")]
        suppressions: Vec<PathBuf>,
        /// A JSON report. The findings that it has are only counted
        #[arg(long, value_name = "PATH")]
        baseline: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Lists, shows, checks and writes suppressions
    #[command(subcommand)]
    Supp(Supp),
    /// Prints a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Rewrites the output of a monitor command, for the commands that `debug` adds to gdb
    #[command(hide = true)]
    ForGdb { question: Question },
}

/// The commands that run something under a checker.
#[derive(Subcommand)]
pub enum Checking {
    /// Runs the tests. Takes the arguments of `cargo test`, and the options below
    #[command(
        override_usage = "cargo grind test [OPTIONS] [CARGO'S ARGUMENTS] [-- THE TESTS' ARGUMENTS]"
    )]
    Test {
        #[command(flatten)]
        check: Check,
        /// How many test binaries to run at once, and Cargo's own -j [default: the CPUs]
        #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
        jobs: Option<Jobs>,
        /// Runs share M of N of the tests: M/N or hash:M/N by name, count:M/N in turn
        #[arg(long, value_name = "M/N")]
        partition: Option<Partition>,
        #[arg(skip)]
        passed: Passed,
    },
    /// Runs a binary or an example. Takes the arguments of `cargo run`, and the options below
    #[command(
        override_usage = "cargo grind run [OPTIONS] [CARGO'S ARGUMENTS] [-- THE PROGRAM'S ARGUMENTS]"
    )]
    Run {
        #[command(flatten)]
        check: Check,
        #[arg(skip)]
        passed: Passed,
    },
    /// Runs any executable. Also serves as a runner for Cargo or nextest
    Exec {
        #[command(flatten)]
        check: Check,
        /// The program, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        program: Vec<OsString>,
    },
}

impl Checking {
    pub fn check_mut(&mut self) -> &mut Check {
        let (Self::Test { check, .. } | Self::Run { check, .. } | Self::Exec { check, .. }) = self;
        check
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Question {
    /// What is at the address
    What,
    /// gdb's commands that set the start and the size of the object there
    Extent,
    /// Where the pointers are stored
    Who,
}

#[derive(Subcommand)]
pub enum Supp {
    /// Lists the shipped sets
    List,
    /// Prints a shipped set or a file
    Show {
        #[arg(value_name = "NAME_OR_PATH")]
        set: PathBuf,
    },
    /// Finds syntax errors, rules that are too broad, and rules that a run did not use
    Check {
        /// [default: the project's own]
        #[arg(value_name = "NAME_OR_PATH")]
        sets: Vec<PathBuf>,
        /// A run's JSON report or log: rules that it did not use are listed
        #[arg(long, value_name = "FILE")]
        against: Vec<PathBuf>,
    },
    /// Writes rules for a run's findings
    Generate {
        /// JSON reports or logs [default: the project's last run]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Appends the rules that this file lacks [default: prints them]
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Output {
    /// Also writes json, junit, sarif, github or ctest, to PATH or to standard output
    #[arg(long, value_name = "FORMAT[=PATH]")]
    pub emit: Vec<Emit>,
    /// Shows every frame, and each finding on its own
    #[arg(long)]
    pub full: bool,
}

/// The value of `-j`, as Cargo reads it: a job count, a negative number of CPUs to leave free, or `default`.
#[derive(Clone, Copy, Default)]
pub struct Jobs(pub Option<NonZeroIsize>);

impl FromStr for Jobs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "default" => Ok(Self(None)),
            _ => text
                .parse()
                .map(|it| Self(Some(it)))
                .map_err(|_| "expected `default`, or a number other than 0"),
        }
    }
}

impl Jobs {
    pub fn count(self) -> NonZeroUsize {
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        let count = match self.0.map_or(0, isize::from) {
            given @ 1.. => given.unsigned_abs(),
            left => cpus.saturating_add_signed(left),
        };
        NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN)
    }
}

pub fn parse() -> Cli {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // When Cargo runs us as `cargo grind`, it passes `grind` as the first argument.
    if words.get(1).is_some_and(|word| word == "grind") {
        words.remove(1);
    }
    if words.get(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"--log-file=")) {
        words = from_ctest(words);
    }
    let others = take_passed(&mut words);
    let mut cli = Cli::parse_from(words);
    if let Command::Checking(command) | Command::Debug(command) = &mut cli.command
        && let Checking::Test { passed, .. } | Checking::Run { passed, .. } = command
    {
        *passed = others;
    }
    cli
}

/// CTest calls us as it would call Valgrind: `--log-file=PATH OPTIONS PROGRAM ARGUMENTS`. Returns the `exec`
/// command that does the same. Any option that is neither ours nor one of CTest's defaults goes to Valgrind.
fn from_ctest(words: Vec<OsString>) -> Vec<OsString> {
    const DROPPED: [&str; 7] =
        ["grind", "exec", "--", "-q", "--leak-check", "--show-reachable", "--num-callers"];
    let cli = Cli::command();
    let ours =
        Vec::from_iter(cli.find_subcommand("exec").into_iter().flat_map(|it| it.get_arguments()));
    let (mut translated, mut words) =
        (vec![words[0].clone(), "exec".into()], words.into_iter().skip(1).peekable());
    while let Some(word) =
        words.next_if(|it| it.as_encoded_bytes().starts_with(b"-") || it == "grind" || it == "exec")
    {
        let text = word.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        match ours
            .iter()
            .find(|it| it.get_long().is_some() && it.get_long() == name.strip_prefix("--"))
        {
            _ if DROPPED.contains(&name) => {}
            _ if name == "--log-file" => {
                translated.push(text.replacen(name, "--emit=ctest", 1).into())
            }
            Some(option) => {
                let has_next = option.get_action().takes_values() && name == text;
                translated.extend([word.clone()].into_iter().chain(words.next_if(|_| has_next)));
            }
            None => translated.push(format!("--valgrind-arg={text}").into()),
        }
    }
    translated.into_iter().chain(["--".into()]).chain(words).collect()
}

/// For `test` and `run`, removes and returns the arguments that are meant for Cargo or the program.
fn take_passed(words: &mut Vec<OsString>) -> Passed {
    let mut cli = Cli::command();
    cli.build();
    let is_color = |at: usize| {
        words[at].to_string_lossy().starts_with("--color") || words[at - 1] == "--color"
    };
    let at = (1..words.len())
        .find(|&at| !is_color(at) && words[at] != "debug")
        .filter(|&at| words[at] == "test" || words[at] == "run");
    let Some((at, subcommand)) = at.and_then(|at| Some((at, cli.find_subcommand(&words[at])?)))
    else {
        return Passed::default();
    };
    let (ours, passed) = passed::split(subcommand, words.split_off(at + 1));
    words.extend(ours);
    passed
}

//! How to check a program. The command line and `metadata.grind` tables have the same settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use grindmark_report::LeakKind;
use serde::Deserialize;

use crate::findings::stop::Debugger;
use crate::instrument::allocators;
use crate::suppressions;

/// The prefix of Valgrind's options for child processes. We implement these ourselves and don't pass them on.
pub const CHILD_OPTIONS: &str = "--trace-children";

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Adds a shipped set, such as cuda, or a file
    #[arg(long, value_name = "NAME_OR_PATH")]
    pub suppressions: Vec<PathBuf>,
    /// A JSON report of an earlier run. The findings that it has do not fail this one
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// Leaves out each test whose name contains one of these. On the command line, the harness's `--skip` does that.
    #[arg(skip)]
    pub skip: Vec<String>,
    /// The leaks that are findings: definite, indirect, possible, reachable, or none
    /// [default: definite,indirect]
    #[arg(long, value_name = "KINDS", value_parser = parse_leak_kinds)]
    pub leak_kinds: Option<std::vec::Vec<LeakKind>>,
    /// Finds where uninitialised values come from in the first run, which is slower
    #[arg(long)]
    pub track_origins: bool,
    /// How long a test or a program may run; 0 is no limit [default: 600 for a test]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u32>,
    /// How long one binary's tests may run again to place findings; 0 is never
    /// [default: twice their first run, and at least 60]
    #[arg(long, value_name = "SECONDS")]
    pub rerun_budget: Option<u32>,
    /// The Valgrind to run [default: $VALGRIND, or valgrind]
    #[arg(long, value_name = "PATH")]
    pub valgrind: Option<PathBuf>,
    /// asan, one of Valgrind's tools, compute-sanitizer, or compute-sanitizer:TOOL [default: memcheck]
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// Adds an argument for Valgrind, or for compute-sanitizer
    #[arg(long = "valgrind-arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    pub valgrind_args: Vec<String>,
    /// Also checks this program when a child runs it, though the project did not build it. For an
    /// interpreter that loads the project's library
    #[arg(long = "check-program", value_name = "NAME")]
    pub check_programs: Vec<String>,
    /// Adds the description of an allocator: a TOML file, or a shipped name. none drops those before it
    /// [default: jemalloc, mimalloc, apr, nginx and pmr]
    #[arg(long = "allocator", value_name = "NAME_OR_PATH")]
    pub allocators: Vec<PathBuf>,
    /// How to check inside bumpalo's arenas. padded adds red zones between values
    /// [default: plain, where bumpalo is linked]
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "plain")]
    pub arenas: Option<Arenas>,
    /// What trackers keep of the objects in garbage regions. checks is faster, and a test with a
    /// finding runs again for its names [default: $GRINDMARK_DETAIL, or full]
    #[arg(long, value_name = "LEVEL")]
    pub detail: Option<Detail>,
    /// Splits each test binary's tests among as many processes as -j allows
    #[arg(long)]
    pub split_tests: bool,
    /// The debugger to open at the first finding. Only `cargo grind debug` sets this.
    #[arg(skip)]
    #[serde(skip)]
    pub debugger: Option<Arc<dyn Debugger>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, ValueEnum)]
#[serde(try_from = "serde_json::Value")]
pub enum Arenas {
    Off,
    Plain,
    Padded,
}

impl Arenas {
    pub fn word(self) -> &'static str {
        ["off", "plain", "padded"][self as usize]
    }
}

impl TryFrom<serde_json::Value> for Arenas {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let of_bool = value.as_bool().map(|it| if it { Self::Plain } else { Self::Off });
        let of_word = || Self::from_str(value.as_str()?, false).ok();
        of_bool.or_else(of_word).ok_or("expected true, false or \"padded\"")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Detail {
    Checks,
    Full,
}

impl Detail {
    pub fn word(self) -> &'static str {
        ["checks", "full"][self as usize]
    }
}

fn parse_leak_kinds(words: &str) -> Result<Vec<LeakKind>, String> {
    words.split(',').filter(|_| words != "none").map(|word| word.trim().parse()).collect()
}

impl Settings {
    /// Returns these settings overridden by those that `inner` sets. Lists are concatenated.
    pub fn with(&self, inner: &Self) -> Self {
        Self {
            suppressions: [&self.suppressions[..], &inner.suppressions].concat(),
            baseline: inner.baseline.clone().or(self.baseline.clone()),
            skip: [&self.skip[..], &inner.skip].concat(),
            leak_kinds: inner.leak_kinds.clone().or(self.leak_kinds.clone()),
            track_origins: self.track_origins || inner.track_origins,
            timeout: inner.timeout.or(self.timeout),
            rerun_budget: inner.rerun_budget.or(self.rerun_budget),
            valgrind: inner.valgrind.clone().or(self.valgrind.clone()),
            tool: inner.tool.clone().or(self.tool.clone()),
            valgrind_args: [&self.valgrind_args[..], &inner.valgrind_args].concat(),
            check_programs: [&self.check_programs[..], &inner.check_programs].concat(),
            allocators: [&self.allocators[..], &inner.allocators].concat(),
            arenas: inner.arenas.or(self.arenas),
            detail: inner.detail.or(self.detail),
            split_tests: self.split_tests || inner.split_tests,
            debugger: inner.debugger.clone(),
        }
    }

    /// Resolves relative paths against `folder`, because each test runs in its own package's folder.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        let files = self.suppressions.iter_mut().filter(|set| suppressions::shipped(set).is_none());
        let program = self.valgrind.iter_mut().filter(|path| path.components().count() > 1);
        let descriptions = self.allocators.iter_mut().filter(|it| !allocators::is_name(it));
        files
            .chain(descriptions)
            .chain(program)
            .chain(&mut self.baseline)
            .for_each(|path| *path = folder.join(&path));
        self
    }

    pub fn skips(&self, test: &str) -> bool {
        self.skip.iter().any(|it| test.contains(it))
    }

    pub fn tool(&self) -> &str {
        self.tool.as_deref().unwrap_or("memcheck")
    }

    pub fn leak_kinds(&self) -> &[LeakKind] {
        self.leak_kinds.as_deref().unwrap_or(&[LeakKind::Definite, LeakKind::Indirect])
    }

    /// The user's arguments for the tool, without those about child processes.
    pub fn tool_arguments(&self) -> impl Iterator<Item = &String> {
        self.valgrind_args.iter().filter(|it| !it.starts_with(CHILD_OPTIONS))
    }

    pub fn time_limit(&self, is_test: bool) -> Option<Duration> {
        let seconds = self.timeout.unwrap_or(if is_test { 600 } else { 0 });
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    pub fn rerun_budget(&self, first_run: Duration) -> Duration {
        let default = (2 * first_run).max(Duration::from_secs(60));
        self.rerun_budget.map_or(default, |seconds| Duration::from_secs(seconds.into()))
    }

    /// Returns the command-line options that reproduce these settings, for a suggested rerun command.
    pub fn to_words(&self) -> Vec<String> {
        let kinds = self.leak_kinds.as_ref().map(|kinds| match kinds[..] {
            [] => "none".into(),
            _ => kinds.iter().map(|kind| kind.word()).collect::<Vec<_>>().join(","),
        });
        let mut words: Vec<_> =
            self.suppressions.iter().map(|it| format!("--suppressions={}", it.display())).collect();
        words.extend(kinds.map(|kinds| format!("--leak-kinds={kinds}")));
        words.extend(self.baseline.iter().map(|it| format!("--baseline={}", it.display())));
        words.extend(self.allocators.iter().map(|it| format!("--allocator={}", it.display())));
        words.extend(self.arenas.map(|it| format!("--arenas={}", it.word())));
        words.extend(self.valgrind.iter().map(|it| format!("--valgrind={}", it.display())));
        words.extend(self.tool.iter().map(|tool| format!("--tool={tool}")));
        words.extend(self.valgrind_args.iter().map(|it| format!("--valgrind-arg={it}")));
        words.extend(self.check_programs.iter().map(|it| format!("--check-program={it}")));
        words
    }
}

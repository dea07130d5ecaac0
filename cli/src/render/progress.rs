//! What is shown while tests run.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write as _};

use grindmark_report::Outcome;
use indicatif::{ProgressBar, ProgressStyle};

use super::sentence::counted;
use super::{BAD, BOLD, GOOD, WARN, one_line, printable};
use crate::check::Checked;
use crate::emit::{self, Emit};

pub struct Progress {
    /// It shows only on a terminal.
    bar: ProgressBar,
    has_stdout: bool,
    /// Whether to leave out the tests that passed and were clean.
    is_quiet: bool,
}

impl Progress {
    pub fn new(tests: usize, emits: &[Emit], is_quiet: bool) -> Self {
        let style =
            ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:30}] {pos}/{len} {elapsed}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::new(tests as u64).with_style(style).with_prefix("Checking");
        bar.enable_steady_tick(std::time::Duration::from_millis(500));
        Self { bar, has_stdout: !emit::takes_stdout(emits), is_quiet }
    }

    pub fn advance(&self, tests: u64) {
        self.bar.inc(tests);
    }

    /// Shows the verdict of each test of one executable.
    pub fn show(&self, suite: &str, checked: &Checked) {
        let mut findings = HashMap::<&str, u64>::new();
        for test in checked.report.findings.iter().filter_map(|it| it.test.as_deref()) {
            *findings.entry(test).or_default() += 1;
        }
        let mut text = String::new();
        for test in &checked.report.tests {
            let (style, outcome) = match test.outcome {
                Outcome::Passed => (GOOD, "ok"),
                Outcome::Failed => (BAD, "FAILED"),
                Outcome::TimedOut => (BAD, "TIMED OUT"),
                Outcome::Ignored => (WARN, "ignored"),
                _ => (WARN, "not run"),
            };
            let verdict = match findings
                .get(&*test.name)
                .map(|&count| counted(count, "FINDING").replace('s', "S"))
            {
                Some(count) if test.outcome == Outcome::Passed => format!("{BAD}{count}{BAD:#}"),
                Some(count) => format!("{BAD}{outcome}, {count}{BAD:#}"),
                None if self.is_quiet && style != BAD => continue,
                None => format!("{style}{outcome}{style:#}"),
            };
            let _ = writeln!(text, "test {} ... {verdict}", one_line(&test.name));
        }
        for test in
            checked.report.tests.iter().filter(|_| checked.printed.iter().all(Vec::is_empty))
        {
            if let Some(output) = test.output.as_deref().map(str::trim).filter(|it| !it.is_empty())
            {
                let _ =
                    writeln!(text, "\n---- {} ----\n{}", one_line(&test.name), printable(output));
            }
        }
        self.bar.suspend(|| {
            let [stdout, stderr] = &checked.printed;
            let _ = if self.has_stdout {
                io::stdout().write_all(stdout).and_then(|()| io::stdout().flush())
            } else {
                io::stderr().write_all(stdout)
            };
            let _ = io::stderr().write_all(stderr);
            if !text.is_empty() {
                let _ = write!(anstream::stderr(), "\n{BOLD}{}{BOLD:#}\n{text}", one_line(suite));
            }
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

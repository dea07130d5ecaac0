//! The progress bar and the test results that are shown while tests run.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write as _};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use grindmark_report::{Outcome, Report};
use indicatif::{ProgressBar, ProgressStyle, WeakProgressBar};

use super::sentence::counted;
use super::{BAD, BOLD, GOOD, WARN, one_line, printable};

pub struct Progress {
    /// The bar is drawn only on a terminal.
    bar: ProgressBar,
    has_stdout: bool,
    /// Whether to leave out the tests that passed and were clean.
    is_quiet: bool,
    running: Arc<Running>,
}

/// The test that each worker is checking, and since when.
type Running = Mutex<HashMap<ThreadId, (String, Instant)>>;

/// How often a log that is no terminal hears which tests are running.
const HEARTBEAT: Duration = Duration::from_secs(30);

/// Says now and then which tests are running, until the `Progress` is dropped.
fn beat(running: &Weak<Running>, bar: &WeakProgressBar) {
    while let ((), Some(running), Some(bar)) =
        (thread::sleep(HEARTBEAT), running.upgrade(), bar.upgrade())
    {
        let running = running.lock().unwrap_or_else(PoisonError::into_inner);
        let mut tests = Vec::from_iter(
            running
                .values()
                .map(|(name, since)| format!("{name} (for {} s)", since.elapsed().as_secs())),
        );
        tests.sort();
        if !tests.is_empty() {
            let total = bar.length().unwrap_or(0);
            super::say_note(&format!(
                "{} of {total} tests done; running {}",
                bar.position(),
                one_line(&tests.join(", "))
            ));
        }
    }
}

impl Progress {
    /// `tests` is the number of tests to run. Pass `None` to hide the bar.
    pub fn new(tests: Option<usize>, has_stdout: bool, is_quiet: bool) -> Self {
        let style =
            ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:30}] {pos}/{len} {elapsed}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = tests.map_or_else(ProgressBar::hidden, |it| ProgressBar::new(it as u64));
        let bar = bar.with_style(style).with_prefix("Checking");
        bar.enable_steady_tick(Duration::from_millis(500));
        let running = Arc::default();
        if tests.is_some() && bar.is_hidden() {
            let (running, bar) = (Arc::downgrade(&running), bar.downgrade());
            thread::spawn(move || beat(&running, &bar));
        }
        Self { bar, has_stdout, is_quiet, running }
    }

    /// Records which test the calling thread is checking.
    pub fn set_running(&self, test: Option<String>) {
        let (mut running, worker) =
            (self.running.lock().unwrap_or_else(PoisonError::into_inner), thread::current().id());
        let earlier = running.remove(&worker).filter(|it| Some(&it.0) == test.as_ref());
        running.extend(test.map(|it| (worker, earlier.unwrap_or((it, Instant::now())))));
    }

    pub fn advance(&self, tests: u64) {
        self.bar.inc(tests);
    }

    /// Prints `sentence` to announce a rerun, and adds `tests` to the bar's total.
    pub fn announce(&self, tests: u64, sentence: &str) {
        self.bar.inc_length(tests);
        self.bar.suspend(|| super::say_note(sentence));
    }

    /// Prints the output that one executable's tests `printed`, and then the verdict of each test.
    pub fn show(&self, suite: &str, report: &Report, printed: [impl Read; 3]) {
        let mut findings = HashMap::<&str, u64>::new();
        for test in report.findings.iter().filter_map(|it| it.test.as_deref()) {
            *findings.entry(test).or_default() += 1;
        }
        let mut text = String::new();
        for test in &report.tests {
            let (style, outcome) = match test.outcome {
                Outcome::Passed => (GOOD, "ok"),
                Outcome::Failed => (BAD, "FAILED"),
                Outcome::TimedOut => (BAD, "TIMED OUT"),
                Outcome::Interrupted => (BAD, "INTERRUPTED"),
                Outcome::Ignored => (WARN, "ignored"),
                Outcome::Skipped => (WARN, "skipped"),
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
        self.bar.suspend(|| {
            let has_printed = print_output(printed, self.has_stdout);
            let mut out = io::BufWriter::new(anstream::stderr());
            if !text.is_empty() {
                let _ = write!(out, "\n{BOLD}{}{BOLD:#}\n{text}", one_line(suite));
            }
            for test in report.tests.iter().filter(|_| !has_printed) {
                if let Some(output) =
                    test.output.as_deref().map(str::trim).filter(|it| !it.is_empty())
                {
                    let _ = writeln!(
                        out,
                        "\n---- {} ----\n{}",
                        one_line(&test.name),
                        printable(output)
                    );
                }
            }
        });
    }
}

/// Prints a program's captured standard output, standard error and client-request messages. Its standard output
/// goes to our standard error unless `has_stdout`. Returns whether there was anything to print.
pub fn print_output([mut stdout, mut stderr, messages]: [impl Read; 3], has_stdout: bool) -> bool {
    let mut bytes = match has_stdout {
        true => io::copy(&mut stdout, &mut io::stdout())
            .and_then(|it| io::stdout().flush().map(|()| it)),
        false => io::copy(&mut stdout, &mut io::stderr()),
    }
    .unwrap_or(0);
    bytes += io::copy(&mut stderr, &mut io::stderr()).unwrap_or(0);
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        let line = printable(&format!("\n{}", String::from_utf8_lossy(&line)));
        let _ = writeln!(io::stderr(), "{}", &line[1..]);
        bytes += 1;
    }
    bytes > 0
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

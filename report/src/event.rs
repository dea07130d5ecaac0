//! The events that the log parsers produce.

use crate::{Finding, Frame, LeakKind, Report};

pub(crate) const MOST_RECORD_LINES: usize = 10_000;
pub(crate) const MOST_DISTINCT: usize = 100_000;
/// Part of the message that a failed `new` prints. See `ALLOC_or_BOMB` in Valgrind's `vg_replace_malloc.c`.
pub(crate) const NEW_CANT_THROW: &str = "cannot throw exceptions and so is aborting";

/// One item read from a log. Events are delivered in the log's order.
///
/// ```
/// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
/// grindmark_report::read_events(log.as_bytes(), |event| {
///     if let grindmark_report::Event::Killed { signal, .. } = event {
///         println!("ended by {signal}");
///     }
/// });
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// An error, a leak of any kind, or a crash.
    #[non_exhaustive]
    Record {
        /// The contents of the record.
        finding: Box<Finding>,
        /// Valgrind's number for the thread. Only XML logs have it.
        thread: Option<u32>,
    },
    /// An XML log has named the program that Valgrind is running.
    #[non_exhaustive]
    Started {
        /// The path that was used to start the program.
        program: String,
    },
    /// A record that the tool does not count as an error.
    Warning(Box<Finding>),
    /// An error that was reported earlier occurred more times than the log printed it.
    #[non_exhaustive]
    Repeats {
        /// The record's [`Finding::identity`].
        identity: u64,
        /// The number of occurrences to add to the earlier record's count.
        more: u64,
    },
    /// The log counts an error but has no record of it. A forked child's log does so for the parent's errors.
    #[non_exhaustive]
    Unshown {
        /// How many times the error occurred.
        count: u64,
    },
    /// A message printed by a client request. From a text log, only grindmark's own messages are reported.
    #[non_exhaustive]
    Message {
        /// Valgrind's number for the thread.
        thread: Option<u32>,
        /// The message, without its trailing newline.
        text: String,
        /// The stack, if the request asked for one.
        stack: Vec<Frame>,
    },
    /// A monitor command's description of an address, in the finding's `related`. Only text logs have these.
    Description(Box<Finding>),
    /// A signal has ended a process.
    #[non_exhaustive]
    Killed {
        /// Such as `SIGABRT`.
        signal: String,
        /// Whether the crash was also reported as a finding, in the preceding [`Event::Record`].
        is_finding: bool,
        /// Where the thread that got the signal was. Empty if the signal is a finding, which has the stack.
        stack: Vec<Frame>,
    },
    /// A process's log has ended normally, so it was not cut short.
    #[non_exhaustive]
    End {
        /// The number of errors in the log's summary, or `None` if there is no summary.
        errors: Option<u64>,
        /// The kinds of leak that this process counted as errors.
        leak_kinds: Vec<LeakKind>,
    },
    /// A suppression rule has hidden some records.
    #[non_exhaustive]
    Suppressed {
        /// The rule's name.
        rule: String,
        /// How many records the rule hid.
        count: u64,
    },
    /// Valgrind could not grow a thread's stack. Its XML shows only the `SIGSEGV` that follows.
    StackOverflow,
    /// Valgrind met an instruction that it does not know, and raises `SIGILL`. Holds Valgrind's message.
    UnknownInstruction(String),
    /// Valgrind has warned of an ioctl that it has no description of.
    UnhandledIoctl,
    /// Valgrind has warned of a very large mapping.
    LargeRange,
    /// Information for the user that does not make the report incomplete.
    Note(String),
    /// The checking tool itself has failed. The tool's summary counts this failure as one error.
    ToolError(String),
    /// Valgrind has ended the program early. The next event is the [`Event::Problem`] that says why.
    ValgrindGaveUp,
    /// A tracker has left something unchecked. The next event is the [`Event::Problem`] that says what.
    TrackerGaveUp,
    /// The log lacks something or contradicts itself, or Valgrind or a tracker has given up.
    Problem(String),
    /// The input is a JSON report that was saved earlier, and not a log.
    Stored(Box<Report>),
}

/// Sends a client request's message to `sink`. The message becomes an [`Event::Problem`] if it says that a
/// tracker left something unchecked, or that Valgrind's `operator new` is aborting the program.
pub(crate) fn send_message(
    thread: Option<u32>,
    text: String,
    stack: Vec<Frame>,
    sink: Sink<'_>,
) -> Result<(), Stop> {
    let starts = ["grindmark: not checked: ", "grindmark: out of memory"];
    if text.trim_start().starts_with(NEW_CANT_THROW) {
        sink(Event::ValgrindGaveUp)?;
        sink(Event::Problem(
            "Valgrind stopped the program, as `new` failed and Valgrind's `new` can't throw \
             std::bad_alloc. Leave that allocation out under Valgrind, or use `new (std::nothrow)`."
                .into(),
        ))
    } else if starts.iter().any(|it| text.starts_with(it)) {
        sink(Event::TrackerGaveUp)?;
        sink(Event::Problem(text))
    } else {
        sink(Event::Message { thread, text, stack })
    }
}

/// Why reading stopped early.
pub(crate) type Stop = String;

/// A callback that receives events. It returns an error to stop the reading.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Event) -> Result<(), Stop>;

/// Adds one to a record's line count, and fails if the count exceeds `MOST_RECORD_LINES`.
pub(crate) fn grow(lines: &mut usize) -> Result<(), Stop> {
    *lines += 1;
    match *lines > MOST_RECORD_LINES {
        true => Err(format!("a record has more than {MOST_RECORD_LINES} frames and notes")),
        false => Ok(()),
    }
}

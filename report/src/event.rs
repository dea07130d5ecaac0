//! What the parsers produce.

use crate::{Finding, Frame, LeakKind, Report};

pub(crate) const MOST_RECORD_LINES: usize = 10_000;
pub(crate) const MOST_DISTINCT: usize = 100_000;
/// From `ALLOC_or_BOMB` in Valgrind's `vg_replace_malloc.c`.
pub(crate) const NEW_CANT_THROW: &str = "cannot throw exceptions and so is aborting";

/// One thing that a log says, in the order that it says it.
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
        /// What it says.
        finding: Box<Finding>,
        /// Valgrind's number for the thread, in XML.
        thread: Option<u32>,
    },
    /// An XML log has named its program.
    #[non_exhaustive]
    Started {
        /// The path that it was started by.
        program: String,
    },
    /// A record that the tool does not count as an error.
    Warning(Box<Finding>),
    /// A record has happened more often than it was shown.
    #[non_exhaustive]
    Repeats {
        /// The record's [`Finding::identity`].
        identity: u64,
        /// How many more times.
        more: u64,
    },
    /// The log counts a record that it does not show, as a forked child's does for its parent's.
    #[non_exhaustive]
    Unshown {
        /// How often it has happened.
        count: u64,
    },
    /// A client request's message. Of a text log's messages, only grindmark's own are passed on.
    #[non_exhaustive]
    Message {
        /// Valgrind's number for the thread.
        thread: Option<u32>,
        /// Without its last line end.
        text: String,
        /// The stack, if the request asked for one.
        stack: Vec<Frame>,
    },
    /// What a monitor command has said of an address, which is always text. Its words are in `related`.
    Description(Box<Finding>),
    /// A signal has ended a process.
    #[non_exhaustive]
    Killed {
        /// Such as `SIGABRT`.
        signal: String,
        /// Whether a record accounts for it.
        is_finding: bool,
    },
    /// A process's log has come to its proper end.
    #[non_exhaustive]
    End {
        /// How many errors its summary counts, if it has one.
        errors: Option<u64>,
        /// The kinds of leak that it counts as errors.
        leak_kinds: Vec<LeakKind>,
    },
    /// A rule has hidden some records.
    #[non_exhaustive]
    Suppressed {
        /// The rule's name.
        rule: String,
        /// How many.
        count: u64,
    },
    /// Valgrind could not grow a thread's stack. Its XML shows only the `SIGSEGV` that follows.
    StackOverflow,
    /// Valgrind has met an instruction that it does not know, and raises `SIGILL`. These are its words.
    UnknownInstruction(String),
    /// Valgrind has warned of an ioctl that it has no description of.
    UnhandledIoctl,
    /// Valgrind has warned of a very large mapping.
    LargeRange,
    /// Something that a reader should know.
    Note(String),
    /// The checking tool itself has failed. Its summary counts that as an error.
    ToolError(String),
    /// Valgrind has ended the program early. The next event is the [`Event::Problem`] that says why.
    ValgrindGaveUp,
    /// A tracker has left something unchecked. The next event is the [`Event::Problem`] that says what.
    TrackerGaveUp,
    /// The log lacks something or contradicts itself, or Valgrind or a tracker has given up.
    Problem(String),
    /// The input is a stored report.
    Stored(Box<Report>),
}

/// Passes on a client's message. It is a problem if a tracker says that it could not check, or if
/// Valgrind's `operator new` says that it ends the program.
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

/// Takes events. An error stops the reading.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Event) -> Result<(), Stop>;

/// Counts one more line of a record.
pub(crate) fn grow(lines: &mut usize) -> Result<(), Stop> {
    *lines += 1;
    match *lines > MOST_RECORD_LINES {
        true => Err(format!("a record has more than {MOST_RECORD_LINES} frames and notes")),
        false => Ok(()),
    }
}

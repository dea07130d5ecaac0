//! Sends each line of a log to the right parser. One file can mix the output of several tools and formats.

use std::io::Read;

use crate::event::{Sink, Stop};
use crate::lines::Lines;
use crate::{Event, Report, asan, sanitizer, valgrind};

/// The problem that an input has if no checker wrote any of it.
pub const NO_OUTPUT: &str =
    "nothing was checked: this has no output of Valgrind, AddressSanitizer or compute-sanitizer";

/// Reads a log and calls `each` with every event, in order. Repeated records are not merged.
///
/// If the input is not a log, or exceeds a size limit, the last event is an [`Event::Problem`].
///
/// ```
/// # let log = "==7== Invalid read of size 4\n==7==    at 0x1: main (main.c:5)\n";
/// let mut events = Vec::new();
/// grindmark_report::read_events(log.as_bytes(), |event| events.push(event));
/// assert!(!events.is_empty());
/// ```
pub fn read_events(input: impl Read, mut each: impl FnMut(Event)) {
    let result = try_read(input, &mut |event| {
        each(event);
        Ok(())
    });
    result.unwrap_or_else(|stop| each(Event::Problem(stop)));
}

pub(crate) fn try_read(input: impl Read, sink: Sink<'_>) -> Result<(), Stop> {
    let mut lines = Lines::new(input)?;
    if lines.starts_as_json() {
        return read_stored(lines, sink);
    }
    let (mut valgrind, mut sanitizer) = (valgrind::Text::default(), sanitizer::Text::default());
    let mut asan = asan::Text::default();
    let mut xml: Option<valgrind::Document> = None;
    let mut read_all = || {
        while let Some(line) = lines.next()? {
            // ASan's lines start like Valgrind's, so it goes first.
            if asan.take(line, sink)? || valgrind.take(line, sink)? || sanitizer.take(line, sink)? {
                continue;
            }
            if line.contains("<valgrindoutput>") {
                lines.unread();
                xml.insert(valgrind::Document::default()).read(&mut lines, sink)?;
            } else if let Some(document) =
                xml.as_mut().filter(|_| valgrind::Document::goes_on_with(line))
            {
                lines.unread();
                document.resume(&mut lines, sink)?;
            }
        }
        Ok(())
    };
    let result = read_all().map_err(|stop: Stop| format!("reading stopped: {stop}"));
    let has_text = asan.finish(sink)? | valgrind.finish(sink)? | sanitizer.finish(sink)?;
    result?;
    match xml.is_some() || has_text {
        true => Ok(()),
        false => Err(NO_OUTPUT.into()),
    }
}

fn read_stored(lines: Lines<'_>, sink: Sink<'_>) -> Result<(), Stop> {
    let bad = |error: serde_json::Error| format!("this is JSON, but not a report: {error}");
    let json: serde_json::Value = serde_json::from_reader(lines.into_input()).map_err(bad)?;
    match json["version"].as_u64() {
        Some(version) if version > Report::VERSION.into() => {
            Err(format!("this report is of version {version}, which needs a newer release"))
        }
        _ => sink(Event::Stored(serde_json::from_value(json).map_err(bad)?)),
    }
}

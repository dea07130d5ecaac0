//! Reads the lines that a tracker logs for `GRINDMARK_WATCH`.

use std::collections::VecDeque;
use std::fmt::Write;

use grindmark_report::Frame;

use crate::tool::Reused;
use crate::tool::valgrind::hook::marks::is_in_hook;

pub const VARIABLE: &str = "GRINDMARK_WATCH";
/// How many events to show when the user sets `GRINDMARK_WATCH` and no finding is at a watched address.
const MOST_EVENTS: usize = 20;

/// Returns a `GRINDMARK_WATCH` value that watches `addresses`, and asks which regions have reused bytes.
pub fn setting(addresses: &[u64]) -> String {
    addresses.iter().fold("reuse".into(), |words, address| format!("{words},{address:#x}"))
}

/// The `GRINDMARK_WATCH` output of one process.
#[derive(Default)]
pub struct Watched {
    pub reused: Reused,
    latest_events: VecDeque<String>,
}

impl Watched {
    /// Records the client message `text` if it is `GRINDMARK_WATCH` output, and returns whether it was.
    pub fn take(&mut self, text: &str, stack: &[Frame]) -> bool {
        if let Some(range) = text.strip_prefix("grindmark: watch: reuse in 0x") {
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            self.reused
                .0
                .extend(range.split_once("..0x").and_then(|it| Some(hex(it.0)?..hex(it.1)?)));
        } else if let Some(event) = text.strip_prefix("grindmark: watch ") {
            self.latest_events.drain(..self.latest_events.len().saturating_sub(MOST_EVENTS - 1));
            self.latest_events.push_back(with_stack(event.into(), &stack[..stack.len().min(10)]));
        } else {
            return false;
        }
        true
    }

    pub fn as_note(&self) -> Option<String> {
        let events = Vec::from_iter(self.latest_events.iter().map(String::as_str)).join("\n");
        (!events.is_empty()).then(|| format!("the latest events of {VARIABLE}:\n{events}"))
    }
}

/// Appends a line to `text` for each frame of `stack`, except the hook's frames.
pub fn with_stack(mut text: String, stack: &[Frame]) -> String {
    for frame in stack.iter().filter(|it| !is_in_hook(it)) {
        let _ = write!(text, "\n    {}", frame.function.as_deref().unwrap_or("?"));
        if let Some((file, line)) = frame.file.as_ref().zip(frame.line) {
            let _ = write!(text, " ({file}:{line})");
        }
    }
    text
}

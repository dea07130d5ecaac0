//! Logs each event at the addresses in `GRINDMARK_WATCH`. The report crate parses these lines.
//!
//! ```text
//! grindmark: watch 0x5008: born, 24 bytes at 0x5000          a stack follows, under the object's name
//! grindmark: watch 0x5008: moved in, 24 bytes at 0x5000, from 0x9000
//! grindmark: watch: reuse in 0x5000..0x8000
//! ```

use core::ffi::CStr;
use core::fmt::{self, Write};

use super::plan::Planner;
use crate::names::Fate;
use crate::support::context::Locked;
use crate::support::table::Table;
use crate::sys::{RequestStub, os};
use crate::tools::valgrind;
use crate::tracker::ledger::Extent;

const MOST_ADDRESSES: usize = 16;
/// The number of line buffers. One plan needs fewer, as a move logs at most three events per address.
const LINES: usize = 4 * MOST_ADDRESSES;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Born,
    Arrived { from: usize },
    Resized,
    Renamed,
    Died(Fate),
}

#[derive(Clone, Copy)]
struct Line {
    bytes: [u8; 160],
    len: usize,
}

impl Line {
    const EMPTY: Self = Self { bytes: [0; 160], len: 0 };
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..self.len + text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}

pub(super) struct Watch {
    has_read_variable: bool,
    /// The watched addresses, with their bits inverted so that they don't keep their objects reachable.
    addresses: Table<usize>,
    logs_reuse: bool,
    /// A ring of buffers, which hold each line until its print request has been made.
    lines: Table<Line>,
    used: usize,
}

impl Watch {
    pub(super) const fn new() -> Self {
        Self {
            has_read_variable: false,
            addresses: Table::new(),
            logs_reuse: false,
            lines: Table::new(),
            used: 0,
        }
    }

    pub(super) fn supply(&mut self, _: Locked<'_>) -> Option<()> {
        if core::mem::replace(&mut self.has_read_variable, true) {
            return Some(());
        }
        // Map these even if the variable is unset, so that setting it does not shift later mappings' addresses.
        self.lines.reserve(LINES)?;
        self.addresses.reserve(MOST_ADDRESSES)?;
        os::with_env(c"GRINDMARK_WATCH", |value| self.read(value)).unwrap_or(Some(()))
    }

    fn read(&mut self, value: &CStr) -> Option<()> {
        self.lines.resize(LINES, Line::EMPTY)?;
        let words = value.to_str().unwrap_or("?").split([',', ' ']).map(str::trim);
        for word in words.filter(|it| !it.is_empty()) {
            let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
            match usize::from_str_radix(digits, 16) {
                _ if word == "reuse" => self.logs_reuse = true,
                Ok(at) if self.addresses.len() < MOST_ADDRESSES => self.addresses.extend(&[!at])?,
                _ => valgrind::print(format_args!(
                    "grindmark: GRINDMARK_WATCH takes up to {MOST_ADDRESSES} addresses such as \
                     0x4a5b040, with commas between them. \"{word}\" is ignored."
                )),
            }
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn is_on(&self) -> bool {
        !self.addresses.is_empty()
    }

    /// Logs `event` for each watched address in `body`. `stub` puts the object's name in the stack trace.
    pub(super) fn log(
        &mut self,
        plan: &mut Planner,
        stub: RequestStub,
        body: Extent,
        event: Event,
    ) {
        let word = match event {
            Event::Born => "born",
            Event::Arrived { .. } => "moved in",
            Event::Resized => "resized",
            Event::Renamed => "renamed",
            Event::Died(fate) => fate.word().unwrap_or(""),
        };
        for number in 0..self.addresses.len() {
            let at = !self.addresses[number];
            if !(body.lo..body.hi).contains(&at) {
                continue;
            }
            let line = self.next_line();
            let _ = write!(
                line,
                "grindmark: watch {at:#x}: {word}, {} bytes at {:#x}",
                body.len(),
                body.lo
            );
            let _ = match event {
                Event::Arrived { from } => writeln!(line, ", from {from:#x}"),
                _ => line.write_char('\n'),
            };
            plan.print(Some(stub), line.bytes.as_ptr());
        }
    }

    /// Logs that `region` reuses memory. `cargo grind` then knows that a rerun may find an address's history.
    pub(super) fn log_reuse(&mut self, plan: &mut Planner, region: Extent) {
        if self.logs_reuse {
            let line = self.next_line();
            let _ = writeln!(line, "grindmark: watch: reuse in {:#x}..{:#x}", region.lo, region.hi);
            plan.print(None, line.bytes.as_ptr());
        }
    }

    fn next_line(&mut self) -> &mut Line {
        self.used += 1;
        let line = &mut self.lines[self.used % LINES];
        *line = Line::EMPTY;
        line
    }
}

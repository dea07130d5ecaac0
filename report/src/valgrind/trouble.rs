//! What Valgrind says when it is itself the trouble, and what can be done about that.

use crate::Event;
use crate::event::{Sink, Stop};

/// What Valgrind prints, with or without a process number, when it gives up.
const FATAL: [&str; 8] = [
    "the 'impossible' happened",
    "): Assertion '",
    "valgrind: Fatal error",
    "Valgrind's memory management: out of memory",
    "FATAL: ",
    "I'm not reporting any more",
    "VALGRIND INTERNAL ERROR",
    "Possibly corrupted debuginfo file",
];

const DWARF: &str = "This Valgrind can't read DWARF 5, the format of the program's debug \
    information. Use Valgrind 3.20 or later, or build with `-C dwarf-version=4` (`-gdwarf-4` for C).";

/// Words in Valgrind's reason, and the remedy.
const REMEDIES: [(&str, &str); 5] = [
    (
        "Max number of threads",
        "Raise Valgrind's --max-threads, as in `--valgrind-arg=--max-threads=10000`.",
    ),
    ("out of memory", "Give the program a smaller heap: Valgrind has about 128 GB of addresses."),
    ("VG_N_SEGMENTS", "The program has more mappings than Valgrind can hold. Make fewer."),
    ("reporting any more", "Run it again with --error-limit=no."),
    ("mc_leakcheck.c", "The program's memory pools or blocks may overlap."),
];

#[derive(Default)]
pub(super) struct Trouble {
    /// A fatal line whose reason is on the next.
    unfinished: Option<String>,
    has_met_dwarf_5: bool,
    pub(super) has_stopped: bool,
}

impl Trouble {
    /// Takes any line of a log. `is_valgrinds` says that it had Valgrind's prefix, which is gone.
    /// Returns whether the line was about trouble.
    pub(super) fn take(
        &mut self,
        line: &str,
        is_valgrinds: bool,
        sink: Sink<'_>,
    ) -> Result<bool, Stop> {
        let line = line.trim();
        if let Some(start) = self.unfinished.take_if(|_| !line.is_empty()) {
            self.stop(&format!("{start} {line}"), sink)?;
        } else if line.contains("### unhandled dwarf2 abbrev form code") {
            if !std::mem::replace(&mut self.has_met_dwarf_5, true) {
                sink(Event::Note(format!("stacks may lack names and lines. {DWARF}")))?;
            }
        } else if line.contains(": unhandled instruction") && !is_valgrinds {
            sink(Event::UnknownInstruction(line.into()))?;
        } else if is_valgrinds && line.starts_with("WARNING: unhandled") && line.contains("syscall")
        {
            sink(Event::Note(format!(
                "Valgrind lacks a system call, which failed with ENOSYS: \"{line}\". If the program \
                 needs it, use a newer Valgrind."
            )))?;
        } else if (is_valgrinds || ["valgrind: ", "Memcheck: "].iter().any(|it| line.contains(it)))
            && FATAL.iter().any(|words| line.contains(words))
        {
            match line.ends_with(':') {
                true => self.unfinished = Some(line.into()),
                false => self.stop(line, sink)?,
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) fn finish(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.unfinished.take().map_or(Ok(()), |it| self.stop(it.trim_end_matches(':'), sink))
    }

    fn stop(&mut self, reason: &str, sink: Sink<'_>) -> Result<(), Stop> {
        self.has_stopped = true;
        let remedy = match REMEDIES.iter().find(|(words, _)| reason.contains(words)) {
            Some((_, remedy)) => remedy,
            None if self.has_met_dwarf_5 => DWARF,
            None => "If the program has a finding, mend that first. Else try a newer Valgrind.",
        };
        sink(Event::Problem(format!("Valgrind stopped: \"{reason}\". {remedy}")))
    }
}

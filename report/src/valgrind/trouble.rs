//! Recognises the messages in which Valgrind reports its own failures, and suggests a remedy for each.

use crate::Event;
use crate::event::{Sink, Stop};

/// Phrases that Valgrind prints, with or without a pid prefix, when it gives up.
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

/// A `FATAL` line with no pid prefix counts as Valgrind's only if it contains one of these.
const SPEAKERS: [&str; 4] = ["valgrind: ", "Valgrind: ", "Memcheck: ", ":aspacem "];

/// Phrases that follow `valgrind: ` when Valgrind could not start a program, or has ended a forked child.
const REFUSALS: [&str; 13] = [
    ": No such file or directory",
    ": command not found",
    ": Permission denied",
    ": is a directory",
    ": cannot execute binary file",
    "Bad option: ",
    "Unknown option: ",
    "Cannot create ",
    "Couldn't create ",
    "failed to start tool",
    "failed in UME",
    "can't open interpreter",
    "Startup or configuration error",
];

/// Phrases that the dynamic loader or a sanitizer's runtime prints when it ends a program before `main`.
const NEVER_STARTED: [&str; 6] = [
    ": error while loading shared libraries: ",
    ": symbol lookup error: ",
    "' not found (required by ",
    "Error relocating ",
    "Error loading shared library ",
    "ASan runtime does not come first",
];

const CRASH: &str = "If the program has a finding, mend that first. Else try a newer Valgrind.";

const ZSTD: &str = "stacks lack names and lines. This Valgrind can't read debug sections that are \
    compressed with zstd. Use Valgrind 3.25 or later, or link with `--compress-debug-sections=zlib`.";

const DWARF: &str = "This Valgrind can't read DWARF 5, the format of the program's debug \
    information. Use Valgrind 3.20 or later, or build with `-C dwarf-version=4` (`-gdwarf-4` for C).";

/// Pairs of a phrase in Valgrind's failure message and the remedy that we suggest.
const REMEDIES: [(&str, &str); 8] = [
    ("Private file creation", "Lower the limit on descriptors, as with `ulimit -n 65536`."),
    (
        "Cannot create XML file",
        "A child can't open its log after setuid, chroot or a seccomp filter.",
    ),
    (
        "Cannot create log file",
        "A child can't open its log after setuid, chroot or a seccomp filter.",
    ),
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
    /// A fatal message that ended with a colon. Its reason is on the next line.
    unfinished: Option<String>,
    has_met_dwarf_5: bool,
    pub(super) has_stopped: bool,
}

impl Trouble {
    /// Checks one line of a log, and returns whether it reports a failure or limitation of Valgrind.
    /// `had_pid_prefix` says that the line had Valgrind's pid prefix, which the caller has removed.
    pub(super) fn take(
        &mut self,
        line: &str,
        had_pid_prefix: bool,
        sink: Sink<'_>,
    ) -> Result<bool, Stop> {
        let line = line.trim();
        if let Some(start) = self.unfinished.take_if(|_| !line.is_empty()) {
            self.stop(&format!("{start} {line}"), CRASH, sink)?;
        } else if line.contains("### unhandled dwarf2 abbrev form code") {
            if !std::mem::replace(&mut self.has_met_dwarf_5, true) {
                sink(Event::Note(format!("stacks may lack names and lines. {DWARF}")))?;
            }
        } else if line.ends_with("Compression type is unsupported") {
            sink(Event::Note(ZSTD.into()))?;
        } else if !had_pid_prefix && NEVER_STARTED.iter().any(|words| line.contains(words)) {
            sink(Event::Problem(format!("a program was ended before it had run: \"{line}\"")))?;
        } else if line.contains("valgrind: ") && REFUSALS.iter().any(|words| line.contains(words)) {
            self.stop(line, "That program was not checked.", sink)?;
        } else if line.contains(": unhandled instruction") && !had_pid_prefix {
            sink(Event::UnknownInstruction(line.into()))?;
        } else if had_pid_prefix
            && line.starts_with("WARNING: unhandled")
            && line.contains("syscall")
        {
            let call = system_call(line)
                .map_or("a system call".into(), |it| format!("the system call {it}"));
            sink(Event::Note(format!(
                "Valgrind lacks {call}, which failed with ENOSYS: \"{line}\". If no newer Valgrind has \
                 it, the program must do without it under Valgrind."
            )))?;
        } else if (had_pid_prefix || SPEAKERS.iter().any(|it| line.contains(it)))
            && FATAL.iter().any(|words| line.contains(words))
        {
            match line.ends_with(':') {
                true => self.unfinished = Some(line.into()),
                false => self.stop(line, CRASH, sink)?,
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) fn finish(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.unfinished.take().map_or(Ok(()), |it| self.stop(it.trim_end_matches(':'), CRASH, sink))
    }

    /// Reports that Valgrind gave up. `otherwise` is the remedy to suggest if we know none for `reason`.
    fn stop(&mut self, reason: &str, otherwise: &str, sink: Sink<'_>) -> Result<(), Stop> {
        self.has_stopped = true;
        let remedy = match REMEDIES.iter().find(|(words, _)| reason.contains(words)) {
            Some((_, remedy)) => remedy,
            None if self.has_met_dwarf_5 => DWARF,
            None => otherwise,
        };
        sink(Event::ValgrindGaveUp)?;
        sink(Event::Problem(format!("Valgrind stopped: \"{reason}\". {remedy}")))
    }
}

/// The name of the call in `WARNING: unhandled amd64-linux syscall: 317`.
fn system_call(line: &str) -> Option<&'static str> {
    let (start, number) = line.split_once("-linux syscall: ")?;
    let name_of = match start.rsplit(' ').next()? {
        "amd64" => syscall_numbers::x86_64::sys_call_name,
        "x86" => syscall_numbers::x86::sys_call_name,
        "arm64" => syscall_numbers::aarch64::sys_call_name,
        "arm" => syscall_numbers::arm::sys_call_name,
        "ppc64le" | "ppc64be" => syscall_numbers::powerpc64::sys_call_name,
        "riscv64" => syscall_numbers::riscv64::sys_call_name,
        "s390x" => syscall_numbers::s390x::sys_call_name,
        _ => return None,
    };
    name_of(number.split(' ').next()?.parse().ok()?)
}

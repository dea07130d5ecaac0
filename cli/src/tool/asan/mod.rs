//! AddressSanitizer, which is compiled into the program.
//!
//! It starts in milliseconds, so no hook tells tests apart. A finding's stack names its test, or fewer tests run
//! again, as for any other harness.

mod logs;

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use super::valgrind::hook::{self, Hook};
use super::{Binary, Finished, GlobalAllocator, Instrumentation, Observed, Pass, Session, Tool};
use crate::exit::{Error, Result};
use crate::findings::account::Evidence;
use crate::process::Invocation;
use crate::settings::Settings;
use logs::{End, Program};

pub const NAME: &str = "asan";
const VARIABLE: &str = "ASAN_OPTIONS";

/// These come after the user's own options, and so override them.
const OPTIONS: [&str; 14] = [
    // Go on after an error, and report each error even if an earlier test had it at the same place.
    "halt_on_error=0",
    "suppress_equal_pcs=0",
    // Keep the program's own status if it leaks, and have it fail if it crashes.
    "exitcode=0",
    "abort_on_error=1",
    // Have each program's log show that it started, and how it ended.
    "verbosity=1",
    "atexit=1",
    "handle_abort=1",
    // We read the debug information ourselves, and only if there is a finding.
    "symbolize=0",
    "stack_trace_format=DEFAULT",
    // Walk all stacks in one way, so that they can be compared.
    "fast_unwind_on_fatal=1",
    "print_summary=1",
    "print_legend=0",
    "color=never",
    "log_exe_name=1",
];
/// These come before the user's own.
const DEFAULTS: &str = "allocator_may_return_null=1:malloc_context_size=64:print_full_thread_history=0:handle_sigill=1";
const BLIND_SPOTS: &str = "AddressSanitizer does not see uninitialised values, lost objects inside a tracker's regions, \
    or accesses by code that was not rebuilt, such as Rust's standard library. Memcheck does.";

const INSTRUMENTATION: Instrumentation = Instrumentation {
    name: NAME,
    rust_flags: &[
        "-Zsanitizer=address",
        "-Zsanitizer-recover=address",
        "-Cforce-frame-pointers=yes",
        // A library that the program loads must be able to find the runtime.
        "-Clink-arg=-Wl,--export-dynamic-symbol=__asan_*,--export-dynamic-symbol=__lsan_*,--export-dynamic-symbol=__sanitizer_*",
    ],
    // The cc crate adds `-fsanitize=address` itself, for just the code that is not part of the build.
    c_flags: "-fsanitize-recover=address -fno-omit-frame-pointer",
};

pub struct Asan {
    searches_for_leaks: bool,
    /// For each executable whose global allocator has been probed: whether ASan sees its blocks.
    probed: Mutex<HashMap<PathBuf, bool>>,
}

impl Asan {
    pub fn new(settings: &Settings) -> Result<Self> {
        if settings.tool_arguments().next().is_some() {
            return Err(Error::usage(
                "--valgrind-arg is not for `--tool asan`. Put its options in ASAN_OPTIONS.",
            ));
        }
        Ok(Self { searches_for_leaks: !settings.leak_kinds().is_empty(), probed: Mutex::default() })
    }

    fn sees_heap(&self, invocation: &Invocation, binary: Binary) -> bool {
        let allocator = binary.global_allocator.filter(|it| *it != GlobalAllocator::System);
        let Some(allocator) = allocator.filter(|_| !binary.has_global_adapter) else { return true };
        let mut probed = self.probed.lock().unwrap_or_else(PoisonError::into_inner);
        *probed
            .entry(invocation.program.clone())
            .or_insert_with(|| probe(invocation, allocator).is_some())
    }
}

/// Has the hook call the global allocator and exit before `main`. Returns `None` unless ASan saw the blocks.
fn probe(invocation: &Invocation, allocator: GlobalAllocator) -> Option<()> {
    let ([allocate, free], hook) = (allocator.entries()?, Hook::write(hook::LIBRARY, None).ok()?);
    let mut command = invocation.command(&invocation.program);
    command.env("LD_PRELOAD", hook.preload()).env("GRIND_PROBE", format!("{allocate} {free}"));
    let said = command
        .env(VARIABLE, "verify_asan_link_order=0")
        .stdin(Stdio::null())
        .output()
        .ok()?
        .stdout;
    (said == b"seen\n").then_some(())
}

impl Tool for Asan {
    fn instrumentation(&self) -> Option<Instrumentation> {
        Some(INSTRUMENTATION)
    }

    fn prepare<'a>(
        &'a self,
        pass: Pass<'a>,
        folder: &Path,
    ) -> Result<(Command, Box<dyn Session + 'a>)> {
        let invocation = pass.invocation;
        let mut options = OsString::from(DEFAULTS);
        invocation.variable(VARIABLE).into_iter().for_each(|it| options.extend([":".as_ref(), it]));
        options.push(format!(
            ":{}:detect_leaks={}:log_path=",
            OPTIONS.join(":"),
            u8::from(self.searches_for_leaks)
        ));
        let quote = if folder.to_string_lossy().contains('"') { "'" } else { "\"" };
        options.extend([quote.as_ref(), folder.join(logs::NAME).as_os_str(), quote.as_ref()]);
        let mut command = invocation.command(&invocation.program);
        // `LSAN_OPTIONS` would override ours.
        let own_leak_options = invocation
            .variable("LSAN_OPTIONS")
            .map(|it| OsString::from_iter([it, ":".as_ref(), &options]));
        command
            .args(&invocation.arguments)
            .envs(own_leak_options.map(|it| ("LSAN_OPTIONS", it)))
            .env(VARIABLE, options);
        Ok((
            command,
            Box::new(AsanSession {
                asan: self,
                pass,
                folder: folder.into(),
                flood: logs::Flood::default(),
            }),
        ))
    }

    fn refusal(&self, name: &str, binary: Binary) -> Option<String> {
        // A script or a tool such as make may go on to start instrumented programs. Their logs will show that.
        let is_rust_or_alone = binary.global_allocator.is_some() || !binary.may_start_programs;
        (!binary.has_asan && is_rust_or_alone).then(|| not_instrumented(name))
    }

    fn starts_quickly(&self) -> bool {
        true
    }

    fn supports_trackers(&self) -> bool {
        true
    }
}

fn not_instrumented(name: &str) -> String {
    format!(
        "{name} is not built with AddressSanitizer, so nothing was checked. Use `cargo grind test` or `run`, or \
         compile and link it with `-fsanitize=address -fsanitize-recover=address`."
    )
}

struct AsanSession<'a> {
    asan: &'a Asan,
    pass: Pass<'a>,
    folder: PathBuf,
    flood: logs::Flood,
}

impl Session for AsanSession<'_> {
    fn poll(&self) {
        self.flood.end_if_too_long(&self.folder);
    }

    fn read(self: Box<Self>, finished: Finished) -> Result<Observed> {
        let (pass, name) = (self.pass, self.pass.invocation.name());
        let (main, logs) = (finished.process, logs::read(finished.folder.path(), pass.checker));
        let mut observed = Observed::new(finished);
        let main_ends = || logs.programs.iter().filter(|it| it.process == main).map(|it| &it.end);
        // ASan aborts after any crash, so only its log has the first signal.
        let logged_signal = main_ends().find_map(|end| match end {
            End::Signalled(signal) => Some(signal.clone()),
            _ => None,
        });
        let signal = observed.finished.ending.status.signal();
        observed.signal = logged_signal.or(signal.map(|it| format!("signal {it}")));
        observed.lacks_leak_search =
            self.asan.searches_for_leaks && main_ends().any(|it| *it != End::Exited);
        // If the main process has died of a signal, its status shows that the run has failed.
        let unsearched = logs
            .programs
            .iter()
            .find(|it| it.end == End::Unknown && self.asan.searches_for_leaks && signal.is_none());
        observed.evidence = match unsearched {
            _ if self.flood.has_ended_a_process() => Evidence::Lacking(format!(
                "a process of {name} was stopped, as its errors filled a log of 64 MB"
            )),
            _ if logs.programs.is_empty() => Evidence::Lacking(not_instrumented(&name)),
            _ if signal == Some(libc::SIGKILL) => Evidence::Lacking(format!("{name} was killed")),
            Some(Program { name, .. }) => Evidence::Lacking(format!(
                "{name} ended without running its exit handlers, so it was not searched for leaks. End it with \
                 `exit`, and not with `_exit`, `exec` or a signal, or pass `--leak-kinds none`."
            )),
            None => Evidence::Checked(observed.status),
        };
        observed.heap_unseen_reason = (!self.asan.sees_heap(pass.invocation, pass.binary)).then(|| {
            format!(
                "{name} has a global allocator whose blocks AddressSanitizer can't see. Wrap it in `grindmark::Global`, \
                 or use Memcheck."
            )
        });
        (observed.sightings, observed.report) = (logs.sightings, logs.report);
        observed.report.add_note(BLIND_SPOTS);
        Ok(observed)
    }
}

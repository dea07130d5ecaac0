//! Finds out whether Memcheck can see an executable's heap. If not, a run with no finding proves nothing.

use std::sync::PoisonError;
use std::time::Duration;

use super::{Kind, Valgrind};
use crate::instrument::allocators;
use crate::process::interrupt;
use crate::tool::{GlobalAllocator, Pass, Purpose, Streams, Subject, Tool};

const PROBE_LIMIT: Duration = Duration::from_secs(600);
const REMEDY: &str = "Wrap it in `grindmark::Global`, describe its C functions with --allocator, or use the \
    system's allocator in this build.";

/// Returns the reason why Memcheck can't see the heap of the pass's executable, or `None` if it can.
/// `hook_saw_heap` is the result of the hook's own check, if the pass's log has one.
pub fn unseen_reason(
    valgrind: &Valgrind,
    pass: Pass<'_>,
    hook_saw_heap: Option<bool>,
) -> Option<String> {
    let (name, binary) = (pass.invocation.name(), pass.binary);
    if valgrind.kind != Kind::Memcheck || binary.is_static {
        return valgrind.refusal(&name, binary);
    }
    let is_served = |it: &str| {
        valgrind.allocators.is_served_in(it, &pass.invocation.folder.join(&pass.invocation.program))
    };
    let is_unseen = match (binary.global_allocator, binary.allocator) {
        _ if pass.purpose == Purpose::AllocatorProbe => hook_saw_heap != Some(true),
        _ if hook_saw_heap == Some(false) => true,
        (Some(it), _) if it.entries().is_some() && binary.takes_hook => {
            !probe(valgrind, pass) && !interrupt::is_requested()
        }
        (Some(GlobalAllocator::Described(it, _)), _) => !is_served(it),
        (Some(GlobalAllocator::Custom(None)), _) if !binary.has_global_adapter => {
            return Some(format!(
                "{name} has a global allocator that was inlined, so nothing shows that Memcheck sees its blocks. \
                 Build it without LTO, or with `cargo grind test` or `cargo grind run`."
            ));
        }
        // In a test harness, the hook has looked at a real block.
        (_, Some(_)) if matches!(pass.subject, Subject::Harness(_)) || binary.defines_malloc => {
            false
        }
        (_, Some(it)) if valgrind.allocators.is_described(it) && !is_served(it) => {
            return Some(format!(
                "{name} has {it} in it, but no symbols for its functions. Build it unstripped."
            ));
        }
        (_, Some(it)) if !allocators::is_name(it.as_ref()) => {
            return Some(format!(
                "{name} has {it} in it, whose blocks Memcheck can't see. {REMEDY}"
            ));
        }
        _ => binary.never_imports_realloc,
    };
    is_unseen
        .then(|| format!("{name} has a global allocator whose blocks Memcheck can't see. {REMEDY}"))
}

/// Returns whether Memcheck sees the global allocator's blocks. To find out, runs the executable in a separate
/// process, in which the hook calls the allocator and exits before `main`.
fn probe(valgrind: &Valgrind, pass: Pass<'_>) -> bool {
    let probed = || valgrind.probed.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&is_seen) = probed().get(&pass.invocation.program) {
        return is_seen;
    }
    let (subject, purpose) = (Subject::Test("the allocator"), Purpose::AllocatorProbe);
    let probing =
        Pass { subject, purpose, streams: Streams::Captured, allowance: Some(PROBE_LIMIT), ..pass };
    let is_seen = probing.run().is_ok_and(|it| it.heap_unseen_reason.is_none());
    probed().insert(pass.invocation.program.clone(), is_seen);
    is_seen
}

//! Finds out whether Memcheck can see an executable's heap. If not, a run with no finding proves nothing.

use std::sync::PoisonError;

use super::{Kind, Valgrind};
use crate::tool::{Pass, Purpose, Streams, Subject, Tool};

const REMEDY: &str = "Wrap it in `grindmark::Global`, or use the system's allocator in this build.";

/// Why Memcheck misses errors in the heap of the pass's executable, if so. `hook_saw_heap` is what the
/// hook has said about that in the pass's log.
pub fn unseen_reason(
    valgrind: &Valgrind,
    pass: Pass<'_>,
    hook_saw_heap: Option<bool>,
) -> Option<String> {
    let (name, binary) = (pass.invocation.name(), pass.binary);
    if valgrind.kind != Kind::Memcheck || binary.is_static {
        return valgrind.refusal(&name, binary);
    }
    let is_unseen = match (binary.global_allocator.filter(|_| binary.takes_hook), binary.allocator)
    {
        _ if pass.purpose == Purpose::AllocatorProbe => hook_saw_heap != Some(true),
        (Some(_), _) => !probe(valgrind, pass),
        // In a harness, the hook looks at a real block instead.
        (None, Some(it)) if !matches!(pass.subject, Subject::Harness(_)) => {
            return Some(format!(
                "{name} has {it} in it, whose blocks Memcheck can't see. {REMEDY}"
            ));
        }
        (None, _) => binary.shuns_malloc || hook_saw_heap == Some(false),
    };
    is_unseen
        .then(|| format!("{name} has a global allocator whose blocks Memcheck can't see. {REMEDY}"))
}

/// Has the hook call the allocator, in a process of its own that never gets to `main`. Returns whether
/// Memcheck saw the blocks.
fn probe(valgrind: &Valgrind, pass: Pass<'_>) -> bool {
    let probed = || valgrind.probed.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&is_seen) = probed().get(&pass.invocation.program) {
        return is_seen;
    }
    let (subject, purpose) = (Subject::Test("the allocator"), Purpose::AllocatorProbe);
    let probing = Pass { subject, purpose, streams: Streams::Captured, allowance: None, ..pass };
    let is_seen = probing.run().is_ok_and(|it| it.heap_unseen_reason.is_none());
    probed().insert(pass.invocation.program.clone(), is_seen);
    is_seen
}

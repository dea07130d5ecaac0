//! Whether Memcheck can see an executable's heap. If not, a run with no finding proves nothing.

use std::io;
use std::sync::PoisonError;
use std::time::Duration;

use super::pass::Pass;
use super::trace::{Messages, Reader};
use super::{Binary, Checker, Invocation, logs};

const REMEDY: &str = "Wrap it in `grindmark::Global`, or use the system's allocator in this build.";

pub fn unseen_allocator(name: &str) -> String {
    format!("{name} has a global allocator whose blocks Memcheck can't see. {REMEDY}")
}

/// Why Memcheck misses errors in its heap, if so. `is_harness` says that the hook will look too.
pub fn blindness(
    checker: &Checker,
    invocation: &Invocation,
    binary: Binary,
    is_harness: bool,
) -> Option<String> {
    let name = invocation.name();
    if !checker.is_memcheck() || binary.is_static {
        return checker.refusal(&name, binary);
    }
    match (binary.global_allocator.filter(|_| binary.takes_hook), binary.allocator) {
        (Some(offsets), _) => {
            (!is_seen(checker, invocation, binary, offsets)).then(|| unseen_allocator(&name))
        }
        (None, Some(it)) if !is_harness => {
            Some(format!("{name} has {it} in it, whose blocks Memcheck can't see. {REMEDY}"))
        }
        _ => binary.shuns_malloc.then(|| unseen_allocator(&name)),
    }
}

/// Has the hook call the allocator, in a process of its own that never gets to `main`.
fn is_seen(checker: &Checker, invocation: &Invocation, binary: Binary, offsets: [u64; 2]) -> bool {
    let probed = || checker.probed.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&is_seen) = probed().get(&invocation.program) {
        return is_seen;
    }
    let limit = Some(Duration::from_secs(600));
    let pass = Pass { probes: Some(offsets), captures: true, limit, ..Pass::default() };
    let is_seen = pass.run(checker, invocation, binary).is_ok_and(|finished| {
        let mut messages = Messages { written: 0, file: io::sink() };
        let mut reader = Reader::new(finished.token(), &mut messages, None);
        let files = logs::files(finished.folder.path());
        files.iter().filter(|it| it.is_xml()).for_each(|it| it.read(|event| reader.take(event)));
        reader.finish().heap_is_seen == Some(true)
    });
    probed().insert(invocation.program.clone(), is_seen);
    is_seen
}

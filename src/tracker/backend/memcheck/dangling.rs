//! Reports each dangling pointer once, as a Memcheck error.
//!
//! The error's address is in the dead target, so Memcheck describes the target and prints the stack trace of
//! its death. The error is raised from a stub whose symbol names the holder. Pointers with the same *cause*
//! (the same holder label, field, target label and fate) share a stub, so Valgrind merges only their errors.

use super::driver;
use super::lock::Shared;
use crate::names::{Dangling, Place};
use crate::request::words;
use crate::support::map::{Key, Map};
use crate::support::text::with_c_string;
use crate::sys::{self, Builtin, Request, RequestStub, codes, os};
use crate::tools::valgrind;
use crate::tracker::ledger::{DanglingPointer, Holder};

/// Fields at or past this offset, and in no named part, count as items of one array and so share a cause.
const LONGEST_RECORD: usize = 128;

/// `SEEN` has the pointers that have been reported, and the (stub, thread) pairs for which the holder's
/// location has been printed. `CAUSES` maps each cause to its stub.
static SEEN: Shared<Map<()>> = Shared::new(Map::new());
static CAUSES: Shared<Map<RequestStub>> = Shared::new(Map::new());

fn is_new(key: Key) -> bool {
    SEEN.in_step(|seen, _| seen.get(key)) == Some(None)
        && SEEN.locked(|seen, _| seen.insert(key, ())).is_some()
}

/// Reports `pointer`, unless it has been reported before, in which case this returns `false`. The target's
/// bytes may have been reused since the first report, so a second report could blame the wrong object.
///
/// Valgrind compares errors by their top four frames. Those are the stub, this function and two functions of
/// the scan, so errors with the same cause merge no matter where `verify` is called from.
#[inline(never)]
pub(crate) fn report(pointer: &DanglingPointer) -> bool {
    let DanglingPointer { at, offset, value, target, .. } = *pointer;
    let Some(stub) = is_new(pointer.key()).then(|| stub_for(pointer)).flatten() else {
        return false;
    };

    let (errors, byte) = (valgrind::error_count(), value.min(target.body.hi - 1));
    // The first request raises no error if the allocator has opened the byte. The second always raises one.
    for words in
        [words(codes::CHECK_MEM_IS_ADDRESSABLE, [byte, 1]), words(codes::MEMPOOL_FREE, [byte])]
    {
        // SAFETY: neither request touches the program's memory.
        if unsafe { stub(&mut Request::new(words)) } == byte {
            break;
        }
    }
    // Print the holder's location once per cause and thread. Each test has its own thread, and `cargo grind`
    // keeps one test's errors from merging with another's.
    if valgrind::error_count() != errors && is_new([2, stub as usize, os::thread_id(), 0]) {
        valgrind::print(format_args!(
            "grindmark: the pointer is at {at:#x}, {offset} bytes inside its holder:"
        ));
        with_c_string(format_args!("v.info location {at:#x}"), |command| {
            // SAFETY: the command only prints what Memcheck knows of the holder.
            unsafe { valgrind::monitor_command(command) }
        });
    }
    true
}

/// Returns the stub for the pointer's cause, and creates it if needed. Returns `None` if tracking has stopped.
fn stub_for(pointer: &DanglingPointer) -> Option<RequestStub> {
    let DanglingPointer { offset, holder, target, .. } = *pointer;
    let (name, holder, [number, field]) = match holder {
        Holder::Roots(name) => (name, None, [name.to_words().0, usize::MAX]),
        Holder::Object { label, .. } => {
            let key = driver::query(|ledger, _| ledger.labels.key(label))?;
            let field = key.name.part_at(offset).map_or(offset.min(LONGEST_RECORD), |it| it.1);
            (key.name, Some(key), [label.number(), field])
        }
    };
    let cause = [number, field, target.label.number(), target.fate as usize];
    if let Some(stub) = CAUSES.in_step(|causes, _| causes.get(cause))? {
        return Some(stub);
    }
    let stub = driver::locked(|ledger, proof| {
        let (place, fate) = (Place { name, offset }, target.fate);
        let text = Dangling { place, holder, target: ledger.labels.key(target.label), fate };
        ledger.observer.stubs.add_stub(proof, &text).unwrap_or_else(|| {
            valgrind::print(format_args!("grindmark: dangling pointer: {text}"));
            sys::stub(Builtin::DanglingPointer)
        })
    })?;
    CAUSES.locked(|causes, _| causes.insert(cause, stub));
    Some(stub)
}

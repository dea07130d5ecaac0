//! The buffer that holds the current plan's requests.
//!
//! A thread makes the requests one by one, and can be suspended indefinitely between any two. Another thread
//! then takes over the plan, and copies the pending requests to new slots. The first thread may still wake up
//! and continue through the old slots, so those are turned into no-ops and never used again:
//!
//! ```text
//! before   | made | pending | pending | end |
//! after    | made | nothing | nothing | end | pending | pending | end |
//! ```

use core::mem::{offset_of, take};
use core::ptr;

use crate::Tool;
use crate::request::{tell, words};
use crate::support::context::{InStep, Locked};
use crate::sys::{Plan, Planned, Protection, Request, RequestStub, Verdict, Words, codes, os};
use crate::tracker::ledger::{Pause, Step};

/// How many slots one plan may take.
const PLAN: usize = 512;
/// The most requests that one update of the ledger may add after a successful `room` check.
const STEP: usize = 128;
const SLOTS_IN_A_MAPPING: usize = 3 * PLAN;

pub(crate) struct Requests {
    /// The current plan starts at index 0. The slice is empty before `supply`, and then has at least `PLAN`
    /// slots.
    slots: &'static mut [Planned],
    /// The number of requests in the plan. Once the plan is issued, `slots[len]` is its end marker.
    len: usize,
    /// A fresh mapping that replaces `slots` when takeovers have used it up.
    spare: &'static mut [Planned],
}

impl Requests {
    pub(super) const fn new() -> Self {
        Self { slots: &mut [], len: 0, spare: &mut [] }
    }

    pub(super) fn supply(&mut self, proof: Locked<'_>) -> Option<()> {
        if self.slots.is_empty() {
            self.slots = map_slots(proof)?;
        } else if self.slots.len() < 2 * PLAN && self.spare.is_empty() {
            self.spare = map_slots(proof)?;
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn room(&self) -> Step {
        if self.slots.is_empty() {
            Err(Pause::Supply)
        } else if self.len + STEP >= PLAN {
            Err(Pause::Flush)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, stub: RequestStub, words: Words, answer: *mut usize) {
        self.slots[self.len] = Planned {
            stub: Some(stub),
            verdict: Verdict::Done,
            request: Request { answer, ..Request::new(words) },
        };
        self.len += 1;
    }

    /// Keeps `address` reachable until the request that was just pushed has been made, in case another thread
    /// searches for leaks first. The address is stored in `is_pending`, which the stub clears.
    #[inline(always)]
    pub(super) fn hold_until_made(&mut self, address: usize) {
        self.slots[self.len - 1].request.is_pending = address;
    }

    /// Whether the thread that was given the plan has made all of its requests.
    #[inline(always)]
    pub(crate) fn are_made(&self, _: InStep<'_>) -> bool {
        self.slots.is_empty() || self.slots[self.len].request.is_pending == 0
    }

    /// Begins a new plan. All requests of the previous plan must have been made.
    #[inline(always)]
    pub(crate) fn clear(&mut self, _: InStep<'_>) {
        self.len = 0;
    }

    /// Ends the plan and returns it. The thread that makes its requests gets `verdict` at the end.
    #[inline(always)]
    pub(crate) fn issue(&mut self, _: InStep<'_>, verdict: Verdict) -> Plan {
        let Some(end) = self.slots.get_mut(self.len) else { return verdict.with_no_requests() };
        (end.stub, end.verdict, end.request.is_pending) = (None, verdict, 1);
        self.slots.as_mut_ptr()
    }

    /// Moves the pending requests of a stalled plan into a new plan. If the stalled thread resumes, it finds
    /// only no-ops in the old plan, and then gets `verdict`.
    pub(crate) fn take_over(&mut self, _: InStep<'_>, verdict: Verdict) -> Step {
        let fits = self.slots.len() > self.len + PLAN;
        if !fits && self.spare.is_empty() {
            return Err(Pause::Supply);
        }
        let (old, rest) = take(&mut self.slots).split_at_mut(self.len + 1);
        self.slots = if fits { rest } else { take(&mut self.spare) };
        let (old, end) = old.split_at_mut(take(&mut self.len));
        end[0].verdict = verdict;
        for slot in old.iter_mut().filter(|slot| slot.request.is_pending != 0) {
            self.slots[self.len] = *slot;
            self.len += 1;
            slot.request.is_pending = 0;
            (slot.request.words, slot.request.answer) =
                (words(codes::RUNNING_ON_VALGRIND, []), ptr::null_mut());
        }
        Ok(())
    }
}

/// Maps a new array of slots. It is never unmapped, because a stalled thread may still read it.
fn map_slots(_: Locked<'_>) -> Option<&'static mut [Planned]> {
    let start = os::map(SLOTS_IN_A_MAPPING * size_of::<Planned>(), Protection::ReadWrite)?;
    let start = start.cast::<Planned>().as_ptr();
    for slot in (0..SLOTS_IN_A_MAPPING).map(|number| start.wrapping_add(number)) {
        // An address left in an old request would hide that object's leak. So mark the words undefined, which
        // makes the leak search skip them. They stay undefined, because only the real CPU writes them.
        let words = slot as usize + offset_of!(Planned, request.words);
        tell(Tool::Memcheck, codes::MAKE_MEM_UNDEFINED, [words, size_of::<Words>()]);
    }
    // SAFETY: zeros are a valid slot.
    Some(unsafe { core::slice::from_raw_parts_mut(start, SLOTS_IN_A_MAPPING) })
}

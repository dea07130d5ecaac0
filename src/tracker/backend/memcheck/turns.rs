//! Serialises threads' calls to the ledger, in such a way that a stalled thread can't block the others for
//! long.
//!
//! A *call* is one operation, from its first step on the real CPU until its last request has been made. Between
//! steps its thread runs ordinary code, where it can be suspended by a signal, leave by `siglongjmp`, or be
//! missing from the child of a `fork`. So a call holds no lock, and all of its state is in [`Turns`]. A thread
//! that has waited too long for the call, or a signal handler that has interrupted it, finishes the call.

use super::lock::PATIENCE;
use super::mirror::Mirror;
use crate::support::context::InStep;
use crate::support::store::Id;
use crate::sys::{Plan, Verdict};
use crate::tracker::ledger::{Findings, Inspection, Ledger, Op, Pause};

/// One thread's private view of its call. It lives on that thread's stack, and starts as all zeros.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    /// The call's number, or 0 until it has begun.
    call: u64,
    /// The value of `Turns::round` when this caller was last given a plan.
    round: u64,
    /// The round of the other call's plan that this caller is waiting for. `waits` counts the waits for it.
    awaited_round: u64,
    pub(super) waits: usize,
    /// The number of the call that this caller has given up waiting for, and is about to finish.
    stalled: u64,
}

impl Caller {
    #[inline(always)]
    pub(super) fn has_begun(&self) -> bool {
        self.call != 0
    }

    /// Makes this caller take over the stalled call that `waiter` gave up on, unless it has done so already.
    pub(super) fn help(&mut self, waiter: &Self) {
        if self.call == 0 {
            *self = Self { call: waiter.stalled, round: 0, ..*waiter };
        }
    }
}

pub(super) struct Turns {
    pub(super) ledger: Ledger<Mirror>,
    /// The latest call's number.
    call: u64,
    /// The latest call's operation, until the ledger has finished it.
    unfinished: Option<Op>,
    /// The number of the latest plan. It increases each time that a plan is issued.
    round: u64,
    /// Valgrind's number for the thread that was given the latest plan.
    thread: usize,
}

impl Turns {
    pub(super) const fn new() -> Self {
        Self { ledger: Ledger::new(Mirror::new()), call: 0, unfinished: None, round: 1, thread: 0 }
    }

    /// Whether the last call has ended, with all its requests made.
    pub(super) fn is_idle(&self, proof: InStep<'_>) -> bool {
        self.ledger.observer.plan.requests.are_made(proof) && self.unfinished.is_none()
    }

    /// Takes one step of `caller`'s call. The first step may assign `owner` a number, and fill in `op`.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        proof: InStep<'_>,
        thread: usize,
        caller: &mut Caller,
        has_blocked_signals: bool,
        owner: &mut Id,
        op: &mut Op,
    ) -> Plan {
        let is_made = self.ledger.observer.plan.requests.are_made(proof);
        let is_over = is_made && self.unfinished.is_none();
        if caller.call != 0 && (is_over || caller.call != self.call) {
            return Verdict::Done.with_no_requests();
        }
        // With no stubs we use named blocks. Each request returns a number that we need to discard the block,
        // and a signal handler that jumps away before the number is stored would lose it.
        if self.ledger.observer.stubs.is_degraded() && !has_blocked_signals {
            return Verdict::BlockSignals.with_no_requests();
        }
        if is_over {
            let Ok(number) = self.ledger.begin(proof, *owner, op) else {
                return Verdict::Supply.with_no_requests();
            };
            self.call += 1;
            (*owner, caller.call) = (number, self.call);
            return self.advance(proof, thread, caller, op);
        }
        self.resume(proof, thread, caller, is_made)
    }

    fn resume(
        &mut self,
        proof: InStep<'_>,
        thread: usize,
        caller: &mut Caller,
        is_made: bool,
    ) -> Plan {
        if caller.round != self.round {
            if core::mem::replace(&mut caller.awaited_round, self.round) != self.round {
                caller.waits = 0;
            }
            // Wait only if the call belongs to another thread. If it belongs to this thread, then a signal has
            // interrupted it or a jump has abandoned it, and waiting would not help.
            if self.thread != thread && caller.waits < PATIENCE {
                return Verdict::Wait.with_no_requests();
            }
            if caller.call == 0 {
                caller.stalled = self.call;
                return Verdict::Help.with_no_requests();
            }
        }
        match (is_made, self.unfinished) {
            (true, Some(op)) => self.advance(proof, thread, caller, &op),
            _ => match self.ledger.observer.plan.requests.take_over(proof, Verdict::Again) {
                Ok(()) => self.issue(proof, thread, caller, Verdict::Again),
                Err(_) => Verdict::Supply.with_no_requests(),
            },
        }
    }

    #[inline(always)]
    fn advance(&mut self, proof: InStep<'_>, thread: usize, caller: &mut Caller, op: &Op) -> Plan {
        self.ledger.observer.plan.requests.clear(proof);
        let outcome = self.ledger.advance(proof, op);
        self.unfinished = if outcome.is_ok() { None } else { Some(*op) };
        let verdict = match outcome {
            Ok(()) => Verdict::Done,
            Err(Pause::Flush) => Verdict::Again,
            Err(Pause::Supply) => Verdict::Supply,
            Err(Pause::Inspect) => Verdict::Inspect,
        };
        self.issue(proof, thread, caller, verdict)
    }

    #[inline(always)]
    fn issue(
        &mut self,
        proof: InStep<'_>,
        thread: usize,
        caller: &mut Caller,
        verdict: Verdict,
    ) -> Plan {
        self.round += 1;
        (self.thread, caller.round) = (thread, self.round);
        self.ledger.observer.plan.requests.issue(proof, verdict)
    }

    /// Returns the inspection that `caller` must make, or `None` if another caller has taken over its call.
    pub(super) fn inspection(&self, proof: InStep<'_>, caller: &Caller) -> Option<Inspection> {
        self.ledger.inspection(proof).filter(|_| caller.round == self.round)
    }

    /// Passes `findings` to the ledger. Returns `false` and drops them as stale if the call has been taken
    /// over.
    pub(super) fn conclude(
        &mut self,
        proof: InStep<'_>,
        caller: &Caller,
        findings: Findings,
    ) -> bool {
        let is_current = caller.round == self.round;
        if is_current {
            self.ledger.conclude_inspection(proof, findings);
        }
        is_current
    }
}

#[cfg(all(test, grindmark_shim))]
pub(super) mod tests;

//! Threads take turns at the ledger, and no thread's turn can block the others for long.
//!
//! A *call* is one operation, from its first step on the real CPU until its last request has been
//! made. In between, its thread runs as ordinary code. It can be parked there by a signal, leave by
//! `siglongjmp`, or be missing from the child of a `fork`. So a call holds no lock. All its state is
//! here, and a thread that has waited too long for it, or has interrupted it, finishes it.

use super::lock::PATIENCE;
use super::mirror::Mirror;
use crate::support::context::InStep;
use crate::support::store::Id;
use crate::sys::{Plan, Verdict};
use crate::tracker::ledger::{Findings, Inspection, Ledger, Op, Pause};

/// What one thread knows of its call. It lives on that thread's stack, and no other touches it.
/// It starts as zeros.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    /// The call's number, or 0 until it has begun.
    call: u64,
    /// The last round that this caller was given.
    round: u64,
    /// The round of someone else's that it is waiting for, and how often it has waited.
    awaited_round: u64,
    pub(super) waits: usize,
    /// The call that it has waited too long for.
    stalled: u64,
}

impl Caller {
    #[inline(always)]
    pub(super) fn has_begun(&self) -> bool {
        self.call != 0
    }

    /// Takes over the call that `waiter` has waited too long for, unless it has done so already.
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
    /// Its operation, while the ledger has more of it to do.
    unfinished: Option<Op>,
    /// Counts the plans that have been given out.
    round: u64,
    /// Valgrind's number for the thread that was given the last one.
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

    /// Takes one step of `caller`'s call. The first step may number `owner`, and fill in `op`.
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
        // The handle of a named block is stored after its request, and must not be lost in between.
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
            // On its own thread, a call has been interrupted by a signal or left by a jump.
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

    /// The inspection that `caller` is to make, unless its call has been taken over.
    pub(super) fn inspection(&self, proof: InStep<'_>, caller: &Caller) -> Option<Inspection> {
        self.ledger.inspection(proof).filter(|_| caller.round == self.round)
    }

    /// Returns whether the findings count: after a takeover they may be out of date.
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

//! Threads take turns at the ledger, and no thread's turn can block the others for long.
//!
//! A *call* is one operation, from its first step on the real CPU until its last request has been
//! made. In between, its thread runs as ordinary code. It can be parked there by a signal, leave by
//! `siglongjmp`, or be missing from the child of a `fork`. So a call holds no lock. All its state is
//! here, and a thread that has waited too long for it, or has interrupted it, finishes it.

use super::ledger::{Findings, Inspection, Ledger, Op, Pause};
use super::mirror::Mirror;
use crate::support::cpu::RealCpu;
use crate::support::lock::PATIENCE;
use crate::support::store::Id;
use crate::sys::Planned;

/// What a caller must do next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Done = 1,
    /// Take another step.
    Again,
    /// Let the others run, and then take another step.
    Wait,
    /// Finish the call in [`Caller::stalled`] first.
    Help,
    Supply,
    Inspect,
    /// Block signals for the rest of the call.
    BlockSignals,
    /// Find the name for a birth in a C program.
    Name,
    /// The call is dropped: tracking has stopped, or the library itself has made it.
    Refused,
}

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

/// The first of the requests to make, if any, and what to do afterwards.
pub(super) type Orders = (Option<*mut Planned>, Verdict);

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
    pub(super) fn is_idle(&self, cpu: RealCpu<'_>) -> bool {
        self.ledger.observer.plan.requests.are_made(cpu) && self.unfinished.is_none()
    }

    /// Takes one step of `caller`'s call. The first step may number `owner`, and fill in `op`.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        cpu: RealCpu<'_>,
        thread: usize,
        caller: &mut Caller,
        has_blocked_signals: bool,
        owner: &mut Id,
        op: &mut Op,
    ) -> Orders {
        let is_made = self.ledger.observer.plan.requests.are_made(cpu);
        let is_over = is_made && self.unfinished.is_none();
        if caller.call != 0 && (is_over || caller.call != self.call) {
            return (None, Verdict::Done);
        }
        // The handle of a named block is stored after its request, and must not be lost in between.
        if self.ledger.observer.labels.is_degraded() && !has_blocked_signals {
            return (None, Verdict::BlockSignals);
        }
        if is_over {
            let Ok(number) = self.ledger.begin(cpu, *owner, op) else {
                return (None, Verdict::Supply);
            };
            self.call += 1;
            (*owner, caller.call) = (number, self.call);
            return self.advance(cpu, thread, caller, op);
        }
        self.resume(cpu, thread, caller, is_made)
    }

    fn resume(
        &mut self,
        cpu: RealCpu<'_>,
        thread: usize,
        caller: &mut Caller,
        is_made: bool,
    ) -> Orders {
        if caller.round != self.round {
            if core::mem::replace(&mut caller.awaited_round, self.round) != self.round {
                caller.waits = 0;
            }
            // On its own thread, a call has been interrupted by a signal or left by a jump.
            if self.thread != thread && caller.waits < PATIENCE {
                return (None, Verdict::Wait);
            }
            if caller.call == 0 {
                caller.stalled = self.call;
                return (None, Verdict::Help);
            }
        }
        match (is_made, self.unfinished) {
            (true, Some(op)) => self.advance(cpu, thread, caller, &op),
            _ => match self.ledger.observer.plan.requests.take_over(cpu, Verdict::Again as usize) {
                Ok(()) => self.issue(cpu, thread, caller, Verdict::Again),
                Err(_) => (None, Verdict::Supply),
            },
        }
    }

    #[inline(always)]
    fn advance(&mut self, cpu: RealCpu<'_>, thread: usize, caller: &mut Caller, op: &Op) -> Orders {
        self.ledger.observer.plan.requests.clear(cpu);
        let outcome = self.ledger.advance(cpu, op);
        self.unfinished = if outcome.is_ok() { None } else { Some(*op) };
        let verdict = match outcome {
            Ok(()) => Verdict::Done,
            Err(Pause::Flush) => Verdict::Again,
            Err(Pause::Supply) => Verdict::Supply,
            Err(Pause::Inspect) => Verdict::Inspect,
        };
        self.issue(cpu, thread, caller, verdict)
    }

    #[inline(always)]
    fn issue(
        &mut self,
        cpu: RealCpu<'_>,
        thread: usize,
        caller: &mut Caller,
        verdict: Verdict,
    ) -> Orders {
        self.round += 1;
        (self.thread, caller.round) = (thread, self.round);
        (self.ledger.observer.plan.requests.issue(cpu, verdict as usize), verdict)
    }

    /// The inspection that `caller` is to make, unless its call has been taken over.
    pub(super) fn inspection(&self, cpu: RealCpu<'_>, caller: &Caller) -> Option<Inspection> {
        self.ledger.inspection(cpu).filter(|_| caller.round == self.round)
    }

    /// Returns whether the findings count: after a takeover they may be out of date.
    pub(super) fn conclude(
        &mut self,
        cpu: RealCpu<'_>,
        caller: &Caller,
        findings: Findings,
    ) -> bool {
        let is_current = caller.round == self.round;
        if is_current {
            self.ledger.conclude_inspection(cpu, findings);
        }
        is_current
    }
}

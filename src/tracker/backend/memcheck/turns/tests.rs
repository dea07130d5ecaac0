//! These tests simulate threads by calling `Turns::step` directly, so they can try any order without Valgrind.

use core::panic::Location;
use std::vec::Vec;

use super::*;
use crate::names::Site;
use crate::support::context::Locked;
use crate::support::store::NONE;
use crate::sys::{Words, codes};
use crate::tracker::ledger::{Backing, Birth, Extent, Memory, Unreachable};
use crate::{Name, Span};

/// The ledger never touches its regions, so this address need not be mapped.
pub(crate) const REGION: usize = 0x10_0000;

/// One thread's call.
pub(crate) struct Call {
    thread: usize,
    caller: Caller,
    op: Op,
}

pub(crate) struct Bench {
    turns: Turns,
    owner: Id,
}

pub(crate) fn alloc(offset: usize, size: usize) -> Op {
    static SITE: Site = Location::caller();
    static NAME: Name = Name::from_static("Cell");
    let body = Span::new((REGION + offset) as *const u8, size);
    Op::Alloc { body, red_zone: 0, name: NAME, site: SITE, birth: Birth::Undefined }
}

fn call(thread: usize, op: Op) -> Call {
    let caller = Caller { call: 0, round: 0, awaited_round: 0, waits: 0, stalled: 0 };
    Call { thread, caller, op }
}

/// Walks a plan as the shim would, but appends its requests to `requests` instead of making them.
fn make(mut plan: Plan, requests: &mut Vec<Words>) -> Verdict {
    loop {
        // SAFETY: a plan's slots are never released, and the last one has no stub.
        let slot = unsafe { &mut *plan };
        slot.request.is_pending = 0;
        match slot.stub {
            Some(_) => requests.push(slot.request.words),
            None => return slot.verdict,
        }
        plan = plan.wrapping_add(1);
    }
}

impl Bench {
    pub(crate) fn with_region(len: usize) -> Self {
        let (mut bench, extent) =
            (Self { turns: Turns::new(), owner: NONE }, Extent::new(REGION, len));
        let memory = Memory { extent, was_undefined: false, backing: Backing::Other(extent) };
        bench.run(Op::AddRegion(memory, Unreachable::Garbage));
        bench
    }

    fn step(&mut self, Call { thread, caller, op }: &mut Call) -> Plan {
        // SAFETY: this test runs outside Valgrind, and has the only reference.
        self.turns.step(unsafe { InStep::assume() }, *thread, caller, true, &mut self.owner, op)
    }

    /// Takes a call to its end, and returns its requests.
    fn finish(&mut self, call: &mut Call) -> Vec<Words> {
        let mut requests = Vec::new();
        // SAFETY: as in `step`.
        let (in_step, locked) = unsafe { (InStep::assume(), Locked::assume()) };
        loop {
            match make(self.step(call), &mut requests) {
                Verdict::Done => return requests,
                Verdict::Again => {}
                Verdict::Supply => self.turns.ledger.supply(locked).unwrap(),
                Verdict::Inspect => {
                    _ = self.turns.conclude(in_step, &call.caller, Findings::AsExpected)
                }
                other => panic!("{other:?}"),
            }
        }
    }

    pub(crate) fn run(&mut self, op: Op) -> Vec<Words> {
        self.finish(&mut call(1, op))
    }

    fn verdict(&mut self, call: &mut Call) -> Verdict {
        make(self.step(call), &mut Vec::new())
    }
}

/// The addresses of the chunks that these requests make.
fn births(requests: &[Words]) -> Vec<usize> {
    requests.iter().filter(|it| it[0] == codes::MEMPOOL_ALLOC).map(|it| it[2]).collect()
}

#[test]
fn a_thread_waits_until_anothers_requests_have_been_made() {
    let mut bench = Bench::with_region(4096);
    let (mut first, mut second) = (call(1, alloc(0, 16)), call(2, alloc(16, 16)));
    let (plan, mut requests) = (bench.step(&mut first), Vec::new());
    assert_eq!(bench.verdict(&mut second), Verdict::Wait);
    make(plan, &mut requests);
    requests.extend(bench.finish(&mut first));
    assert_eq!(births(&requests), [REGION]);
    assert_eq!(births(&bench.finish(&mut second)), [REGION + 16]);
}

#[test]
fn a_signal_handler_does_not_wait_for_its_own_thread() {
    let mut bench = Bench::with_region(4096);
    bench.step(&mut call(1, alloc(0, 16)));
    assert_eq!(bench.verdict(&mut call(1, alloc(16, 16))), Verdict::Help);
}

#[test]
fn a_stalled_call_is_finished_once_even_if_its_thread_comes_back() {
    let mut bench = Bench::with_region(4096);
    let (mut stalled, mut waiter) = (call(1, alloc(0, 16)), call(2, alloc(16, 16)));
    let stalled_plan = bench.step(&mut stalled);
    assert_eq!(bench.verdict(&mut waiter), Verdict::Wait);
    waiter.caller.waits = PATIENCE;
    assert_eq!(bench.verdict(&mut waiter), Verdict::Help);

    let mut helper = call(2, Op::Nothing);
    helper.caller.help(&waiter.caller);
    assert_eq!(births(&bench.finish(&mut helper)), [REGION]);
    assert_eq!(births(&bench.finish(&mut waiter)), [REGION + 16]);

    let mut late = Vec::new();
    assert_eq!(make(stalled_plan, &mut late), Verdict::Again);
    late.extend(bench.finish(&mut stalled));
    assert_eq!(births(&late), []);
}

//! The structs that the shim uses to run one tracker call. `shim.c` has a matching declaration of each.
//!
//! The shim keeps a [`Task`] on its stack, and repeats three things until the call is done:
//!
//! 1. It has Valgrind run [`Driver::plan_on_real_cpu`], which returns a [`Plan`].
//! 2. It makes each request of that plan, from the request's own stub.
//! 3. It passes the plan's [`Verdict`] to [`Driver::attend`].

use core::cell::UnsafeCell;
use core::ffi::c_char;
use core::mem::MaybeUninit;

use super::{Request, RequestStub};

/// A function for the real CPU. It takes Valgrind's id for the calling thread, which is never 0, and the job.
///
/// Valgrind runs no other thread or signal handler meanwhile. The function must not panic, make a system call
/// or a client request, or touch thread-local storage.
pub(crate) type RunOnRealCpu = unsafe extern "C" fn(usize, *mut Job) -> usize;

/// The first field of any struct that `run_job` passes to the real CPU. The other fields are the job's data.
#[repr(C)]
pub(crate) struct Job(pub(crate) RunOnRealCpu);

/// The callbacks that implement one kind of tracker call.
#[repr(C)]
pub(crate) struct Driver {
    /// Runs one step and returns its plan. The restrictions of [`RunOnRealCpu`] apply.
    pub(crate) plan_on_real_cpu: unsafe extern "C" fn(usize, *mut Task) -> Plan,
    /// Does what a verdict asks for, and returns whether to take another step. The shim skips this callback if
    /// the first step returns [`Verdict::Done`].
    pub(crate) attend: unsafe extern "C" fn(*mut Task, Verdict) -> bool,
    pub(crate) is_memcheck: extern "C" fn() -> bool,
    /// Runs the whole call. Only the task's `owner` and `arguments` are initialised.
    pub(crate) run_under_asan: Option<unsafe extern "C" fn(*mut Task, super::asan::Frame)>,
}

/// A call in progress.
#[repr(C)]
pub(crate) struct Task {
    /// The client request that makes Valgrind run the next step on the real CPU.
    call: [usize; 4],
    pub(crate) owner: *const (),
    pub(crate) arguments: Arguments,
    /// State that the driver keeps from one step to the next. It starts as zeros.
    pub(crate) progress: Room<8>,
}

/// A call's arguments. The shim's entry point decides which field is set.
#[repr(C)]
pub(crate) union Arguments {
    /// Set by `sys::run`.
    pub(crate) pointer: *mut (),
    pub(crate) alloc: AllocArguments,
    pub(crate) c_alloc: CAllocArguments,
    pub(crate) moving: MoveArguments,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct AllocArguments {
    pub(crate) at: usize,
    pub(crate) size: usize,
    pub(crate) name: usize,
    pub(crate) name_len: usize,
    pub(crate) site: *const (),
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CAllocArguments {
    pub(crate) at: *const u8,
    pub(crate) size: usize,
    pub(crate) name: *const c_char,
    pub(crate) site: *const c_char,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MoveArguments {
    pub(crate) from: *const u8,
    pub(crate) to: *const u8,
    pub(crate) size: usize,
    pub(crate) places: *mut (),
}

/// Room for a value whose type only the driver knows.
#[repr(C, align(8))]
pub(crate) struct Room<const WORDS: usize>([MaybeUninit<u64>; WORDS]);

impl<const WORDS: usize> Room<WORDS> {
    #[inline(always)]
    pub(crate) fn cast<T>(&mut self) -> *mut T {
        const { assert!(size_of::<T>() <= 8 * WORDS && align_of::<T>() <= 8) };
        (&raw mut self.0).cast()
    }
}

/// Points at an array of slots. Each slot holds a request to make, except the last, which holds the verdict.
pub(crate) type Plan = *mut Planned;

/// One slot of a [`Plan`].
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Planned {
    /// `None` in the last slot.
    pub(crate) stub: Option<RequestStub>,
    /// Only read in the last slot.
    pub(crate) verdict: Verdict,
    /// In the last slot, the shim clears `is_pending` to show that it has made all of the plan's requests.
    pub(crate) request: Request,
}

/// What a thread must do once it has made a plan's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
pub(crate) enum Verdict {
    Done = 0,
    /// Take another step.
    Again,
    /// Let other threads run, and then take another step.
    Wait,
    /// Finish another thread's stalled call first.
    Help,
    /// Grow the ledger's tables, or add a label.
    Supply,
    /// Ask Memcheck whether a region's heap block is still allocated, and its dead bytes still inaccessible.
    Inspect,
    /// Block signals for the rest of the call.
    BlockSignals,
    /// Create the `Name` for an allocation through the C API, as `Names::find` did not find it.
    Name,
    /// Abandon the call: tracking has stopped, or a callback has re-entered the library while it holds the lock.
    Refused,
}

impl Verdict {
    /// A plan that holds only this verdict.
    #[inline(always)]
    pub(crate) fn with_no_requests(self) -> Plan {
        struct EmptyPlans(UnsafeCell<[Planned; 9]>);
        // SAFETY: the only write is the shim clearing `is_pending`, which nothing reads in these plans.
        unsafe impl Sync for EmptyPlans {}

        const fn end(verdict: Verdict) -> Planned {
            Planned { stub: None, verdict, request: Request::new([0; 6]) }
        }
        use Verdict::*;
        #[rustfmt::skip]
        static EMPTY_PLANS: EmptyPlans = EmptyPlans(UnsafeCell::new([
            end(Done), end(Again), end(Wait), end(Help), end(Supply), end(Inspect), end(BlockSignals),
            end(Name), end(Refused),
        ]));
        EMPTY_PLANS.0.get().cast::<Planned>().wrapping_add(self as usize)
    }
}

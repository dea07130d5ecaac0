//! The only module that knows whether the shim exists. Both back ends have the same signatures.

pub(crate) mod codes;

#[cfg_attr(grindmark_shim, path = "shim.rs")]
#[cfg_attr(not(grindmark_shim), path = "noop.rs")]
mod backend;

pub(crate) use backend::*;

use core::ptr;

/// A request: its code, then five arguments.
pub(crate) type Words = [usize; 6];

/// What the program runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[cfg_attr(not(grindmark_shim), expect(dead_code, reason = "only the shim finds Valgrind"))]
pub(crate) enum Host {
    Cpu = 1,
    Memcheck,
    /// Known apart because it prints a warning for each request of another tool.
    Dhat,
    OtherTool,
}

/// Code that makes the request it is given. Its symbol heads the stack that Memcheck records.
pub(crate) type RequestStub = unsafe extern "C" fn(*const Words) -> usize;

/// The stubs that the shim has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Object,
    NoObject,
    NoLiveObject,
    ObjectOverlaps,
    OutsideRegions,
    RangeCutsObject,
    RegionOverlaps,
    NoRegion,
}

/// A request that a [`Job`] wants made. Matches `struct planned` in the shim.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Planned {
    pub(crate) stub: RequestStub,
    /// Where to store the answer, or null.
    pub(crate) answer: *mut usize,
    pub(crate) words: Words,
}

/// Gets Valgrind's number for the calling thread, which is never 0, and its job.
pub(crate) type PlanOnRealCpu = unsafe extern "C" fn(usize, *mut Job) -> usize;

/// Work for [`run`]. Matches `struct job` in the shim.
///
/// `plan_on_real_cpu` runs on the real CPU while Valgrind holds every thread and signal still. It is many
/// times faster there, and Memcheck sees none of its loads and stores. It must not panic, make
/// a system call or a request, or touch thread-local storage.
#[repr(C)]
pub(crate) struct Job {
    plan_on_real_cpu: PlanOnRealCpu,
    /// The requests to make afterwards, as `plan_on_real_cpu` leaves them.
    pub(crate) next: *mut Planned,
    pub(crate) end: *mut Planned,
}

impl Job {
    #[inline(always)]
    pub(crate) fn new(plan_on_real_cpu: PlanOnRealCpu) -> Self {
        Self { plan_on_real_cpu, next: ptr::null_mut(), end: ptr::null_mut() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protection {
    Read,
    ReadWrite,
}

/// Whether requests of Memcheck's own will be answered. Outside Valgrind: one load, one branch.
#[inline(always)]
pub(crate) fn under_memcheck() -> bool {
    maybe_valgrind() && matches!(host(), Host::Memcheck)
}

#[inline(always)]
pub(crate) fn under_valgrind() -> bool {
    maybe_valgrind() && !matches!(host(), Host::Cpu)
}

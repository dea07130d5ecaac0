//! The driver of each kind of call. The shim uses the half that is for the checker which it finds.

use super::arguments::{INTO_OBJECT, NEW_SIZE, Names, SAME_SIZE};
use super::asan::calls as asan;
use super::memcheck::driver::{driver, plan_operation};
use super::memcheck::frequent;
use crate::sys::Driver;
use crate::tracker::ledger::Target;

/// For any operation. Pass it to `sys::run` with the tracker's owner number and an `Op`.
pub(crate) static OPERATION: Driver =
    Driver { run_under_asan: Some(asan::operation), ..driver(plan_operation) };

/// For an allocation, indexed by `Birth`. Pass one to `sys::run_alloc` with a tracker's `State`.
pub(crate) static ALLOCATION: [Driver; 3] =
    [allocation::<0>(), allocation::<1>(), allocation::<2>()];

const fn allocation<const BIRTH: usize>() -> Driver {
    Driver {
        run_under_asan: Some(asan::allocation::<BIRTH>),
        ..driver(frequent::plan_allocation::<BIRTH>)
    }
}

/// Returns the driver for `sys::run_c_alloc`, which takes a `State`, an address, a size, a name and a site.
#[inline(always)]
pub(crate) fn allocation_in_c<N: Names, const BIRTH: usize>() -> &'static Driver {
    const {
        &Driver {
            attend: frequent::attend_in_c::<N>,
            run_under_asan: Some(asan::allocation_in_c::<N, BIRTH>),
            ..driver(frequent::plan_allocation_in_c::<N, BIRTH>)
        }
    }
}

/// Returns the driver that begins a move, and the size argument for it. Pass both to `sys::run_move`, with a
/// tracker's `State`, the source and destination addresses, and a pointer that receives the `Places`.
#[inline(always)]
pub(crate) fn move_driver(target: Target) -> (&'static Driver, usize) {
    match target {
        Target::SameSize => (&BEGIN_MOVE[SAME_SIZE], 0),
        Target::NewSize(size) => (&BEGIN_MOVE[NEW_SIZE], size),
        Target::Object => (&BEGIN_MOVE[INTO_OBJECT], 0),
    }
}

static BEGIN_MOVE: [Driver; 3] = [begin_move::<0>(), begin_move::<1>(), begin_move::<2>()];

const fn begin_move<const TARGET: usize>() -> Driver {
    Driver {
        run_under_asan: Some(asan::move_beginning::<TARGET>),
        ..driver(frequent::plan_move_beginning::<TARGET>)
    }
}

/// For the end of a move. Pass it to `sys::run` with a pointer to the move's `Places`.
pub(crate) static END_MOVE: Driver =
    Driver { run_under_asan: Some(asan::move_ending), ..driver(frequent::plan_move_ending) };

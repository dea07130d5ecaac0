//! Moves and accesses in progress. Neither borrows its tracker, and each ends when it is dropped.

use super::driver::{self, NO_OWNER};
use super::ledger::{self, Op};
use crate::sys::{self, Slot};

/// A move that has begun, from [`Tracker::begin_move`](crate::Tracker::begin_move).
///
/// It ends at [`Tracker::end_move`](crate::Tracker::end_move), or when it is dropped.
///
/// ```
/// # use grindmark::{Name, Tracker};
/// # let mut memory = vec![0u64; 512];
/// # let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), grindmark::Tracker::new());
/// # tracker.add_region(start, 4096);
/// # tracker.alloc_zeroed(start, 24, Name::from_static("Pair"));
/// let to = start.wrapping_add(64);
/// let moving = tracker.begin_move(start, to);
/// unsafe { start.copy_to(to, 24) };
/// drop(moving);
/// ```
#[derive(Debug)]
#[must_use = "the move ends as soon as this is dropped"]
pub struct Move(pub(super) Slot<Option<ledger::Move>>);

/// Bytes that are open for the allocator, from [`Tracker::begin_access`](crate::Tracker::begin_access)
/// or [`Tracker::begin_access_all`](crate::Tracker::begin_access_all).
///
/// They close at [`Tracker::end_access`](crate::Tracker::end_access), or when this is dropped.
///
/// ```
/// # let mut memory = vec![0u64; 512];
/// # let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), grindmark::Tracker::new());
/// # tracker.add_region(start, 4096);
/// let access = tracker.begin_access(start, 8);
/// unsafe { start.write(0xdd) };
/// drop(access);
/// ```
#[derive(Debug)]
#[must_use = "the bytes close as soon as this is dropped"]
pub struct Access(Slot<Option<ledger::Access>>);

macro_rules! pair {
    ($type:ident: $begin:ident, $end:ident) => {
        impl $type {
            #[inline(always)]
            pub(super) fn begin(state: Option<&driver::State>, what: ledger::$type) -> Self {
                let (true, Some(state)) = (sys::under_memcheck(), state) else {
                    return Self(Slot::new(None));
                };
                let mut op = Op::$begin(what);
                run!(&state.owner, &mut op);
                Self(Slot::new(if let Op::$begin(begun) = op { Some(begun) } else { None }))
            }
        }

        impl Drop for $type {
            #[inline(always)]
            fn drop(&mut self) {
                if let Some(&Some(begun)) = self.0.get() {
                    run!(&NO_OWNER, &mut Op::$end(begun));
                }
            }
        }
    };
}

pair!(Move: BeginMove, EndMove);
pair!(Access: BeginAccess, EndAccess);

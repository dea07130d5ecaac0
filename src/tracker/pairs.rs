//! Moves and accesses in progress. Neither borrows its tracker, and each ends when it is dropped.

use super::driver::{self, NO_OWNER};
use super::ledger::{self, Op};
use crate::sys::{self, Slot};

/// A move that has begun, from [`Tracker::begin_move`](crate::Tracker::begin_move).
///
/// It ends at [`Tracker::end_move`](crate::Tracker::end_move), or when it is dropped.
#[derive(Debug)]
#[must_use = "the move ends as soon as this is dropped"]
pub struct Move(Slot<Option<ledger::Move>>);

/// Bytes that are open for the allocator, from [`Tracker::begin_access`](crate::Tracker::begin_access)
/// or [`Tracker::begin_access_all`](crate::Tracker::begin_access_all).
///
/// They close at [`Tracker::end_access`](crate::Tracker::end_access), or when this is dropped.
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
                driver::perform(&state.owner, &mut op);
                Self(Slot::new(if let Op::$begin(begun) = op { Some(begun) } else { None }))
            }

            /// As dropping it, but with no frame for that in a debug build's stacks.
            #[inline(always)]
            pub(super) fn end(self) {
                core::mem::ManuallyDrop::new(self).announce_end();
            }

            #[inline(always)]
            fn announce_end(&self) {
                if let Some(&Some(begun)) = self.0.get() {
                    driver::perform(&NO_OWNER, &mut Op::$end(begun));
                }
            }
        }

        impl Drop for $type {
            #[inline(always)]
            fn drop(&mut self) {
                self.announce_end();
            }
        }
    };
}

pair!(Move: BeginMove, EndMove);
pair!(Access: BeginAccess, EndAccess);

//! Guards that end a move or an access when they are dropped. A guard does not borrow its tracker.

use core::fmt;
use core::mem::MaybeUninit;

use crate::sys::Slot;
use crate::tracker::backend::{self, NO_OWNER};
use crate::tracker::ledger::{self, Op};

/// A move that has begun, from [`Tracker::begin_move`](crate::Tracker::begin_move).
///
/// It ends at [`Tracker::end_move`](crate::Tracker::end_move), or when it is dropped.
///
/// ```
#[doc = example_setup!(pair)]
/// let to = start.wrapping_add(64);
/// let moving = tracker.begin_move(start, to);
/// unsafe { start.copy_to(to, 24) };
/// drop(moving);
/// ```
#[must_use = "the move ends as soon as this is dropped"]
pub struct Move(
    /// `MaybeUninit`, because only code on the real CPU uses the `Places`, and Memcheck doesn't see its writes.
    pub(super) Slot<Option<MaybeUninit<ledger::Places>>>,
);

/// Keeps dead bytes accessible to the allocator. Returned by
/// [`Tracker::begin_access`](crate::Tracker::begin_access) and
/// [`Tracker::begin_access_all`](crate::Tracker::begin_access_all).
///
/// The access ends at [`Tracker::end_access`](crate::Tracker::end_access), or when this guard is dropped.
///
/// ```
#[doc = example_setup!(region)]
/// let access = tracker.begin_access(start, 8);
/// unsafe { start.write(0xdd) };
/// drop(access);
/// ```
#[derive(Debug)]
#[must_use = "the bytes close as soon as this is dropped"]
pub struct Access(Slot<Option<ledger::Access>>);

impl Move {
    #[inline(always)]
    pub(super) fn begin(
        state: Option<&backend::State>,
        from: *const u8,
        to: *const u8,
        target: ledger::Target,
    ) -> Self {
        let (true, Some(state)) = (backend::is_active(), state) else {
            return Self(Slot::new(None));
        };
        let mut places = MaybeUninit::uninit();
        begin_move!(state, from, to, target, places.as_mut_ptr());
        Self(Slot::new(Some(places)))
    }
}

impl Drop for Move {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(&Some(places)) = self.0.get() {
            end_move!(places.as_ptr());
        }
    }
}

impl fmt::Debug for Move {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Move").finish_non_exhaustive()
    }
}

impl Access {
    #[inline(always)]
    pub(super) fn begin(state: Option<&backend::State>, access: ledger::Access) -> Self {
        let (true, Some(state)) = (backend::is_active(), state) else {
            return Self(Slot::new(None));
        };
        let mut op = Op::BeginAccess(access);
        run!(&state.owner, &mut op);
        Self(Slot::new(if let Op::BeginAccess(begun) = op { Some(begun) } else { None }))
    }
}

impl Drop for Access {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(&Some(begun)) = self.0.get() {
            run!(&NO_OWNER, &mut Op::EndAccess(begun));
        }
    }
}

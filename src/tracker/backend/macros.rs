//! How the rest of the library starts a call, and reads the ledger.

// The entry points are macros, so that they add no frame to a report's stack traces.

/// Runs an `Op` for the tracker whose number is in `$owner`. It does nothing under any other Valgrind tool.
macro_rules! run {
    ($owner:expr, $op:expr) => {{
        let owner: &core::sync::atomic::AtomicU32 = $owner;
        let op: *mut $crate::tracker::ledger::Op = $op;
        let (driver, owner) = (&$crate::tracker::backend::calls::OPERATION, core::ptr::from_ref(owner));
        // SAFETY: `OPERATION` takes an owner and an `Op`. The mirror plans no request that touches the
        // program's memory.
        unsafe { $crate::sys::run(driver, owner.cast(), op.cast()) }
    }};
}

/// Runs an `Op` for a tracker. Outside a checker it does not even build the `Op`.
macro_rules! perform {
    ($tracker:expr, $op:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_checked(), $tracker.0.get()) {
            run!(&state.owner, &mut $op);
        }
    };
}

/// Tells a tracker about a new object.
macro_rules! announce {
    ($tracker:expr, $at:expr, $size:expr, $name:expr, $birth:expr, $site:expr) => {
        if let (true, Some(state)) = ($crate::sys::maybe_checked(), $tracker.0.get()) {
            let driver = &$crate::tracker::backend::calls::ALLOCATION[$birth as usize];
            let (state, (name, len)) = (core::ptr::from_ref(state).cast(), $name.to_words());
            let site = core::ptr::from_ref($site).cast();
            // SAFETY: as in `run`.
            unsafe { $crate::sys::run_alloc(driver, state, $at as usize, $size, name, len, site) }
        }
    };
}

/// Begins a move, and writes what `end_move!` needs to `$places`.
macro_rules! begin_move {
    ($state:expr, $from:expr, $to:expr, $target:expr, $places:expr) => {{
        let state: &$crate::tracker::backend::State = $state;
        let places: *mut $crate::tracker::ledger::Places = $places;
        let (driver, size) = $crate::tracker::backend::calls::move_driver($target);
        let state = core::ptr::from_ref(state).cast();
        // SAFETY: as in `run`.
        unsafe { $crate::sys::run_move(driver, state, $from, $to, size, places.cast()) }
    }};
}

/// Ends the move that `begin_move!` described in `$places`.
macro_rules! end_move {
    ($places:expr) => {{
        let places: *const $crate::tracker::ledger::Places = $places;
        let driver = &$crate::tracker::backend::calls::END_MOVE;
        // SAFETY: as in `run`.
        unsafe { $crate::sys::run(driver, core::ptr::null(), places.cast_mut().cast()) }
    }};
}

/// Runs a closure on the active back end's ledger, as one step. Gives `None` if tracking has stopped. It is a macro
/// because the two ledgers have different types.
macro_rules! query {
    ($read:expr) => {
        match $crate::sys::under_asan() {
            true => $crate::tracker::backend::query_under_asan($read),
            false => $crate::tracker::backend::query_under_memcheck($read),
        }
    };
}

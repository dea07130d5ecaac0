//! The C functions for a `Quarantine` of pointers. A null pointer means "no item".

use core::ffi::c_void;
use core::ptr;

use crate::handles::Handles;

type Quarantine = grindmark::Quarantine<*mut c_void>;

static QUARANTINES: Handles<Quarantine> = Handles::new();

fn quarantine<'call>(handle: *mut Quarantine) -> Option<&'call mut Quarantine> {
    // SAFETY: `check` has found a live quarantine, and `grindmark.h` allows only one call on it at a time.
    QUARANTINES.check(handle).map(|it| unsafe { &mut *it })
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_quarantine_new(max_bytes: usize) -> *mut Quarantine {
    QUARANTINES.add(Quarantine::new(max_bytes))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_quarantine_delete(handle: *mut Quarantine) {
    QUARANTINES.delete(handle);
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_quarantine_hold(
    handle: *mut Quarantine,
    item: *mut c_void,
    bytes: usize,
) -> *mut c_void {
    match quarantine(handle).filter(|_| !item.is_null()) {
        Some(quarantine) => quarantine.hold(item, bytes).unwrap_or(ptr::null_mut()),
        None => item,
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_quarantine_release_excess(handle: *mut Quarantine) -> *mut c_void {
    quarantine(handle).and_then(Quarantine::release_excess).unwrap_or(ptr::null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_quarantine_release(handle: *mut Quarantine) -> *mut c_void {
    quarantine(handle).and_then(Quarantine::release).unwrap_or(ptr::null_mut())
}

//! Empty stand-ins for `shim.rs`. Each check for Valgrind is a constant `false`, so calls are optimised away.

use core::ffi::{CStr, c_char};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{Builtin, Driver, Host, Job, MappingHook, Request, RequestStub, Words};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot<T>(PhantomData<T>);

impl<T> Slot<T> {
    #[inline(always)]
    pub(crate) const fn new(value: T) -> Self {
        core::mem::forget(value);
        Self(PhantomData)
    }

    #[inline(always)]
    pub(crate) const fn get(&self) -> Option<&T> {
        None
    }

    #[inline(always)]
    pub(crate) const fn get_mut(&mut self) -> Option<&mut T> {
        None
    }
}

#[inline(always)]
pub(crate) fn maybe_checked() -> bool {
    false
}

#[inline(always)]
pub(crate) fn host() -> Host {
    Host::Cpu
}

#[inline(always)]
pub(crate) unsafe fn request(unanswered: usize, _words: &Words) -> usize {
    unanswered
}

#[inline(always)]
pub(crate) fn is_known_to_be_memcheck() -> bool {
    false
}

#[inline(always)]
pub(crate) fn print(_code: usize, _text: &CStr) {}

#[inline(always)]
pub(crate) unsafe fn run_job(_job: *mut Job) -> usize {
    0
}

#[inline(always)]
pub(crate) unsafe fn run(_driver: &Driver, _owner: *const (), _argument: *mut ()) {}

#[inline(always)]
pub(crate) unsafe fn run_alloc(
    _: &Driver,
    _: *const (),
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    _: *const (),
) {
}

#[inline(always)]
pub(crate) unsafe fn run_c_alloc(
    _: &Driver,
    _: *const (),
    _: *const u8,
    _: usize,
    _: *const c_char,
    _: *const c_char,
) {
}

#[inline(always)]
pub(crate) unsafe fn run_move(
    _: &Driver,
    _: *const (),
    _: *const u8,
    _: *const u8,
    _: usize,
    _: *mut (),
) {
}

pub(crate) fn stub(_builtin: Builtin) -> RequestStub {
    extern "C" fn silent(_request: *mut Request) -> usize {
        0
    }
    silent
}

pub(crate) fn watch_mappings(_hook: MappingHook) {}

pub(crate) fn reclaim_hook(_hook: MappingHook) {}

pub(crate) fn wraps_freeres() -> bool {
    false
}

pub(crate) unsafe fn hide_pages(_start: usize, _len: usize, _is_code: bool, _is_alone: bool) {}

pub(crate) unsafe fn show_pages(_start: usize, _len: usize, _is_code: bool) {}

#[inline(always)]
pub(crate) fn clear_registers() {}

pub(crate) fn replace_if(_word: &AtomicUsize, _old: usize, _new: usize) -> bool {
    true
}

pub(crate) fn acquire_if(_word: &AtomicUsize, _old: usize, _new: usize) -> bool {
    true
}

pub(crate) fn count(_counter: &AtomicUsize) -> usize {
    0
}

pub(crate) fn settle(_cache: &AtomicU32, _empty: u32, _value: u32) {}

pub(crate) mod os {
    use core::ffi::CStr;
    use core::ptr::NonNull;

    use crate::sys::Protection;

    pub(crate) const FUTEX_CALL: usize = 0;

    pub(crate) fn page_size() -> usize {
        4096
    }

    pub(crate) fn map(_len: usize, _protection: Protection) -> Option<NonNull<u8>> {
        None
    }

    pub(crate) unsafe fn remap(_at: NonNull<u8>, _len: usize, _new: usize) -> Option<NonNull<u8>> {
        None
    }

    pub(crate) unsafe fn unmap(_at: NonNull<u8>, _len: usize) {}

    pub(crate) fn usable_size_code() -> usize {
        0
    }

    pub(crate) unsafe fn usable_size(_at: usize) -> usize {
        0
    }

    pub(crate) fn with_env<R>(_name: &CStr, _read: impl FnOnce(&CStr) -> R) -> Option<R> {
        None
    }

    pub(crate) fn is_own_program(_path: &[u8]) -> bool {
        false
    }

    pub(crate) fn read_file(_path: &CStr, _each: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        None
    }

    pub(crate) struct OwnMemory;

    impl OwnMemory {
        pub(crate) fn open() -> Option<Self> {
            None
        }

        pub(crate) fn read(&self, _at: usize, _into: &mut [u8]) -> usize {
            0
        }
    }

    pub(crate) fn is_private_and_anonymous(_at: usize) -> bool {
        true
    }

    pub(crate) fn has_children() -> bool {
        false
    }

    pub(crate) fn find(_bytes: &[u8], _needle: &[u8]) -> Option<usize> {
        None
    }

    pub(crate) fn process_id() -> u32 {
        0
    }

    pub(crate) fn thread_id() -> usize {
        0
    }

    pub(crate) fn thread_handle() -> usize {
        1
    }

    pub(crate) fn add_to_memory_map(_name: &CStr) -> Option<()> {
        None
    }

    pub(crate) struct Uninterrupted;

    impl Uninterrupted {
        pub(crate) fn new() -> Self {
            Self
        }
    }

    pub(crate) fn wait(_attempts: usize) {}

    #[cfg(feature = "global-alloc")]
    pub(crate) fn allocate(_layout: core::alloc::Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    #[cfg(feature = "global-alloc")]
    pub(crate) unsafe fn free(_block: *mut u8) {}

    pub(crate) fn around_fork(_before: extern "C" fn(), _after: extern "C" fn()) {}

    pub(crate) fn at_exit(_handler: extern "C" fn()) {}

    pub(crate) struct TempFile<'path>(&'path CStr);

    impl TempFile<'_> {
        pub(crate) fn path(&self) -> &CStr {
            self.0
        }

        pub(crate) fn create(_template: &mut [u8]) -> Option<Self> {
            None
        }

        pub(crate) fn write(&self, _bytes: &[u8]) -> Option<()> {
            None
        }

        pub(crate) unsafe fn load(&self, _at: NonNull<u8>, _code_len: usize) -> Option<()> {
            None
        }
    }
}

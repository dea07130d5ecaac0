//! The C functions that query a tracker or Memcheck. Each returns -1 if the query could not be made.

use core::ffi::{c_char, c_int, c_long, c_void};
use core::fmt::{self, Write};
use core::ptr;

use grindmark::{Error, Name, ObjectState, Span, Tracker, Width, ffi, memcheck};

use crate::arguments::{addressable, reject};
use crate::calls::tracker;
use crate::names::{self, Word};

/// The C type `grindmark_field`.
#[repr(C)]
struct Field {
    name: Word,
    start: *const u8,
    offset: usize,
    value: u64,
}

/// The C type `grindmark_description`.
#[repr(C)]
struct Description {
    name: Word,
    start: *const u8,
    size: usize,
    offset: isize,
    state: c_int,
    text: [u8; 256],
}

type Decoder = Option<unsafe extern "C" fn(*const Field, *mut c_void) -> *const u8>;
type Visitor = Option<unsafe extern "C" fn(*const c_char, usize, usize, *mut c_void)>;

#[inline(always)]
fn count(answer: Option<Result<usize, Error>>) -> c_long {
    answer.and_then(Result::ok).map_or(-1, |count| count.try_into().unwrap_or(c_long::MAX))
}

/// Returns what `grindmark_intern` would for the text of `name`, without its parts or allocation site.
fn plain_word(name: Name) -> Word {
    names::word_of(Name::new(ffi::text_of(name)))
}

/// Returns `function` if its address is addressable. Otherwise has Memcheck report an error.
fn callable<F: Copy>(function: Option<F>, address: impl Fn(F) -> usize) -> Option<F> {
    addressable(function.map_or(0, address) as *const u8, 1).and(function)
}

fn decoding(
    width: usize,
    decoder: Decoder,
    context: *mut c_void,
) -> Option<(Width, impl FnMut(grindmark::Field) -> Option<*const u8>)> {
    let known = [Width::U32, Width::U64].into_iter().find(|&it| it as usize == width);
    let (width, decoder) = (known.or_else(|| reject(width))?, callable(decoder, |it| it as usize)?);
    // A cache of `plain_word`, which takes far longer than a typical decoder.
    let mut recent = [(ptr::null(), ptr::null()); 64];
    let decode = move |grindmark::Field { name, start, offset, value, .. }| {
        let address = ffi::address_of(name);
        let known = &mut recent[address as usize % 61];
        if known.0 != address {
            *known = (address, plain_word(name));
        }
        // SAFETY: `grindmark.h` declares a decoder with this signature.
        let pointer = unsafe { decoder(&Field { name: known.1, start, offset, value }, context) };
        (!pointer.is_null()).then_some(pointer)
    };
    Some((width, decode))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_verify(handle: *mut Tracker) -> c_long {
    count(tracker(handle).map(Tracker::verify))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_verify_with(
    handle: *mut Tracker,
    width: usize,
    decoder: Decoder,
    context: *mut c_void,
) -> c_long {
    let arguments = tracker(handle).zip(decoding(width, decoder, context));
    count(arguments.map(|(tracker, (width, decode))| tracker.verify_with(width, decode)))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_verify_roots(
    handle: *mut Tracker,
    start: *const u8,
    len: usize,
    name: Word,
) -> c_long {
    count(tracker(handle).map(|it| it.verify_roots(Span::new(start, len), names::name_of(name))))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_verify_roots_with(
    handle: *mut Tracker,
    start: *const u8,
    len: usize,
    name: Word,
    width: usize,
    decoder: Decoder,
    context: *mut c_void,
) -> c_long {
    let (roots, name) = (Span::new(start, len), names::name_of(name));
    let arguments = tracker(handle).zip(decoding(width, decoder, context));
    count(
        arguments.map(|(tracker, (width, decode))| {
            tracker.verify_roots_with(roots, name, width, decode)
        }),
    )
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_report_leaks(handle: *mut Tracker) -> c_long {
    count(tracker(handle).map(Tracker::report_leaks))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_search_leaks() -> c_long {
    count(Some(memcheck::search_leaks(memcheck::LeakReport::Added).map(|it| it.lost.blocks)))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_census(
    handle: *mut Tracker,
    visitor: Visitor,
    context: *mut c_void,
) -> c_long {
    let arguments = tracker(handle).zip(callable(visitor, |it| it as usize));
    count(arguments.map(|(tracker, visit)| {
        let census = tracker.census()?;
        for (text, amount) in &census {
            // SAFETY: `grindmark.h` gives a visitor this signature, and `Name::new` makes a C string.
            unsafe {
                visit(ffi::address_of(Name::new(text)), amount.blocks, amount.bytes, context)
            };
        }
        Ok(census.iter().len())
    }))
}

/// Writes as many whole characters as fit in the buffer, and leaves room for a final NUL.
struct Cut<'a>(&'a mut [u8]);

impl Write for Cut<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            (self.0.len() > character.len_utf8()).then_some(()).ok_or(fmt::Error)?;
            let len = character.encode_utf8(self.0).len();
            self.0 = &mut core::mem::take(&mut self.0)[len..];
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_describe(
    handle: *mut Tracker,
    at: *const u8,
    out: *mut Description,
) -> c_int {
    let (Some(Ok(found)), Some(out)) =
        (tracker(handle).map(|it| it.describe(at)), addressable(out, 1))
    else {
        return -1;
    };
    let Some(object) = found else { return 0 };
    let mut text = [0; 256];
    let _ = write!(Cut(&mut text), "{object}");
    let states = [ObjectState::Live, ObjectState::Freed, ObjectState::Reset, ObjectState::Moved];
    let state = states.iter().position(|&it| it == object.state).unwrap_or(1) as c_int;
    let grindmark::Description { name, start, size, offset, .. } = object;
    // SAFETY: `addressable` has checked that a whole `Description` fits at `out`.
    unsafe { out.write(Description { name: plain_word(name), start, size, offset, state, text }) };
    1
}

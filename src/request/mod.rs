//! Sends client requests, but only when the program runs under the tool that they are for.

pub(crate) mod running;
pub(crate) mod unaligned;
pub(crate) mod watch;

use core::fmt::Display;

use crate::error::Version;
use crate::support::text::{Escaped, Use, with_c_string};
use crate::sys::{self, Host, Words};
use crate::{Error, Tool};

/// Returns whether the program runs under `tool`. Outside Valgrind this costs one load and one branch.
#[inline(always)]
pub(crate) fn reaches(tool: Tool) -> bool {
    match tool {
        Tool::Valgrind => sys::under_valgrind(),
        Tool::Memcheck => sys::under_memcheck(),
        _ => sys::under_valgrind() && running::tool().is_none_or(|running| running == tool),
    }
}

/// Checks that `tool` is running, in Valgrind 3.`minor` or later.
#[inline(always)]
pub(crate) fn require(tool: Tool, minor: u16) -> Result<(), Error> {
    let needs = Version { major: 3, minor };
    if !reaches(tool) {
        Err(Error::NotRunning(tool))
    } else if minor > 0 && running::version().is_some_and(|version| version < needs) {
        Err(Error::Unsupported { needs })
    } else {
        Ok(())
    }
}

/// Makes a request and returns its answer. It is inlined to keep the caller near the top of the stack trace,
/// because Valgrind merges errors whose top four frames are equal.
///
/// # Safety
///
/// Any memory or function that the arguments point at must be valid for what the request does with it.
#[inline(always)]
pub(crate) unsafe fn ask_unchecked<const N: usize>(
    tool: Tool,
    code: usize,
    arguments: [usize; N],
) -> Result<usize, Error> {
    if !reaches(tool) {
        return Err(Error::NotRunning(tool));
    }
    // SAFETY: as the caller promised.
    Ok(unsafe { sys::request(0, &words(code, arguments)) })
}

/// The safe form of [`ask_unchecked`], for requests whose arguments Valgrind does not dereference.
#[inline(always)]
pub(crate) fn ask<const N: usize>(
    tool: Tool,
    code: usize,
    arguments: [usize; N],
) -> Result<usize, Error> {
    // SAFETY: callers pass only requests that touch none of the program's memory, or that read a
    // C string which they keep alive.
    unsafe { ask_unchecked(tool, code, arguments) }
}

/// Like [`ask`], for a request that has no answer.
#[inline(always)]
pub(crate) fn tell<const N: usize>(tool: Tool, code: usize, arguments: [usize; N]) {
    let _ = ask(tool, code, arguments);
}

/// Like [`tell`], but sent under any tool, as other tools ignore the request. Skips DHAT, which would warn.
#[inline(always)]
pub(crate) fn announce<const N: usize>(code: usize, arguments: [usize; N]) {
    if sys::maybe_checked() && sys::host() != Host::Dhat {
        tell(Tool::Valgrind, code, arguments);
    }
}

/// Like [`announce`], for a request whose only argument is a line of text that the tool copies.
#[inline(always)]
pub(crate) fn announce_text(code: usize, text: impl Display) {
    if reaches(Tool::Valgrind) {
        with_c_string(Escaped(text, Use::Block), |text| announce(code, [text.as_ptr() as usize]));
    }
}

/// Builds a request's six words from its code and arguments. Unused arguments are zero.
#[inline(always)]
pub(crate) fn words<const N: usize>(code: usize, arguments: [usize; N]) -> Words {
    const { assert!(N <= 5) };
    // Unrolled by hand: in a debug build, a loop or a slice copy would cost more than the request.
    macro_rules! argument {
        ($index:literal) => {
            if $index < N { arguments[$index % N] } else { 0 }
        };
    }
    [code, argument!(0), argument!(1), argument!(2), argument!(3), argument!(4)]
}

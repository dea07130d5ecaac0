//! Queries about the Valgrind that is running the program.

use crate::Tool::Valgrind;
use crate::error::{Error, Version};
use crate::request::{ask, ask_unchecked, reaches, require, running, words};
use crate::sys::{self, codes};

/// Whether the program runs under Valgrind, with any tool. Valgrind is asked only once.
///
/// ```
/// # use grindmark::valgrind;
/// let seconds_allowed = if valgrind::is_running() { 500 } else { 10 };
/// ```
#[doc(alias = "RUNNING_ON_VALGRIND")]
#[inline(always)]
#[must_use]
pub fn is_running() -> bool {
    reaches(Valgrind)
}

/// Returns how many layers of Valgrind the program runs under: 1, unless Valgrind is running under itself.
///
/// ```
/// # use grindmark::valgrind;
/// assert_eq!(valgrind::depth().is_ok(), valgrind::is_running());
/// ```
#[doc(alias = "RUNNING_ON_VALGRIND")]
#[inline]
pub fn depth() -> Result<usize, Error> {
    ask(Valgrind, codes::RUNNING_ON_VALGRIND, [])
}

/// Returns the running Valgrind's version, or `None` if its executable can't be read. In that case, this crate
/// skips its version checks, and makes even the requests that need a newer Valgrind.
///
/// ```
/// # use grindmark::valgrind;
/// if let Ok(Some(version)) = valgrind::version() {
///     println!("under Valgrind {version}");
/// }
/// ```
#[inline]
pub fn version() -> Result<Option<Version>, Error> {
    require(Valgrind, 0).map(|()| running::version())
}

/// Whether the tool has replaced `malloc`. It needs Valgrind 3.27.
///
/// ```
/// # use grindmark::valgrind;
/// let tool_sees_the_heap = valgrind::replaces_malloc() == Ok(true);
/// ```
#[doc(alias = "VALGRIND_REPLACES_MALLOC")]
#[inline]
pub fn replaces_malloc() -> Result<bool, Error> {
    require(Valgrind, 27)?;
    // `require` passes if the version is unknown. An older Valgrind then leaves the request unanswered.
    const UNANSWERED: usize = usize::MAX;
    // SAFETY: the request has no arguments.
    match unsafe { sys::request(UNANSWERED, &words(codes::VALGRIND_REPLACES_MALLOC, [])) } {
        UNANSWERED => Err(Error::Unsupported { needs: Version { major: 3, minor: 27 } }),
        answer => Ok(answer != 0),
    }
}

/// Writes the tool's name to `buffer` and returns it. The name is truncated unless it fits together with a NUL.
/// Needs Valgrind 3.27.
///
/// ```
/// # use grindmark::valgrind;
/// if let Ok(name) = valgrind::tool_name(&mut [0; 32]) {
///     println!("under {name}");
/// }
/// ```
#[doc(alias = "VALGRIND_GET_TOOLNAME")]
#[inline]
pub fn tool_name(buffer: &mut [u8]) -> Result<&str, Error> {
    require(Valgrind, 27)?;
    let arguments = [buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the request writes at most `buffer.len()` bytes to `buffer`.
    let needed = unsafe { ask_unchecked(Valgrind, codes::VALGRIND_GET_TOOLNAME, arguments) }?;
    Ok(text(&buffer[..needed.min(buffer.len())]))
}

/// Writes the `FILE:LINE` of the code at `address` to `buffer` and returns it, or returns `None` if unknown.
///
/// ```
/// # use grindmark::valgrind;
/// fn collect() {}
/// if let Ok(Some(place)) = valgrind::source_location(collect as *const (), &mut [0; 64]) {
///     println!("collect is at {place}");
/// }
/// ```
#[doc(alias = "VALGRIND_MAP_IP_TO_SRCLOC")]
#[inline]
pub fn source_location(address: *const (), buffer: &mut [u8; 64]) -> Result<Option<&str>, Error> {
    let arguments = [address as usize, buffer.as_mut_ptr() as usize];
    // SAFETY: the request writes 64 bytes to `buffer`, and does not dereference `address`.
    unsafe { ask_unchecked(Valgrind, codes::MAP_IP_TO_SRCLOC, arguments) }?;
    Ok(Some(text(buffer)).filter(|place| !place.is_empty()))
}

/// Returns the text in `bytes` up to the first NUL, or up to the first invalid UTF-8.
fn text(bytes: &[u8]) -> &str {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or(bytes);
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

//! What is running the program.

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

/// How many Valgrinds deep the program runs: 1, unless Valgrind is running under itself.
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

/// The running Valgrind's version, or `None` if its executable can't be read. A request that needs
/// a newer one is then made all the same.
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
    // If the version is not known, an older Valgrind shows itself by giving no answer.
    const UNANSWERED: usize = usize::MAX;
    // SAFETY: the request has no arguments.
    match unsafe { sys::request(UNANSWERED, &words(codes::VALGRIND_REPLACES_MALLOC, [])) } {
        UNANSWERED => Err(Error::Unsupported { needs: Version { major: 3, minor: 27 } }),
        answer => Ok(answer != 0),
    }
}

/// The tool's name, in `buffer`. It is cut if it does not fit with a byte to spare. It needs
/// Valgrind 3.27.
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

/// The `FILE:LINE` of the code at `address`, in `buffer`, if Valgrind knows it.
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
    // SAFETY: the request writes 64 bytes to `buffer`, and only looks `address` up.
    unsafe { ask_unchecked(Valgrind, codes::MAP_IP_TO_SRCLOC, arguments) }?;
    Ok(Some(text(buffer)).filter(|place| !place.is_empty()))
}

/// Up to the first NUL, or the first byte that is not UTF-8.
fn text(bytes: &[u8]) -> &str {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or(bytes);
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

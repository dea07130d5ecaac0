//! Leak searches.

use crate::Error;
use crate::Tool::Memcheck;
use crate::request::{ask_unchecked, require, tell, watch};
use crate::sys::codes;

/// What a leak search writes in the log.
///
/// ```
/// # use grindmark::memcheck;
/// let _ = memcheck::search_leaks(memcheck::LeakReport::Added); // after each request
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LeakReport {
    /// Every leak, with its stack trace.
    #[doc(alias = "VALGRIND_DO_LEAK_CHECK")]
    #[default]
    All,
    /// The leaks that have grown since the last search.
    #[doc(alias = "VALGRIND_DO_ADDED_LEAK_CHECK")]
    Added,
    /// The leaks that have grown or shrunk since the last search.
    #[doc(alias = "VALGRIND_DO_CHANGED_LEAK_CHECK")]
    Changed,
    /// The leaks whose allocation stack trace had no leak at the last search. Needs Valgrind 3.21.
    #[doc(alias = "VALGRIND_DO_NEW_LEAK_CHECK")]
    New,
    /// Only the totals. No leak counts as an error.
    #[doc(alias = "VALGRIND_DO_QUICK_LEAK_CHECK")]
    Summary,
}

/// An amount of memory.
///
/// ```
/// # use grindmark::memcheck;
/// if let Ok(memcheck::Amount { bytes, blocks, .. }) = memcheck::last_leaks().map(|it| it.lost) {
///     println!("{bytes} bytes in {blocks} blocks are lost");
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amount {
    /// The blocks' total size.
    pub bytes: usize,
    /// How many blocks there are.
    pub blocks: usize,
}

/// The totals of a leak search.
///
/// ```
/// # use grindmark::memcheck;
/// if let Ok(leaks) = memcheck::last_leaks() {
///     println!("{} bytes are still reachable", leaks.reachable.bytes);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Leaks {
    /// Definitely or indirectly lost.
    pub lost: Amount,
    /// Reached only through a pointer into the middle of a block.
    pub possibly_lost: Amount,
    /// Still reachable.
    pub reachable: Amount,
    /// Matched by a suppression.
    pub suppressed: Amount,
}

/// Searches for leaks now, and returns the totals for the whole process.
///
/// ```
/// # use grindmark::memcheck;
/// if let Ok(leaks) = memcheck::search_leaks(memcheck::LeakReport::Summary) {
///     assert_eq!(leaks.lost.blocks, 0);
/// }
/// ```
#[inline]
pub fn search_leaks(report: LeakReport) -> Result<Leaks, Error> {
    let arguments = match report {
        LeakReport::All => [0, 0],
        LeakReport::Added => [0, 1],
        LeakReport::Changed => [0, 2],
        LeakReport::New => require(Memcheck, 21).map(|()| [0, 3])?,
        LeakReport::Summary => [1, 0],
    };
    require(Memcheck, 0)?;
    watch::around_search(&mut || tell(Memcheck, codes::DO_LEAK_CHECK, arguments));
    last_leaks()
}

/// The totals of the last leak search, or zeros if there has been none.
///
/// Memcheck skips a search when no heap block is live, and then leaves the totals as they were.
///
/// ```
/// # use grindmark::memcheck;
/// let lost_bytes = memcheck::last_leaks().map_or(0, |leaks| leaks.lost.bytes);
/// ```
#[doc(alias = "VALGRIND_COUNT_LEAKS", alias = "VALGRIND_COUNT_LEAK_BLOCKS")]
#[inline]
pub fn last_leaks() -> Result<Leaks, Error> {
    let (bytes, blocks) = (count(codes::COUNT_LEAKS)?, count(codes::COUNT_LEAK_BLOCKS)?);
    let [lost, possibly_lost, reachable, suppressed] =
        core::array::from_fn(|kind| Amount { bytes: bytes[kind], blocks: blocks[kind] });
    Ok(Leaks { lost, possibly_lost, reachable, suppressed })
}

#[inline]
fn count(code: usize) -> Result<[usize; 4], Error> {
    let mut counts = [0; 4];
    let addresses = counts.each_mut().map(|count| core::ptr::from_mut(count) as usize);
    // SAFETY: the request writes one word to each of the four addresses.
    unsafe { ask_unchecked(Memcheck, code, addresses) }?;
    Ok(counts)
}

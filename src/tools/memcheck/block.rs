//! Named blocks.

use core::fmt::Display;
use core::marker::PhantomData;

use crate::Span;
use crate::Tool::Memcheck;
use crate::request::{ask_unchecked, reaches, tell};
use crate::support::text::{Escaped, Use, with_c_string};
use crate::sys::{Slot, codes};

/// A name for a range of memory. Memcheck uses the name to describe addresses in the range, until the `Block`
/// is dropped.
///
/// Named blocks suit a few long-lived buffers. Creating a block takes time in proportion to the number that
/// exist, and reports show the name instead of the underlying allocation's stack traces. For an allocator's
/// objects, use a [`Tracker`](crate::Tracker).
///
/// Valgrind does not escape the name in XML, so we send `<`, `>` and `&` as `&lt;`, `&gt;` and `&amp;`. A text
/// report shows these escapes too.
///
/// ```
/// let frame = [0u8; 64];
/// let block = grindmark::memcheck::Block::new(&frame, "frame header");
/// // Memcheck now says "8 bytes inside a frame header of size 64".
/// block.discard();
/// ```
#[derive(Debug)]
#[must_use = "the name is discarded as soon as this is dropped"]
pub struct Block<'memory> {
    handle: Slot<Option<usize>>,
    memory: PhantomData<&'memory [u8]>,
}

impl<'memory> Block<'memory> {
    /// Names a value, which stays borrowed so that the name can't outlive it.
    ///
    /// ```
    /// # use grindmark::memcheck;
    /// # let mut buffer = [0u8; 16];
    /// let _named = memcheck::Block::new(&buffer, "receive buffer");
    /// ```
    #[doc(alias = "VALGRIND_CREATE_BLOCK")]
    #[inline(always)]
    pub fn new<T: ?Sized>(value: &'memory T, name: impl Display) -> Self {
        Self::unbound(value, name)
    }

    /// Names memory without borrowing it. Drop the block before the memory is put to another use,
    /// or reports will have the old name.
    ///
    /// ```
    /// # use grindmark::memcheck;
    /// # let mut buffer = [0u8; 16];
    /// let _named = memcheck::Block::unbound(&buffer, "receive buffer");
    /// buffer[0] = 1; // it is not borrowed
    /// ```
    #[inline(always)]
    pub fn unbound(memory: impl Into<Span>, name: impl Display) -> Self {
        let Span { start, len } = memory.into();
        let mut handle = None;
        if reaches(Memcheck) {
            let answer = with_c_string(Escaped(name, Use::Block), |name| {
                let arguments = [start, len, name.as_ptr() as usize];
                // SAFETY: the request copies the C string, and only records the range.
                unsafe { ask_unchecked(Memcheck, codes::CREATE_BLOCK, arguments) }
            });
            // Memcheck answers -1 for a null or empty range.
            handle = answer.and_then(Result::ok).filter(|&handle| handle != usize::MAX);
        }
        Self { handle: Slot::new(handle), memory: PhantomData }
    }

    /// Removes the name, as dropping the block does.
    ///
    /// ```
    /// # use grindmark::memcheck;
    /// # let mut buffer = [0u8; 16];
    /// memcheck::Block::new(&buffer, "receive buffer").discard();
    /// ```
    #[doc(alias = "VALGRIND_DISCARD")]
    #[inline(always)]
    pub fn discard(self) {}
}

impl Drop for Block<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(&Some(handle)) = self.handle.get() {
            tell(Memcheck, codes::DISCARD, [0, handle]);
        }
    }
}

//! The range of memory that a request applies to.

/// A run of bytes: an address and a length.
///
/// Functions that take `impl Into<Span>` accept any reference, including to a slice, a `str` or a
/// `MaybeUninit`. [`Span::new`] makes a span from a raw pointer and a length. Nothing reads or writes memory
/// through a span, so any address is safe.
///
/// ```
/// use core::mem::MaybeUninit;
/// use grindmark::{Span, memcheck};
///
/// let mut buffer = vec![0u32; 16];
/// memcheck::make_undefined(&mut buffer[4..8]);
/// memcheck::make_defined(Span::new(buffer.as_ptr(), 64));
/// memcheck::make_undefined(&mut MaybeUninit::<u64>::zeroed());
/// ```
///
/// A reference covers the value it points at: `&vec` is the `Vec`'s three words, and `&vec[..]`
/// is its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Span {
    /// The `len` bytes from `start`. The count is of bytes, whatever `T` is.
    ///
    /// ```
    /// let words = [0u64; 4];
    /// let _ = grindmark::memcheck::check_defined(grindmark::Span::new(words.as_ptr(), 32));
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn new<T: ?Sized>(start: *const T, len: usize) -> Self {
        let start = start.cast::<u8>() as usize;
        // Clamp the length: a range that wraps around would make Valgrind fail an assertion.
        Self { start, len: if len > usize::MAX - start { usize::MAX - start } else { len } }
    }
}

impl<T: ?Sized> From<&T> for Span {
    #[inline(always)]
    fn from(value: &T) -> Self {
        Self::new(value, size_of_val(value))
    }
}

impl<T: ?Sized> From<&mut T> for Span {
    #[inline(always)]
    fn from(value: &mut T) -> Self {
        let len = size_of_val(value);
        Self::new(core::ptr::from_mut(value), len)
    }
}

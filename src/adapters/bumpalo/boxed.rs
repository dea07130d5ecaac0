//! The tracked counterpart of [`bumpalo::boxed`].

use core::pin::Pin;
use core::{fmt, ops};

use super::Bump;

/// A value in an arena that is dropped with its box, as [`bumpalo::boxed::Box`].
///
/// ```
#[doc = example_setup!(bump)]
/// drop(Box::new_in(vec![1, 2], &bump)); // unlike `bump.alloc`, this runs the destructor
/// ```
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Box<'bump, T: ?Sized>(bumpalo::boxed::Box<'bump, T>);

impl<'bump, T> Box<'bump, T> {
    /// Moves `value` into `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert_eq!(*Box::new_in(7, &bump), 7);
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn new_in(value: T, bump: &'bump Bump) -> Self {
        // SAFETY: the value is new, only this box owns it, and it lasts as long as the borrow of `bump`.
        unsafe { Self::from_raw(bump.alloc(value)) }
    }

    /// Like [`new_in`](Self::new_in), but pins the value as [`bumpalo::boxed::Box::pin_in`] does.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// let pinned = Box::pin_in(async {}, &bump);
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn pin_in(value: T, bump: &'bump Bump) -> Pin<Self> {
        // SAFETY: the value can't be moved out of the pinned box. bumpalo's `pin_in` relies on the same.
        unsafe { Pin::new_unchecked(Self::new_in(value, bump)) }
    }

    /// Moves the value out.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert_eq!(Box::into_inner(Box::new_in(7, &bump)), 7);
    /// ```
    pub fn into_inner(this: Self) -> T {
        bumpalo::boxed::Box::into_inner(this.0)
    }
}

///
/// ```
#[doc = example_setup!(bump)]
/// // SAFETY: the value is in the arena, and nothing else owns it.
/// let owned = unsafe { Box::from_raw(bump.alloc(7)) };
/// ```
impl<'bump, T: ?Sized> Box<'bump, T> {
    /// Takes ownership of a value in an arena.
    ///
    /// # Safety
    ///
    /// As for [`bumpalo::boxed::Box::from_raw`].
    pub unsafe fn from_raw(value: *mut T) -> Self {
        // SAFETY: as the caller promised.
        Self(unsafe { bumpalo::boxed::Box::from_raw(value) })
    }

    /// Consumes the box and returns a raw pointer to the value, which is not dropped.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// let raw: *mut u8 = Box::into_raw(Box::new_in(7, &bump));
    /// ```
    #[must_use]
    pub fn into_raw(this: Self) -> *mut T {
        bumpalo::boxed::Box::into_raw(this.0)
    }

    /// Consumes the box and returns a reference that lasts as long as the arena. The value is never dropped.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// let count = Box::leak(Box::new_in(7, &bump));
    /// *count += 1;
    /// ```
    #[must_use]
    pub fn leak(this: Self) -> &'bump mut T {
        bumpalo::boxed::Box::leak(this.0)
    }
}

impl<T> Default for Box<'_, [T]> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl Default for Box<'_, str> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T: ?Sized> ops::Deref for Box<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> ops::DerefMut for Box<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: ?Sized> AsRef<T> for Box<'_, T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> AsMut<T> for Box<'_, T> {
    fn as_mut(&mut self) -> &mut T {
        self
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Box<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl<T: fmt::Display + ?Sized> fmt::Display for Box<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

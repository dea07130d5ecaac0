//! A vector in an arena.

use core::{fmt, ops, slice};

use allocator_api2::vec;

use crate::Name;
use crate::bumpalo::allocator::Named;
use crate::bumpalo::{Bump, boxed};

/// Like [`bumpalo::collections::Vec`]. It dereferences to a vector that has the methods of std's `Vec`.
///
/// ```
#[doc = example_setup!(bump)]
/// let mut numbers = Vec::new_in(&bump);
/// numbers.push(7); // its buffer is named `[i32]`
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vec<'bump, T>(pub(super) vec::Vec<T, Named<'bump>>);

impl<'bump, T> Vec<'bump, T> {
    /// An empty vector in `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert!(Vec::<u8>::new_in(&bump).is_empty());
    /// ```
    #[track_caller]
    pub fn new_in(bump: &'bump Bump) -> Self {
        Self::with_capacity_in(0, bump)
    }

    /// An empty vector in `bump`, with room for `capacity` items.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert!(Vec::<u8>::with_capacity_in(64, &bump).capacity() >= 64);
    /// ```
    #[track_caller]
    pub fn with_capacity_in(capacity: usize, bump: &'bump Bump) -> Self {
        Self(vec::Vec::with_capacity_in(capacity, Named::new(bump, Name::of::<[T]>())))
    }

    /// A vector of `items` in `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert_eq!(Vec::from_iter_in(1..=3, &bump), [1, 2, 3]);
    /// ```
    #[track_caller]
    pub fn from_iter_in(items: impl IntoIterator<Item = T>, bump: &'bump Bump) -> Self {
        let mut vector = Self::new_in(bump);
        vector.extend(items);
        vector
    }

    /// Returns the arena that holds this vector.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// let beside_it = numbers.bump().alloc(7);
    /// ```
    #[must_use]
    pub fn bump(&self) -> &'bump Bump {
        self.0.allocator().0
    }

    /// Moves the items from `at` on into a new vector.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// assert_eq!(numbers.split_off(1), [2, 3]);
    /// ```
    #[must_use]
    pub fn split_off(&mut self, at: usize) -> Self {
        Self(self.0.split_off(at))
    }

    /// Appends copies of `items`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// numbers.extend_from_slice_copy(&[4]);
    /// assert_eq!(numbers, [1, 2, 3, 4]);
    /// ```
    pub fn extend_from_slice_copy(&mut self, items: &[T])
    where
        T: Copy,
    {
        self.0.extend_from_slice(items);
    }

    /// Consumes the vector and returns a slice that lasts as long as the arena. The items are never dropped.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// assert_eq!(numbers.into_bump_slice(), [1, 2, 3]);
    /// ```
    #[must_use]
    pub fn into_bump_slice(self) -> &'bump [T] {
        self.into_bump_slice_mut()
    }

    /// Like [`into_bump_slice`](Self::into_bump_slice), but returns a mutable slice.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// numbers.into_bump_slice_mut().reverse();
    /// ```
    #[must_use]
    pub fn into_bump_slice_mut(self) -> &'bump mut [T] {
        self.0.leak()
    }

    /// Converts the vector into a boxed slice, which drops the items when it is dropped.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut numbers = Vec::from_iter_in([1, 2, 3], &bump);
    /// assert_eq!(numbers.into_boxed_slice().len(), 3);
    /// ```
    #[must_use]
    pub fn into_boxed_slice(self) -> boxed::Box<'bump, [T]> {
        // SAFETY: the items are valid for as long as the arena lasts, and nothing else owns them.
        unsafe { boxed::Box::from_raw(self.into_bump_slice_mut()) }
    }
}

impl<'bump, T> ops::Deref for Vec<'bump, T> {
    type Target = vec::Vec<T, Named<'bump>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> ops::DerefMut for Vec<'_, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> AsRef<[T]> for Vec<'_, T> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

impl<T> AsMut<[T]> for Vec<'_, T> {
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: PartialEq<U>, U, const N: usize> PartialEq<[U; N]> for Vec<'_, T> {
    fn eq(&self, other: &[U; N]) -> bool {
        self.0[..] == other[..]
    }
}

impl<T: PartialEq<U>, U> PartialEq<&[U]> for Vec<'_, T> {
    fn eq(&self, other: &&[U]) -> bool {
        self.0[..] == other[..]
    }
}

impl<'bump, T, Item> Extend<Item> for Vec<'bump, T>
where
    vec::Vec<T, Named<'bump>>: Extend<Item>,
{
    fn extend<I: IntoIterator<Item = Item>>(&mut self, items: I) {
        self.0.extend(items);
    }
}

impl<'bump, T> IntoIterator for Vec<'bump, T> {
    type Item = T;
    type IntoIter = vec::IntoIter<T, Named<'bump>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Vec<'_, T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Vec<'_, T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for Vec<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(feature = "std")]
impl std::io::Write for Vec<'_, u8> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

//! A string in an arena, and its iterator.

use core::borrow::Borrow;
use core::iter::FusedIterator;
use core::ops::{Range, RangeBounds};
use core::{fmt, hash, ops, str};

use super::Vec;
use crate::Name;
use crate::bumpalo::Bump;
use crate::bumpalo::allocator::Named;

/// As [`bumpalo::collections::String`], with its more common methods.
///
/// ```
#[doc = example_setup!(bump)]
/// let mut text = String::from_str_in("pair", &bump);
/// text.push('s');
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct String<'bump>(
    /// Always UTF-8.
    Vec<'bump, u8>,
);

impl<'bump> String<'bump> {
    /// An empty string in `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert!(String::new_in(&bump).is_empty());
    /// ```
    #[track_caller]
    pub fn new_in(bump: &'bump Bump) -> Self {
        Self::with_capacity_in(0, bump)
    }

    /// An empty string in `bump`, with room for `capacity` bytes.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert!(String::with_capacity_in(64, &bump).capacity() >= 64);
    /// ```
    #[track_caller]
    pub fn with_capacity_in(capacity: usize, bump: &'bump Bump) -> Self {
        Self(Vec(allocator_api2::vec::Vec::with_capacity_in(
            capacity,
            Named::new(bump, Name::of::<str>()),
        )))
    }

    /// A copy of `text` in `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert_eq!(String::from_str_in("pair", &bump).len(), 4);
    /// ```
    #[track_caller]
    pub fn from_str_in(text: &str, bump: &'bump Bump) -> Self {
        let mut string = Self::with_capacity_in(text.len(), bump);
        string.push_str(text);
        string
    }

    /// A string of `characters` in `bump`.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// assert_eq!(String::from_iter_in('a'..='c', &bump).as_str(), "abc");
    /// ```
    #[track_caller]
    pub fn from_iter_in(characters: impl IntoIterator<Item = char>, bump: &'bump Bump) -> Self {
        let mut string = Self::new_in(bump);
        string.extend(characters);
        string
    }

    /// Converts `bytes` to a string, or returns an error if they are not UTF-8.
    ///
    /// ```
    /// # use grindmark::bumpalo::collections::String;
    #[doc = example_setup!(bump)]
    /// assert!(String::from_utf8(Vec::from_iter_in([0xff], &bump)).is_err());
    /// ```
    pub fn from_utf8(bytes: Vec<'bump, u8>) -> Result<Self, str::Utf8Error> {
        str::from_utf8(&bytes)?;
        Ok(Self(bytes))
    }

    /// Returns the arena that holds this string.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut text = String::from_str_in("pair", &bump);
    /// let beside_it = text.bump().alloc(7);
    /// ```
    #[must_use]
    pub fn bump(&self) -> &'bump Bump {
        self.0.bump()
    }

    /// Returns the text as a string slice.
    #[must_use]
    pub fn as_str(&self) -> &str {
        // SAFETY: the bytes are always UTF-8.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }

    /// Returns the text as a mutable string slice.
    #[must_use]
    pub fn as_mut_str(&mut self) -> &mut str {
        // SAFETY: the bytes are always UTF-8.
        unsafe { str::from_utf8_unchecked_mut(&mut self.0) }
    }

    /// Consumes the string and returns a slice that lasts as long as the arena.
    ///
    /// ```
    #[doc = example_setup!(bump)]
    /// # let mut text = String::from_str_in("pair", &bump);
    /// assert_eq!(text.into_bump_str(), "pair");
    /// ```
    #[must_use]
    pub fn into_bump_str(self) -> &'bump str {
        // SAFETY: the bytes are always UTF-8.
        unsafe { str::from_utf8_unchecked(self.0.into_bump_slice()) }
    }

    /// Converts the string into a vector of its bytes.
    #[must_use]
    pub fn into_bytes(self) -> Vec<'bump, u8> {
        self.0
    }

    /// Returns how many bytes the string can hold without reallocating.
    #[must_use]
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Reserves capacity for at least `more` additional bytes.
    pub fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }

    /// Reserves capacity for exactly `more` additional bytes.
    pub fn reserve_exact(&mut self, more: usize) {
        self.0.reserve_exact(more);
    }

    /// Shrinks the capacity to match the length.
    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    /// Appends a character.
    pub fn push(&mut self, character: char) {
        self.push_str(character.encode_utf8(&mut [0; 4]));
    }

    /// Appends a string slice.
    pub fn push_str(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }

    /// Inserts a character at byte offset `at`. Panics if `at` is inside a character or past the end.
    pub fn insert(&mut self, at: usize, character: char) {
        self.insert_str(at, character.encode_utf8(&mut [0; 4]));
    }

    /// Like [`insert`](Self::insert), but inserts a string slice.
    pub fn insert_str(&mut self, at: usize, text: &str) {
        assert!(self.is_char_boundary(at));
        self.push_str(text);
        self.0[at..].rotate_right(text.len());
    }

    /// Removes and returns the last character, or returns `None` if the string is empty.
    pub fn pop(&mut self) -> Option<char> {
        let last = self.chars().next_back()?;
        self.truncate(self.len() - last.len_utf8());
        Some(last)
    }

    /// Removes and returns the character at byte offset `at`. Panics if no character starts there.
    pub fn remove(&mut self, at: usize) -> char {
        let character =
            self[at..].chars().next().expect("there is no character at the string's end");
        self.0.drain(at..at + character.len_utf8());
        character
    }

    /// Keeps only the characters for which `is_kept` returns `true`.
    pub fn retain(&mut self, mut is_kept: impl FnMut(char) -> bool) {
        /// Truncates the string to the bytes kept so far when dropped, so it stays UTF-8 if `is_kept` panics.
        struct Kept<'a, 'bump>(&'a mut Vec<'bump, u8>, usize);
        impl Drop for Kept<'_, '_> {
            fn drop(&mut self) {
                self.0.truncate(self.1);
            }
        }
        let (mut kept, mut at) = (Kept(&mut self.0, 0), 0);
        // SAFETY: `first_of` gets only the bytes from `at` on, which are unchanged and so still UTF-8.
        let first_of = |bytes: &[u8]| unsafe { str::from_utf8_unchecked(bytes) }.chars().next();
        while let Some(character) = first_of(&kept.0[at..]) {
            let end = at + character.len_utf8();
            if is_kept(character) {
                kept.0.copy_within(at..end, kept.1);
                kept.1 += end - at;
            }
            at = end;
        }
    }

    /// Returns an iterator over the characters in a byte range, and removes them when the iterator is dropped.
    /// Panics if the range splits a character or is out of bounds.
    pub fn drain(&mut self, range: impl RangeBounds<usize>) -> Drain<'_, 'bump> {
        let whole = self.checked(range);
        Drain { rest: whole.clone(), whole, string: self }
    }

    /// Replaces a byte range with `text`. Panics as [`drain`](Self::drain) does.
    pub fn replace_range(&mut self, range: impl RangeBounds<usize>, text: &str) {
        let range = self.checked(range);
        self.0.splice(range, text.bytes());
    }

    /// Moves the text from byte offset `at` onward into a new string. Panics if `at` is not a character
    /// boundary.
    #[must_use]
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(self.is_char_boundary(at));
        Self(self.0.split_off(at))
    }

    fn checked(&self, range: impl RangeBounds<usize>) -> Range<usize> {
        let part = &self[(range.start_bound().cloned(), range.end_bound().cloned())];
        let start = part.as_ptr() as usize - self.as_ptr() as usize;
        start..start + part.len()
    }

    /// Keeps only the first `len` bytes. Panics if that would split a character.
    pub fn truncate(&mut self, len: usize) {
        assert!(len >= self.len() || self.is_char_boundary(len));
        self.0.truncate(len);
    }

    /// Removes all of the text.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl ops::Deref for String<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl ops::DerefMut for String<'_> {
    fn deref_mut(&mut self) -> &mut str {
        self.as_mut_str()
    }
}

impl ops::AddAssign<&str> for String<'_> {
    fn add_assign(&mut self, text: &str) {
        self.push_str(text);
    }
}

impl ops::Add<&str> for String<'_> {
    type Output = Self;

    fn add(mut self, text: &str) -> Self {
        self += text;
        self
    }
}

impl AsRef<str> for String<'_> {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for String<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

impl hash::Hash for String<'_> {
    fn hash<H: hash::Hasher>(&self, hasher: &mut H) {
        self.as_str().hash(hasher);
    }
}

/// Implements `PartialEq`, in both directions, between `String` and each of the given types.
macro_rules! compare_with {
    ($($other:ty),*) => {$(
        impl PartialEq<$other> for String<'_> {
            fn eq(&self, other: &$other) -> bool {
                self.as_str() == &other[..]
            }
        }

        impl PartialEq<String<'_>> for $other {
            fn eq(&self, other: &String<'_>) -> bool {
                other == self
            }
        }
    )*};
}

compare_with!(str, &str, alloc::string::String, alloc::borrow::Cow<'_, str>);

impl Extend<char> for String<'_> {
    fn extend<I: IntoIterator<Item = char>>(&mut self, characters: I) {
        characters.into_iter().for_each(|character| self.push(character));
    }
}

impl fmt::Write for String<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push_str(text);
        Ok(())
    }
}

impl fmt::Debug for String<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl fmt::Display for String<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

/// The characters that [`String::drain`] removes.
///
/// ```
#[doc = example_setup!(bump)]
/// # let mut text = String::from_str_in("pair", &bump);
/// assert_eq!(text.drain(1..).next(), Some('a'));
/// ```
#[derive(Debug)]
pub struct Drain<'a, 'bump> {
    string: &'a mut String<'bump>,
    whole: Range<usize>,
    rest: Range<usize>,
}

impl Iterator for Drain<'_, '_> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        self.string[self.rest.clone()].chars().next().inspect(|it| self.rest.start += it.len_utf8())
    }
}

impl DoubleEndedIterator for Drain<'_, '_> {
    fn next_back(&mut self) -> Option<char> {
        self.string[self.rest.clone()]
            .chars()
            .next_back()
            .inspect(|it| self.rest.end -= it.len_utf8())
    }
}

impl FusedIterator for Drain<'_, '_> {}

impl Drop for Drain<'_, '_> {
    fn drop(&mut self) {
        self.string.0.drain(self.whole.clone());
    }
}

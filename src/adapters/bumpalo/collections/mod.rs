//! Tracked counterparts of [`bumpalo::collections`], whose own types allocate only in an untracked arena.

pub mod string;

mod vec;

pub use string::String;
pub use vec::Vec;

use super::Bump;

/// A collection that can be made in an arena from an iterator.
///
/// ```
#[doc = example_setup!(bump)]
/// use grindmark::bumpalo::collections::FromIteratorIn;
///
/// let digits: Vec<u8> = FromIteratorIn::from_iter_in(0..10, &bump);
/// ```
pub trait FromIteratorIn<'bump, Item> {
    /// Builds the collection from `items`, in `bump`.
    #[track_caller]
    fn from_iter_in(items: impl IntoIterator<Item = Item>, bump: &'bump Bump) -> Self;
}

/// [`Iterator::collect`], into an arena.
///
/// ```
#[doc = example_setup!(bump)]
/// use grindmark::bumpalo::collections::CollectIn;
///
/// let digits: Vec<u8> = (0..10).collect_in(&bump);
/// ```
pub trait CollectIn: Iterator + Sized {
    /// Collects the items into a collection in `bump`.
    #[track_caller]
    fn collect_in<'bump, C: FromIteratorIn<'bump, Self::Item>>(self, bump: &'bump Bump) -> C {
        C::from_iter_in(self, bump)
    }
}

impl<I: Iterator> CollectIn for I {}

impl<'bump, T> FromIteratorIn<'bump, T> for Vec<'bump, T> {
    #[track_caller]
    fn from_iter_in(items: impl IntoIterator<Item = T>, bump: &'bump Bump) -> Self {
        Self::from_iter_in(items, bump)
    }
}

impl<'bump> FromIteratorIn<'bump, char> for String<'bump> {
    #[track_caller]
    fn from_iter_in(items: impl IntoIterator<Item = char>, bump: &'bump Bump) -> Self {
        Self::from_iter_in(items, bump)
    }
}

impl<'bump, T, E, C: FromIteratorIn<'bump, T>> FromIteratorIn<'bump, Result<T, E>>
    for Result<C, E>
{
    #[track_caller]
    fn from_iter_in(items: impl IntoIterator<Item = Result<T, E>>, bump: &'bump Bump) -> Self {
        let mut failure = None;
        let items = items.into_iter().map_while(|item| item.map_err(|it| failure = Some(it)).ok());
        let collection = C::from_iter_in(items, bump);
        failure.map_or(Ok(collection), Err)
    }
}

/// Makes a [`Vec`](crate::bumpalo::collections::Vec), as `bumpalo::vec!` does.
#[doc(hidden)]
#[macro_export]
macro_rules! __bumpalo_vec {
    (in $bump:expr; $item:expr; $len:expr) => {
        $crate::bumpalo::collections::Vec::from_iter_in(::core::iter::repeat_n($item, $len), $bump)
    };
    (in $bump:expr $(; $($item:expr),* $(,)?)?) => {
        $crate::bumpalo::collections::Vec::from_iter_in([$($($item),*)?], $bump)
    };
}

/// Makes a [`String`](crate::bumpalo::collections::String), as `bumpalo::format!` does.
#[doc(hidden)]
#[macro_export]
macro_rules! __bumpalo_format {
    (in $bump:expr, $($format:tt)*) => {{
        let mut text = $crate::bumpalo::collections::String::new_in($bump);
        let _ = ::core::fmt::Write::write_fmt(&mut text, ::core::format_args!($($format)*));
        text
    }};
}

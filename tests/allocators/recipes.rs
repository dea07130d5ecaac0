//! The manual's recipes, as doctests.

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;

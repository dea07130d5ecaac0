//! The inputs to a stub's symbol: an object's name, its allocation site and its fate.

use core::panic::Location;
use core::ptr;

use super::Name;
use crate::support::lookup::mix;

pub(crate) type Site = &'static Location<'static>;

/// Whether an object is live or how it died. This also says which event its chunk's stack trace records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// The object is live, and the stack trace is that of its allocation.
    Live,
    Freed,
    Reset,
    Moved,
    /// The object is live, and the stack trace is that of the move or rename that gave it a new chunk.
    LiveInNewChunk,
}

pub(crate) const FATES: [Fate; 5] =
    [Fate::Live, Fate::Freed, Fate::Reset, Fate::Moved, Fate::LiveInNewChunk];

impl Fate {
    /// Returns the word that reports use for this kind of death, or `None` for a live object.
    pub(crate) fn word(self) -> Option<&'static str> {
        match self {
            Self::Live | Self::LiveInNewChunk => None,
            Self::Freed => Some("freed"),
            Self::Reset => Some("reset"),
            Self::Moved => Some("moved"),
        }
    }
}

/// Identifies a label: an object's name together with its allocation site.
#[derive(Clone, Copy)]
pub(crate) struct LabelKey {
    pub(crate) name: Name,
    pub(crate) site: Site,
    /// For a renamed object, the `FILE:LINE` that `Name::born_at` gave its previous name. Otherwise empty.
    pub(crate) earlier_birthplace: &'static str,
}

impl LabelKey {
    #[inline(always)]
    pub(crate) fn new(name: Name, site: Site) -> Self {
        Self { name, site, earlier_birthplace: "" }
    }

    /// Returns the run-time `FILE:LINE` that reports show instead of `site`, or `""` if there is none.
    pub(crate) fn birthplace(&self) -> &'static str {
        Some(self.name.birthplace()).filter(|it| !it.is_empty()).unwrap_or(self.earlier_birthplace)
    }

    /// Compares keys by address, not by text. Two copies of the same text only cost an extra label.
    #[inline(always)]
    pub(crate) fn is(&self, other: &Self) -> bool {
        let (own, others) = (self.earlier_birthplace, other.earlier_birthplace);
        ptr::eq(self.name.bytes(), other.name.bytes())
            && ptr::eq(self.site, other.site)
            && (own.is_empty() && others.is_empty() || ptr::eq(own, others))
    }

    #[inline(always)]
    pub(crate) fn hash(&self) -> u32 {
        let hash =
            mix(mix(0, self.name.bytes().as_ptr() as usize), ptr::from_ref(self.site) as usize);
        match self.earlier_birthplace {
            "" => hash,
            place => mix(hash, place.as_ptr() as usize),
        }
    }
}

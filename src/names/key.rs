//! What a stub's text is made from: a name, a place of birth and a fate.

use core::panic::Location;
use core::ptr;

use super::Name;
use crate::support::lookup::mix;

pub(crate) type Site = &'static Location<'static>;

/// What has become of an object, and so what the stack under its name shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It is live, and the stack is of its birth.
    Live,
    Freed,
    Reset,
    Moved,
    /// It is live, and the stack is of the move or the rename that gave it a new chunk.
    LiveInNewChunk,
}

pub(crate) const FATES: [Fate; 5] =
    [Fate::Live, Fate::Freed, Fate::Reset, Fate::Moved, Fate::LiveInNewChunk];

impl Fate {
    /// How the object died, if it has.
    pub(crate) fn word(self) -> Option<&'static str> {
        match self {
            Self::Live | Self::LiveInNewChunk => None,
            Self::Freed => Some("freed"),
            Self::Reset => Some("reset"),
            Self::Moved => Some("moved"),
        }
    }
}

/// What a label is made from.
#[derive(Clone, Copy)]
pub(crate) struct LabelKey {
    pub(crate) name: Name,
    pub(crate) site: Site,
    /// For a renamed object, the `FILE:LINE` that its earlier name gave at run time, or empty.
    pub(crate) earlier_birthplace: &'static str,
}

impl LabelKey {
    #[inline(always)]
    pub(crate) fn new(name: Name, site: Site) -> Self {
        Self { name, site, earlier_birthplace: "" }
    }

    /// The `FILE:LINE` that is shown in place of `site`, or empty.
    pub(crate) fn birthplace(&self) -> &'static str {
        Some(self.name.birthplace()).filter(|it| !it.is_empty()).unwrap_or(self.earlier_birthplace)
    }

    /// Compares addresses, not texts. Two copies of one text cost a second label, and no more.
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

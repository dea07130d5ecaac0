//! Counting live objects by name.

use core::fmt;

use crate::support::table::Table;
use crate::tools::memcheck::Amount;

pub(super) type Row = (&'static str, Amount);

/// A tracker's live objects by name, from [`Tracker::census`](crate::Tracker::census).
pub struct Census(Table<Row>);

impl Census {
    /// `rows` has one for each label, of which a name may have several.
    pub(super) fn new(mut rows: Table<Row>) -> Self {
        rows.sort_unstable_by_key(|(name, amount)| (amount.blocks == 0, *name));
        let mut kept = 0;
        for at in 0..rows.partition_point(|(_, amount)| amount.blocks > 0) {
            let (name, amount) = rows[at];
            if kept > 0 && rows[kept - 1].0 == name {
                rows[kept - 1].1.blocks += amount.blocks;
                rows[kept - 1].1.bytes += amount.bytes;
            } else {
                rows[kept] = (name, amount);
                kept += 1;
            }
        }
        rows.truncate(kept);
        Self(rows)
    }

    /// Each name that has live objects, in order, with how many and their total size.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Amount)> {
        self.0.iter().map(|&(name, amount)| (name, amount))
    }

    /// The live objects of one name.
    #[must_use]
    pub fn get(&self, name: &str) -> Amount {
        self.0.binary_search_by(|row| row.0.cmp(name)).map_or(Amount::default(), |at| self.0[at].1)
    }
}

impl fmt::Debug for Census {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

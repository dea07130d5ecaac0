//! Counting live objects by name.

use core::borrow::Borrow;
use core::fmt;
use core::iter::FusedIterator;

use crate::support::store::Id;
use crate::support::table::Table;
use crate::tools::memcheck::Amount;

type Row = (&'static str, Amount);

/// A tracker's live objects by name, from [`Tracker::census`](crate::Tracker::census).
///
/// ```
/// # let tracker = grindmark::Tracker::new();
/// if let Ok(census) = tracker.census() {
///     for (name, amount) in &census {
///         println!("{name}: {} objects, {} bytes", amount.blocks, amount.bytes);
///     }
/// }
/// ```
pub struct Census(Table<Row>);

impl Census {
    pub(crate) fn take(owner: Id) -> Self {
        let mut rows = Table::new();
        // Retry until `rows` is large enough: another thread may add a label between `reserve` and the query.
        while let Some(Err(labels)) = query!(|ledger, proof| {
            let names = ledger.labels.names();
            if rows.spare() < names.len() {
                return Err(names.len());
            }
            names.for_each(|name| rows.push((name, Amount::default())));
            ledger.each_live_object(proof, owner, |object| {
                let (_, amount) = &mut rows[object.label.number()];
                (amount.blocks, amount.bytes) =
                    (amount.blocks + usize::from(object.size > 0), amount.bytes + object.size);
            });
            Ok(())
        }) {
            if rows.reserve(labels).is_none() {
                break;
            }
        }
        Self::merge(rows)
    }

    /// Merges the rows of labels that have the same name, drops the rows with no objects, and sorts by name.
    fn merge(mut rows: Table<Row>) -> Self {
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

    /// Yields each name that has live objects, in sorted order, with their count and total size.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// if let Ok(census) = tracker.census() {
    ///     assert_eq!(census.iter().map(|(_, amount)| amount.bytes).sum::<usize>(), 24);
    /// }
    /// ```
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Amount)> {
        self.0.iter().map(|&(name, amount)| (name, amount))
    }

    /// Returns the count and total size of the live objects called `name`.
    ///
    /// ```
    #[doc = example_setup!(pair)]
    /// if let Ok(census) = tracker.census() {
    ///     assert_eq!((census.get("Pair").blocks, census.get("Closure").blocks), (1, 0));
    /// }
    /// ```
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

/// The names and amounts of a [`Census`], in order. `C` is the census or a reference to it.
///
/// ```
#[doc = example_setup!(pair)]
/// let largest = tracker.census().into_iter().flatten().max_by_key(|(_, amount)| amount.bytes);
/// ```
#[derive(Clone, Debug)]
pub struct CensusIter<C> {
    census: C,
    next: usize,
}

impl<C: Borrow<Census>> Iterator for CensusIter<C> {
    type Item = (&'static str, Amount);

    fn next(&mut self) -> Option<Self::Item> {
        let row = *self.census.borrow().0.get(self.next)?;
        self.next += 1;
        Some(row)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.census.borrow().0.len() - self.next;
        (left, Some(left))
    }
}

impl<C: Borrow<Census>> ExactSizeIterator for CensusIter<C> {}
impl<C: Borrow<Census>> FusedIterator for CensusIter<C> {}

impl IntoIterator for Census {
    type Item = (&'static str, Amount);
    type IntoIter = CensusIter<Self>;

    fn into_iter(self) -> Self::IntoIter {
        CensusIter { census: self, next: 0 }
    }
}

impl IntoIterator for &Census {
    type Item = (&'static str, Amount);
    type IntoIter = CensusIter<Self>;

    fn into_iter(self) -> Self::IntoIter {
        CensusIter { census: self, next: 0 }
    }
}

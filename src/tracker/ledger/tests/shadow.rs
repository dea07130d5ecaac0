//! An observer that keeps a mark for each byte, as Memcheck does, and checks the ledger's promises.

use std::collections::{BTreeMap, BTreeSet};
use std::string::ToString;
use std::vec;
use std::vec::Vec;

use crate::names::{Fate, LabelKey};
use crate::support::context::Locked;
use crate::support::store::Id;
use crate::tracker::ledger::{
    Extent, Findings, Inspection, LabelId, Mark, Marks, Mistake, Object, Observer, Pause, Step,
};

/// The ledger never touches its regions, so these addresses need not be mapped.
pub(super) const BASE: usize = 0x10_0000;
pub(super) const SIZE: usize = 2048;

pub(super) struct Shadow {
    /// Each byte's mark, indexed by offset from `BASE`.
    pub(super) marks: Vec<Mark>,
    pub(super) unchecked: Vec<bool>,
    /// Which bytes have been inaccessible, if only for a moment, since the test last cleared this.
    pub(super) was_closed: Vec<bool>,
    pub(super) objects: BTreeMap<Id, (Object, Fate)>,
    pub(super) names: Vec<std::string::String>,
    pub(super) mistakes: Vec<Mistake>,
    pub(super) openings_found: usize,
    /// The number of observer calls since the last pause. `total_events` is never reset.
    pub(super) events: usize,
    pub(super) total_events: usize,
    events_per_round: usize,
    hosts: BTreeSet<Id>,
    empties: BTreeSet<Id>,
}

fn offsets(extent: Extent) -> core::ops::Range<usize> {
    if extent.is_empty() { 0..0 } else { extent.lo - BASE..extent.hi - BASE }
}

impl Shadow {
    pub(super) fn new(events_per_round: usize) -> Self {
        Self {
            marks: vec![Mark::Defined; SIZE],
            unchecked: vec![false; SIZE],
            was_closed: vec![false; SIZE],
            objects: BTreeMap::new(),
            names: Vec::new(),
            mistakes: Vec::new(),
            openings_found: 0,
            events: 0,
            total_events: 0,
            events_per_round,
            hosts: BTreeSet::new(),
            empties: BTreeSet::new(),
        }
    }

    pub(super) fn inspect(&mut self, expected: &Inspection, is_freed: bool) -> Findings {
        let is_open = |&&at: &&usize| at != 0 && self.marks[at - BASE] != Mark::NoAccess;
        match expected.closed_bytes.iter().find(is_open) {
            _ if is_freed => Findings::BlockWasFreed,
            None => Findings::AsExpected,
            Some(&at) => {
                self.openings_found += 1;
                Findings::Opened(at)
            }
        }
    }

    fn count(&mut self) {
        (self.events, self.total_events) = (self.events + 1, self.total_events + 1);
        assert!(self.events < self.events_per_round + 16, "one step has too many events");
    }

    fn set(&mut self, mark: Mark, extent: Extent) {
        self.marks[offsets(extent)].fill(mark);
        if mark == Mark::NoAccess {
            self.was_closed[offsets(extent)].fill(true);
        }
    }

    fn place(&mut self, object: &Object, fate: Fate, marks: Marks) {
        self.count();
        for (other, _) in self.objects.values().filter(|(it, _)| !self.hosts.contains(&it.id)) {
            assert!(other.body.within(object.body).is_empty(), "{object:?} overlaps {other:?}");
        }
        assert!(self.objects.insert(object.id, (*object, fate)).is_none());
        let extent = object.body.grown(object.red_zone.into());
        match marks {
            Marks::Keep => {}
            Marks::Replace => {
                self.set(Mark::NoAccess, extent);
                self.set(Mark::Undefined, object.body);
            }
            Marks::Define => {
                let zones = extent.outside(object.body).into_iter().filter(|it| !it.is_empty());
                zones.for_each(|zone| self.set(Mark::NoAccess, zone));
                self.set(Mark::Defined, object.body);
            }
        }
    }
}

impl Observer for Shadow {
    fn room(&self) -> Step {
        if self.events < self.events_per_round { Ok(()) } else { Err(Pause::Flush) }
    }

    fn add_label(&mut self, _: Locked<'_>, _: LabelId, key: LabelKey) -> Option<()> {
        self.names.push(key.name.to_string());
        Some(())
    }

    fn mistake(&mut self, mistake: Mistake, _: usize) {
        self.count();
        self.mistakes.push(mistake);
    }

    fn mark(&mut self, mark: Mark, extent: Extent) {
        self.count();
        self.set(mark, extent);
    }

    fn set_unchecked(&mut self, extent: Extent, is_unchecked: bool) {
        self.count();
        self.unchecked[offsets(extent)].fill(is_unchecked);
    }

    fn omits_names(&self) -> bool {
        true
    }

    fn add(&mut self, object: &Object, fate: Fate, marks: Marks) {
        self.place(object, fate, marks);
    }

    fn add_empty(&mut self, object: &Object) {
        self.count();
        assert!(self.empties.insert(object.id));
    }

    /// Closes the object at once, as an observer may, so that a test fails if the ledger condemns wrongly.
    fn condemn(&mut self, id: Id) {
        let (object, _) = self.objects[&id];
        self.set(Mark::NoAccess, object.body.grown(object.red_zone.into()));
    }

    fn remove(&mut self, object: &Object) {
        self.count();
        if object.body.is_empty() {
            return assert!(self.empties.remove(&object.id));
        }
        assert_eq!(self.objects.remove(&object.id).unwrap().0.body, object.body);
    }

    fn reuse(&mut self, object: &Object, closed: Extent) {
        let dead = self
            .objects
            .values()
            .filter(|(it, fate)| *fate != Fate::Live && it.region == object.region);
        let extents: Vec<_> = dead.map(|(it, _)| it.body.grown(it.red_zone.into())).collect();
        extents
            .into_iter()
            .filter(|&it| closed.contains(it))
            .for_each(|it| self.set(Mark::NoAccess, it));
        self.remove(object);
    }

    fn relocate(&mut self, from: &Object, to: &Object, allowed: Marks) -> Marks {
        if self.hosts.contains(&to.id) {
            self.objects.insert(to.id, (*to, Fate::Live));
            return Marks::Keep;
        }
        let marks = if to.body.lo % 2 == 0 { allowed } else { Marks::Keep };
        self.remove(from);
        self.place(to, Fate::Live, marks);
        marks
    }

    fn rename(&mut self, object: &Object) {
        self.objects.get_mut(&object.id).unwrap().0.label = object.label;
    }

    fn set_host(&mut self, object: &Object, is_host: bool) {
        assert!(if is_host { self.hosts.insert(object.id) } else { self.hosts.remove(&object.id) });
    }
}

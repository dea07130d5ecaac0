//! Allocation and collection. An object that survives two collections is promoted.

use grindmark::{Name, Tracker};

use crate::bug::Bug;
use crate::nursery::Nursery;
use crate::object::{BUILT_IN, Class, Header, Object, Value};
use crate::old_space::OldSpace;

pub struct Heap {
    /// First, so that it hands the spaces back before their memory is freed.
    tracker: Tracker,
    /// By class.
    names: Vec<Name>,
    nursery: Nursery,
    old: OldSpace,
    /// Old objects that may point at young ones.
    remembered: Vec<Object>,
    /// The old space is swept when it has this many objects.
    sweep_at: usize,
    /// Whether each allocation collects, so that a missed root shows at once.
    is_stressed: bool,
    pub objects: u64,
    pub collections: u64,
}

impl Heap {
    /// Under Memcheck, `held_spaces` emptied spaces of the nursery are kept from reuse.
    pub fn new(held_spaces: usize, is_stressed: bool) -> Self {
        let tracker = Tracker::with_red_zone(8);
        Self {
            names: BUILT_IN.map(Name::from_static).into(),
            nursery: Nursery::new(&tracker, held_spaces),
            old: OldSpace::new(&tracker),
            tracker,
            remembered: Vec::new(),
            sweep_at: 10_000,
            is_stressed,
            objects: 0,
            collections: 0,
        }
    }

    pub fn add_class(&mut self, name: &str, fields: &[String]) -> Class {
        let parts = fields.iter().zip((8..).step_by(8)).map(|(field, at)| (&**field, at..at + 8));
        self.names.push(Name::new(name).with_parts(&parts.collect::<Vec<_>>()));
        Class::try_from(self.names.len() - 1).expect("too many classes")
    }

    /// An object with only its header set. Every object not reached from `roots` may die.
    #[track_caller]
    pub fn alloc(&mut self, class: Class, size: usize, roots: &mut [Value]) -> Object {
        let object = if self.is_stressed { None } else { self.bump(size) };
        let object = object.unwrap_or_else(|| self.make_room(size, roots));
        self.tracker.alloc(object.0, size, self.names[usize::from(class)]);
        object.set_header(Header::new(class, size));
        self.objects += 1;
        object
    }

    fn bump(&mut self, size: usize) -> Option<Object> {
        self.nursery.active.bump(size)
    }

    #[cold]
    fn make_room(&mut self, size: usize, roots: &mut [Value]) -> Object {
        self.collect(roots, false);
        let is_crowded = self.nursery.active.used + size > self.nursery.active.len / 2;
        if is_crowded || self.old.objects.len() >= self.sweep_at {
            self.collect_all(roots);
        }
        self.bump(size).expect("the object is larger than the nursery")
    }

    /// A store into an object that may be old.
    pub fn store(&mut self, object: Object, slot: usize, value: Value) {
        object.set_slot(slot, value);
        if !Bug::MissedBarrier.is_planted() {
            self.remember(object, value);
        }
    }

    fn remember(&mut self, object: Object, value: Value) {
        let is_young = value.as_object().is_some_and(|it| self.nursery.active.contains(it));
        if is_young && self.old.space.contains(object) && !object.header().has(Header::REMEMBERED) {
            object.set_flag(Header::REMEMBERED, true);
            self.remembered.push(object);
        }
    }

    /// Collects the nursery.
    pub fn collect(&mut self, roots: &mut [Value], promote_all: bool) {
        self.collections += 1;
        self.nursery.begin_collection();
        let mut unscanned = std::mem::take(&mut self.remembered);
        for root in roots.iter_mut() {
            *root = self.evacuate(*root, promote_all, &mut unscanned);
        }
        while let Some(object) = unscanned.pop() {
            object.set_flag(Header::REMEMBERED, false);
            for slot in 0..object.header().slots() {
                let value = self.evacuate(object.slot(slot), promote_all, &mut unscanned);
                object.set_slot(slot, value);
                self.remember(object, value);
            }
        }
        self.nursery.end_collection(&self.tracker, self.is_stressed);
        self.verify(roots);
    }

    /// Has Memcheck report each root and each field that still points at a dead object.
    fn verify(&self, roots: &[Value]) {
        let _ = self.tracker.verify_roots(roots, Name::from_static("the value stack"));
        let _ = self.tracker.verify();
    }

    fn evacuate(&mut self, value: Value, promote_all: bool, unscanned: &mut Vec<Object>) -> Value {
        let Some(object) = value.as_object().filter(|&it| self.nursery.from.contains(it)) else {
            return value;
        };
        let header = object.header();
        if let Some(copy) = header.forwarded_to() {
            return copy.into();
        }
        let copy = if promote_all || header.has(Header::SURVIVOR) {
            self.old.cell(&self.tracker, header.size())
        } else {
            self.bump(header.size()).expect("survivors fit in a half as large as their own")
        };
        self.tracker.relocate(object.0, copy.0, || object.copy_to(copy, header.size()));
        // The old place is dead, but the collector keeps the new address in its first word.
        self.tracker.expose(object.0, 8);
        object.forward_to(copy);
        copy.set_flag(Header::SURVIVOR, true);
        unscanned.push(copy);
        copy.into()
    }

    /// Empties the nursery into the old space, then marks and sweeps that.
    pub fn collect_all(&mut self, roots: &mut [Value]) {
        self.collect(roots, true);
        let mut reached = roots.to_vec();
        while let Some(value) = reached.pop() {
            if let Some(object) = value.as_object().filter(|it| !it.header().has(Header::MARKED)) {
                object.set_flag(Header::MARKED, true);
                reached.extend((0..object.header().slots()).map(|slot| object.slot(slot)));
            }
        }
        self.old.sweep(&self.tracker);
        self.verify(roots);
        self.sweep_at = 10_000 + 2 * self.old.objects.len();
    }

    /// Collects with no roots, so that only leaked objects are left. The nursery is then handed back,
    /// because its many dead objects would slow a leak search.
    pub fn finish(&mut self) {
        self.collect_all(&mut []);
        self.nursery.hand_back(&self.tracker);
    }
}

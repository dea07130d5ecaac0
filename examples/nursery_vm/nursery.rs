//! The nursery: one 4 MB block, in two halves that take turns.

use std::mem::MaybeUninit;

use grindmark::{Tracker, Unreachable};

use crate::object::Space;

const WORDS: usize = (4 << 20) / 8;

pub struct Nursery {
    /// Where objects are born, and where a collection puts survivors.
    pub active: Space,
    /// Empty, except during a collection.
    pub from: Space,
    _memory: Vec<MaybeUninit<u64>>,
}

impl Nursery {
    pub fn new(tracker: &Tracker) -> Self {
        let mut memory = Box::new_uninit_slice(WORDS).into_vec();
        let (low, high) = memory.split_at_mut(WORDS / 2);
        let [active, from] = [low, high].map(|half| Space::new(half, tracker.red_zone()));
        for half in [&active, &from] {
            // Most objects here are never freed one by one, so losing one is no leak.
            tracker.add_region_with(half.start, half.len, Unreachable::Garbage);
        }
        Self { active, from, _memory: memory }
    }

    pub fn begin_collection(&mut self) {
        std::mem::swap(&mut self.active, &mut self.from);
    }

    pub fn end_collection(&mut self, tracker: &Tracker) {
        // What was not moved dies here, and the forwarding words close.
        tracker.reset_region(self.from.start);
        self.from.used = 0;
    }
}

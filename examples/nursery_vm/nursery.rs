//! The nursery: two spaces of 2 MB that take turns.

use std::mem::MaybeUninit;

use grindmark::{Quarantine, Tracker, Unreachable};

use crate::object::Space;

const BYTES: usize = 2 << 20;

pub struct Nursery {
    /// Where objects are born, and where a collection puts survivors.
    pub active: Space,
    /// Empty, except during a collection.
    pub from: Space,
    /// Under Memcheck, emptied spaces wait here, so that a stale pointer still finds its object dead.
    emptied: Quarantine<Space>,
    memory: Vec<Vec<MaybeUninit<u64>>>,
}

impl Nursery {
    pub fn new(tracker: &Tracker, held_spaces: usize) -> Self {
        let mut memory = Vec::new();
        let [active, from] = [(); 2].map(|()| new_space(&mut memory, tracker));
        Self { active, from, emptied: Quarantine::new(held_spaces * BYTES), memory }
    }

    pub fn begin_collection(&mut self) {
        std::mem::swap(&mut self.active, &mut self.from);
    }

    pub fn end_collection(&mut self, tracker: &Tracker, is_stressed: bool) {
        // What was not moved dies here, and the forwarding words close.
        tracker.reset_region(self.from.start);
        // Under stress each space comes round again at once, so it goes on from where it was.
        let used = if is_stressed && self.from.used < BYTES / 4 { self.from.used } else { 0 };
        let reusable = self.emptied.hold(Space { used, ..self.from }, BYTES);
        self.from = reusable.unwrap_or_else(|| new_space(&mut self.memory, tracker));
    }

    /// Stops tracking the spaces. Nothing may be allocated afterwards.
    pub fn hand_back(&self, tracker: &Tracker) {
        self.memory.iter().for_each(|words| tracker.remove_region(words.as_ptr().cast()));
    }
}

fn new_space(memory: &mut Vec<Vec<MaybeUninit<u64>>>, tracker: &Tracker) -> Space {
    let mut words = Box::new_uninit_slice(BYTES / 8).into_vec();
    let space = Space::new(&mut words, tracker.red_zone());
    memory.push(words);
    // Most objects here are never freed one by one, so losing one is no leak.
    tracker.add_region_with(space.start, space.len, Unreachable::Garbage);
    space
}

//! The old space: objects that never move again, and a free list for each size.

use std::mem::MaybeUninit;
use std::ptr;

use grindmark::Tracker;

use crate::bug::Bug;
use crate::object::{Header, Object, STRING, Space};

const WORDS: usize = (32 << 20) / 8;

pub struct OldSpace {
    pub space: Space,
    /// Every object that has not been freed.
    pub objects: Vec<Object>,
    /// By size in words. A free cell's first word links to the next.
    free_lists: Vec<Object>,
    _memory: Vec<MaybeUninit<u64>>,
}

impl OldSpace {
    pub fn new(tracker: &Tracker) -> Self {
        let mut memory = Box::new_uninit_slice(WORDS).into_vec();
        let space = Space::new(&mut memory, tracker.red_zone());
        // Each object here is freed by a sweep, so one that is lost is a leak.
        tracker.add_region(space.start, space.len);
        Self { space, objects: Vec::new(), free_lists: Vec::new(), _memory: memory }
    }

    /// Room for an object that is about to be promoted.
    pub fn cell(&mut self, tracker: &Tracker, size: usize) -> Object {
        let list = self.free_list(size);
        let mut cell = *list;
        if cell.0.is_null() {
            cell = self.space.bump(size).expect("the old space is full");
        } else {
            *list = Object(tracker.access(cell.0, 8, || cell.word(0)) as usize as *mut u8);
        }
        self.objects.push(cell);
        cell
    }

    /// Frees the objects that are not marked.
    pub fn sweep(&mut self, tracker: &Tracker) {
        for object in std::mem::take(&mut self.objects) {
            let header = object.header();
            if header.has(Header::MARKED) {
                object.set_flag(Header::MARKED, false);
                self.objects.push(object);
                continue;
            }
            if header.class() == STRING && Bug::Leak.is_planted() {
                continue;
            }
            tracker.free(object.0);
            if header.class() == STRING && Bug::DoubleFree.is_planted() {
                tracker.free(object.0); // double-free
            }
            let next = std::mem::replace(self.free_list(header.size()), object);
            tracker.access(object.0, 8, || object.set_word(0, next.0 as usize as u64));
        }
    }

    fn free_list(&mut self, size: usize) -> &mut Object {
        let words = size.div_ceil(8);
        if self.free_lists.len() <= words {
            self.free_lists.resize(words + 1, Object(ptr::null_mut()));
        }
        &mut self.free_lists[words]
    }
}

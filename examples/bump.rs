//! A bump allocator whose objects Memcheck can see. It reads one after a reset, on purpose.

use grindmark::{Name, Tracker};

struct Bump {
    tracker: Tracker, // first, so that it hands `memory` back before that is freed
    memory: Vec<u64>,
    used: usize,
}

impl Bump {
    fn new(words: usize) -> Self {
        let bump = Self { tracker: Tracker::new(), memory: vec![0; words], used: 0 };
        bump.tracker.add_region(bump.memory.as_ptr().cast(), words * 8);
        bump
    }

    #[track_caller]
    fn alloc(&mut self, words: usize, name: Name) -> *mut u64 {
        assert!(words <= self.memory.len() - self.used, "the arena is full");
        let at = self.memory.as_mut_ptr().wrapping_add(self.used);
        self.used += words;
        self.tracker.alloc(at.cast(), words * 8, name);
        at
    }

    fn reset(&mut self) {
        self.used = 0;
        self.tracker.reset();
    }
}

fn main() {
    let mut bump = Bump::new(1 << 19);
    let closure = bump.alloc(9, Name::new("Closure"));
    bump.reset();
    // SAFETY: the bytes are still the arena's, but the object is gone: this is the bug.
    println!("{}", unsafe { closure.add(1).read() });
}

//! Under Memcheck: `search DEAD` prints the nanoseconds that a leak search takes for each dead object.
//!
//! The objects are 56 bytes each, in one region from the heap, and they all died in one reset.

use std::time::Instant;

use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable};

const SIZE: usize = 56;

fn main() {
    let dead: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut memory = vec![0u64; dead * SIZE / 8];
    let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), Tracker::new());
    tracker.add_region_with(start, dead * SIZE, Unreachable::Garbage);
    for slot in 0..dead {
        tracker.alloc(start.wrapping_add(slot * SIZE), SIZE, Name::from_static("Node"));
    }
    tracker.reset();
    let begun = Instant::now();
    memcheck::search_leaks(LeakReport::All).unwrap();
    println!("{}", begun.elapsed().as_secs_f64() * 1e9 / dead as f64);
    drop(tracker);
}

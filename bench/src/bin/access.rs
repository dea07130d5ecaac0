//! Under Memcheck, prints the microseconds of `access_all` among 100 objects and among 100,000, and
//! then of `access` on the 100,000.

use std::time::Instant;

use grindmark::{Name, Tracker, Unreachable};

/// The least time of one call, over several rounds.
fn microseconds(calls: u32, call: impl Fn()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)
    };
    (0..5).map(round).fold(f64::MAX, f64::min)
}

fn main() {
    let (memory, tracker) = (vec![0u8; 32 * 100_000], Tracker::new());
    tracker.add_region_with(memory.as_ptr(), memory.len(), Unreachable::Garbage);
    for slots in [0..100, 100..100_000] {
        slots.for_each(|slot| tracker.alloc(&memory[32 * slot], 24, Name::from_static("Block")));
        println!("{}", microseconds(10_000, || tracker.access_all(|| ())));
    }
    println!("{}", microseconds(1, || tracker.access(memory.as_ptr(), memory.len(), || ())));
}

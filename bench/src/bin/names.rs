//! Under Memcheck: `names COUNT` gives an object each of that many names, and prints the microseconds
//! that the first and the last tenth took for each.

use std::time::Instant;

use grindmark::{Name, Tracker, Unreachable};

fn main() {
    let count: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let (memory, tracker) = (vec![0u64; count], Tracker::new());
    tracker.add_region_with(memory.as_ptr().cast(), 8 * count, Unreachable::Garbage);
    let names: Vec<_> = (0..count).map(|number| Name::new(&format!("Class{number}"))).collect();
    let mut objects = memory.iter().zip(names);
    let tenths = [(); 10].map(|()| {
        let start = Instant::now();
        for (word, name) in objects.by_ref().take(count / 10) {
            tracker.alloc(std::ptr::from_ref(word).cast(), 8, name);
        }
        start.elapsed().as_secs_f64() * 1e6 / (count / 10) as f64
    });
    println!("{} {}", tenths[0], tenths[9]);
}

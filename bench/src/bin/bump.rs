//! Outside Valgrind: prints the nanoseconds of one bump allocation, bare and with each annotation.

use std::hint::black_box;
use std::time::Instant;

use grindmark::{Name, Tracker};

const OBJECTS: usize = 1024;

/// Allocates an object of each size, and writes its header.
#[inline(always)]
fn fill(memory: &mut [u64], sizes: &[u8], annotate: impl Fn(*const u64, usize)) {
    let mut top = 0;
    for &words in sizes {
        let Some(header) = memory.get_mut(top) else { return };
        annotate(header, usize::from(words) * 8);
        *header = words.into();
        top += usize::from(words);
    }
}

static TRACKER: Tracker = Tracker::new();

type Way = fn(&mut [u64], &[u8]);

const WAYS: [Way; 4] = [
    |memory, sizes| fill(memory, sizes, |_, _| ()),
    |memory, sizes| {
        fill(memory, sizes, |at, size| TRACKER.alloc(at.cast(), size, Name::from_static("Object")))
    },
    |memory, sizes| {
        fill(memory, sizes, |at, size| {
            valgrind_requests::valgrind::mempool_alloc(&(), at.cast(), size)
        })
    },
    |memory, sizes| {
        fill(memory, sizes, |at, size| {
            crabgrind::valgrind::mempool_alloc(std::ptr::null(), at.cast(), size)
        })
    },
];

fn main() {
    let sizes: Vec<u8> = (0..OBJECTS).map(|index| 2 + (index * 7 % 3) as u8).collect();
    let (mut memory, mut best) = (vec![0; OBJECTS * 4], [f64::MAX; 4]);
    for _ in 0..300 {
        for (way, best) in WAYS.iter().zip(&mut best) {
            let start = Instant::now();
            (0..500).for_each(|_| black_box(way)(black_box(&mut memory), black_box(&sizes)));
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / (500 * OBJECTS) as f64);
        }
    }
    println!("{}", best.map(|it| it.to_string()).join(" "));
}

//! Under Memcheck: `verify LIVE` prints the nanoseconds that `verify` takes for each live object.
//!
//! Each is 56 bytes: a header, a number, and five pointers to live objects picked at random. One
//! object in eleven is dead, so that each pointer must be looked up.

use std::time::Instant;

use grindmark::{Name, Tracker, Unreachable};

const WORDS: usize = 7;
const TURNS: usize = 5;

fn main() {
    let live: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut memory = vec![0usize; (live + live / 10) * WORDS];
    let (start, len) = (memory.as_mut_ptr(), size_of_val(&memory[..]));
    let tracker = Tracker::new();
    tracker.add_region_with(start.cast(), len, Unreachable::Garbage);
    let place = |slot: usize| start.wrapping_add(slot * WORDS);
    let live_object = |number: usize| place(number + number / 10);

    let mut random = 1usize;
    for slot in 0..live + live / 10 {
        tracker.alloc_zeroed(
            place(slot).cast(),
            size_of::<[usize; WORDS]>(),
            Name::from_static("Node"),
        );
        let fields: [usize; WORDS] = std::array::from_fn(|field| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            if field < 2 { slot } else { live_object((random >> 33) % live) as usize }
        });
        // SAFETY: the object is in `memory`.
        unsafe { place(slot).cast::<[usize; WORDS]>().write(fields) };
        if slot % 11 == 10 {
            tracker.free(place(slot).cast());
        }
    }
    let begun = Instant::now();
    (0..TURNS).for_each(|_| assert_eq!(tracker.verify(), Ok(0)));
    println!("{}", begun.elapsed().as_secs_f64() * 1e9 / (live * TURNS) as f64);
    drop(tracker);
}

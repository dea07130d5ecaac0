//! A quarantine keeps dead memory dead for a while, and neither hides a leak nor makes one.

use std::collections::VecDeque;
use std::hint::black_box;

use grindmark::{Name, Quarantine, Tracker, Unreachable};
use testkit::{Log, Run, heap, read};

/// A collector that loses a Closure, collects three times, and then reads it.
fn late_read(spaces_held: usize) -> Log {
    const SPACE: usize = 4096;
    Run::new(&[]).closure(|| {
        let (tracker, mut held) = (Tracker::new(), Quarantine::new(spaces_held * SPACE));
        let new_space = || {
            let space = heap(SPACE);
            tracker.add_region_with(space, SPACE, Unreachable::Garbage);
            space
        };
        let lost = new_space();
        tracker.alloc_zeroed(lost, 24, Name::new("Closure"));
        let mut space = lost;
        for _ in 0..3 {
            tracker.reset_region(space);
            space = held.hold(space, SPACE).unwrap_or_else(new_space);
            tracker.alloc_zeroed(space, 64, Name::new("Pair"));
        }
        read(lost);
    })
}

#[test]
fn a_stale_pointer_is_caught_while_its_space_is_held() {
    late_read(3).expect::<1>()[0].has(&["inside a block of size 24 ", ": Closure (reset; "]);
}

#[test]
fn it_is_missed_once_its_space_is_reused() {
    late_read(2).assert_clean();
}

#[test]
fn it_agrees_with_a_queue() {
    let log = Run::new(&[]).closure(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut held, mut model) = (Quarantine::new(5000), VecDeque::new());
        let mut total = 0;
        for number in 0..3000 {
            let (draw, bytes) = (random.u8(..8), random.usize(..40));
            let given = match draw {
                0 => held.release(),
                1 => held.release_excess(),
                _ => {
                    model.push_back((number, bytes.max(1)));
                    total += bytes.max(1);
                    held.hold(Box::new(number), bytes)
                }
            };
            let expected = (draw == 0 || total > 5000).then(|| model.pop_front()).flatten();
            total -= expected.map_or(0, |it| it.1);
            assert_eq!(given.map(|it| *it), expected.map(|it| it.0));
        }
        assert!(model.len() > 100);
    });
    log.assert_clean();
}

#[test]
fn what_it_holds_is_reachable_and_what_it_gave_back_is_not() {
    let log = Run::new(&[]).closure(|| {
        let mut held = Quarantine::new(2);
        for size in [111, 222, 333] {
            std::mem::forget(held.hold(black_box(vec![1u8; size]), 1));
        }
        std::mem::forget(held);
    });
    log.expect::<1>()[0].has(&["111 bytes in 1 blocks are definitely lost"]);
}

//! `verify` reports the pointers that dangle, once, and no others. `model.rs` tries random heaps.

use grindmark::{Error, Name, Tool, Tracker, Unreachable, Width};
use testkit::{Run, heap, line_of, memcheck};

use crate::common;

const WORD: usize = size_of::<usize>();

/// A tracker with a region of zeroed objects: a live Tally at 0, and a freed Pair at 256.
fn tally_and_dead_pair(len: usize) -> (Tracker, *const u8, *const u8) {
    let (tracker, tally) = (Tracker::new(), heap(len));
    tracker.add_region_with(tally, len, Unreachable::Garbage);
    let pair = tally.wrapping_add(256);
    let name = Name::new("Tally").with_parts(&[("count", 8..16)]);
    tracker.alloc_zeroed(tally, 64, name); // the holder's birth
    tracker.alloc_zeroed(pair, 24, Name::new("Pair")); // the target's birth
    tracker.free(pair); // the target's death
    (tracker, tally, pair)
}

fn store<T>(object: *const u8, offset: usize, value: T) {
    // SAFETY: tests pass aligned places in their own regions.
    unsafe { object.add(offset).cast::<T>().cast_mut().write_volatile(value) };
}

fn line(marker: &str) -> String {
    line_of("tests/tracker/verify.rs", &format!("; // the {marker}"))
}

#[test]
fn it_names_the_field_the_holders_birth_and_the_targets_death() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        assert_eq!(tracker.verify(), Ok(0));
        store(tally, 8, pair);
        assert_eq!(tracker.verify(), Ok(1));
    });
    log.expect::<1>()[0].has(&[
        ": Tally.count, 8 bytes inside Tally, points at Pair, which was freed (holder born at tests/",
        &line("holder's birth"),
        &line("target's birth"),
        ": Pair (freed; ",
        "tally_and_dead_pair",
    ]);
    log.assert_has("8 bytes inside its holder:\n Address 0x");
}

#[test]
fn a_pointer_is_reported_once_however_its_holder_moves() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        store(tally, 8, pair);
        assert_eq!([tracker.verify(), tracker.verify()], [Ok(1), Ok(0)]);
        let to = tally.wrapping_add(1024);
        tracker.relocate(tally, to, common::copy(tally, to, 64));
        assert_eq!(tracker.verify(), Ok(0));
    });
    log.assert_has("ERROR SUMMARY: 1 errors");
}

#[test]
fn one_field_is_one_error_and_another_field_is_another() {
    let log = memcheck(|| {
        let (tracker, start, pair) = tally_and_dead_pair(1 << 20);
        for number in 1..=1000 {
            let node = start.wrapping_add(512 * number);
            tracker.alloc_zeroed(node, 32, Name::new("Node"));
            store(node, if number == 1000 { 24 } else { 16 }, pair);
            if number % 500 == 0 {
                assert_eq!(tracker.verify(), Ok(500));
            }
        }
    });
    let [many, one] = log.expect();
    many.has(&[": 16 bytes inside Node, points at Pair"]);
    one.has(&[": 24 bytes inside Node, points at Pair"]);
}

#[test]
fn in_a_large_heap_it_finds_exactly_the_pointers_that_dangle() {
    let log = memcheck(|| {
        let (tracker, start, _) = tally_and_dead_pair(1 << 20);
        let (mut random, mut dangling) = (fastrand::Rng::with_seed(1), 0);
        let (node, is_dead) =
            (|number: usize| start.wrapping_add(512 + 88 * number), |it| it % 50 == 7);
        for number in 0..5000 {
            let target = random.usize(..5000);
            tracker.alloc_zeroed(node(number), 84, Name::new("Node"));
            store(node(number), 8, node(target).wrapping_add(random.usize(..84)));
            dangling += usize::from(is_dead(target) && !is_dead(number));
        }
        (0..5000).filter(|&it| is_dead(it)).for_each(|it| tracker.free(node(it)));
        assert!(dangling > 50);
        assert_eq!(tracker.verify(), Ok(dangling));
    });
    log.expect::<1>()[0].has(&[": 8 bytes inside Node, points at Node"]);
}

#[test]
fn tags_count_but_ends_undefined_words_and_dead_holders_do_not() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        let (before, unwritten) = (pair.wrapping_sub(32), tally.wrapping_add(512));
        tracker.alloc_zeroed(before, 32, Name::new("Array"));
        store(tally, 0, pair);
        store(tally, 56, before.wrapping_add(8));
        tracker.alloc_zeroed(unwritten, 32, Name::new("Old"));
        store(unwritten, 0, pair.wrapping_add(8));
        tracker.free(unwritten);
        assert_eq!(tracker.verify(), Ok(0));
        tracker.alloc(unwritten, 32, Name::new("New"));
        assert_eq!(tracker.verify(), Ok(0));
        store(tally, 16, pair.wrapping_add(3));
        assert_eq!(tracker.verify(), Ok(1));
        let first_byte_on = |field: grindmark::Field| Some((field.value + 1) as *const u8);
        assert_eq!(
            tracker.verify_with(Width::U64, |it| first_byte_on(it).filter(|_| it.offset == 0)),
            Ok(1)
        );
    });
    let [tagged, at_an_end] = log.expect();
    tagged.has(&[": 16 bytes inside Tally, points at Pair"]);
    at_an_end.has(&[": 0 bytes inside Tally, points at Pair"]);
}

#[test]
fn a_pointer_into_reserved_bytes_is_to_the_next_object_until_they_are_reset() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        tracker.reserve(pair, 1024);
        store(tally, 8, pair);
        assert_eq!(tracker.verify(), Ok(0));
        tracker.reset_range(pair, 1024);
        assert_eq!(tracker.verify(), Ok(1));
    });
    log.expect::<1>();
}

#[test]
fn a_decoder_finds_boxed_and_compressed_pointers_and_skips_weak_ones() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        let boxed = 0xfffc << 48 | pair as usize as u64;
        [8, 16].into_iter().for_each(|offset| store(tally, offset, boxed));
        store(tally, 36, 256u32 | 1);
        let unboxed = tracker.verify_with(Width::U64, |field| {
            let is_strong = field.value >> 48 == 0xfffc && field.offset != 8;
            is_strong.then_some((field.value << 16 >> 16) as usize as *const u8)
        });
        let expanded = tracker.verify_with(Width::U32, |field| {
            (field.value == 257).then(|| field.start.wrapping_add(field.value as usize))
        });
        assert_eq!([unboxed, expanded], [Ok(1), Ok(1)]);
    });
    let [boxed, compressed] = log.expect();
    boxed.has(&[": 16 bytes inside Tally, points at Pair"]);
    compressed.has(&[": 36 bytes inside Tally, points at Pair"]);
}

#[test]
fn roots_are_checked_wherever_they_are() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        let mut slots = vec![tally as usize; 5000];
        slots[4000] = pair as usize;
        assert_eq!(tracker.verify_roots(&slots[..], Name::new("the slots")), Ok(1));
        assert_eq!(tracker.verify_roots(&slots[..], Name::new("the slots")), Ok(0));
    });
    log.expect::<1>()[0]
        .has(&[&format!(": {} bytes inside the slots, points at Pair", 4000 * WORD)]);
}

#[test]
fn a_target_whose_forwarding_word_is_open_is_still_reported() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        tracker.expose(pair, 8);
        store(tally, 8, pair);
        assert_eq!(tracker.verify(), Ok(1));
    });
    log.expect::<1>()[0].has(&["points at Pair, which was freed"]);
}

#[test]
fn roots_that_cant_be_read_are_not_clean() {
    let log = memcheck(|| {
        let (tracker, ..) = tally_and_dead_pair(4096);
        let nowhere = grindmark::Span::new(4096 as *const u8, 64);
        assert_eq!(tracker.verify_roots(nowhere, Name::new("lost")), Err(Error::Unaddressable));
    });
    log.assert_has("grindmark: not checked: verify can't read");
}

#[test]
fn outside_memcheck_it_says_that_it_did_not_look() {
    let (tracker, ..) = tally_and_dead_pair(4096);
    if !grindmark::valgrind::is_running() {
        assert_eq!(tracker.verify(), Err(Error::NotRunning(Tool::Memcheck)));
    }
}

#[test]
fn describe_gives_a_sentence_and_reports_nothing() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        for at in [tally.wrapping_add(9), pair.wrapping_add(8), pair.wrapping_add(100)] {
            println!("{:?}", tracker.describe(at).unwrap().map(|it| it.to_string()));
        }
    });
    log.assert_clean();
    testkit::Record(log.stdout).has(&[
        "Tally.count, 9 bytes inside Tally (64 bytes); born at tests/",
        &line("holder's birth"),
        "8 bytes inside Pair (24 bytes), which was freed; born at tests/",
        "None",
    ]);
}

#[test]
fn a_watched_address_has_each_event_logged_with_its_stack() {
    const PLACE: usize = 0x3000_0000;
    let log = Run::new(&[]).env("GRINDMARK_WATCH", "0x30000108, nonsense").closure(|| {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: the address is only a hint, so the mapping replaces nothing.
        let start = unsafe { libc::mmap(PLACE as *mut _, 4096, access, flags, -1, 0) }.cast::<u8>();
        assert_eq!(start as usize, PLACE);
        let (tracker, watched) = (Tracker::new(), start.wrapping_add(0x100));
        tracker.add_region_with(start, 4096, Unreachable::Garbage);
        tracker.alloc_zeroed(watched, 24, Name::new("First"));
        tracker.alloc_zeroed(start, 32, Name::new("Second"));
        tracker.free(watched);
        tracker.relocate(start, watched, common::copy(start, watched, 32));
        tracker.reset();
    });
    log.expect::<0>();
    testkit::Record(log.text.clone()).has(&[
        "\"nonsense\" is ignored",
        "watch 0x30000108: born, 24 bytes at 0x30000100\n",
        ": First (born at",
        "a_watched_address_has",
        "watch 0x30000108: freed, 24 bytes",
        "watch 0x30000108: moved in, 32 bytes at 0x30000100, from 0x30000000\n",
        ": Second (",
        "watch 0x30000108: reset, 32 bytes",
    ]);
    assert_eq!(log.text.matches("grindmark: watch 0x").count(), 4);
}

#[test]
fn a_pointer_to_a_live_objects_end_dangles_unless_something_says_otherwise() {
    let log = memcheck(|| {
        let (tracker, tally, pair) = tally_and_dead_pair(4096);
        let before = pair.wrapping_sub(32);
        tracker.alloc_zeroed(before, 32, Name::new("Array"));
        let roots = |words: [*const u8; 3]| {
            let slots = Vec::from_iter([std::ptr::null(); 100].into_iter().chain(words)).leak();
            ROOTS.lock().unwrap().push(slots.as_ptr() as usize);
            tracker.verify_roots(&slots[..], Name::new("the slots")).unwrap()
        };
        static ROOTS: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
        assert_eq!(roots([tally, before, pair]), 0, "a slice");
        assert_eq!(roots([before, before.wrapping_add(8), pair]), 0, "a vector");
        assert_eq!(roots([tally, tally, pair]), 1, "a lone pointer");
        let first = before.wrapping_sub(32);
        tracker.alloc_zeroed(first, 32, Name::new("Array"));
        assert_eq!(roots([first, before, pair]), 1, "a list of neighbours");
        tracker.allow_end_pointers();
        assert_eq!(roots([tally, tally, pair]), 0, "a lone pointer that is allowed");
    });
    log.assert_has("ERROR SUMMARY: 2 errors");
}

#[test]
fn in_a_dense_heap_it_finds_all_of_1000_pointers() {
    const CELLS: usize = 10_000;
    let log = memcheck(|| {
        for percent in [1, 10, 50] {
            let (tracker, start) = (Tracker::new(), heap(16 * CELLS));
            tracker.add_region_with(start, 16 * CELLS, Unreachable::Garbage);
            let mut cells = Vec::from_iter((0..CELLS).map(|it| start.wrapping_add(16 * it)));
            cells.iter().for_each(|&it| tracker.alloc_zeroed(it, 16, Name::from_static("Pair")));
            let mut random = fastrand::Rng::with_seed(percent as u64);
            random.shuffle(&mut cells);
            let (dead, live) = cells.split_at(CELLS * percent / 100);
            for (number, &cell) in live.iter().enumerate() {
                store(cell, 0, live[random.usize(..live.len())]);
                let targets = if number < 1000 { dead } else { live };
                store(cell, 8, targets[random.usize(..targets.len())]);
            }
            dead.iter().for_each(|&it| tracker.free(it));
            assert_eq!(tracker.verify(), Ok(1000), "with {percent}% dead");
        }
    });
    log.assert_has("ERROR SUMMARY: 3000 errors");
}

#[test]
fn a_pointer_into_a_region_that_was_handed_back_dangles_while_that_memory_is_unused() {
    let log = memcheck(|| {
        let (tracker, tally, _) = tally_and_dead_pair(4096);
        let (block, mapping) = (vec![0u8; 4096], common::mapped(4096));
        for (field, start, name) in [(0, block.as_ptr(), "Reset"), (16, mapping, "Forgotten")] {
            tracker.add_region_with(start, 4096, Unreachable::Garbage);
            tracker.alloc_zeroed(start.wrapping_add(64), 16, Name::new(name));
            store(tally, field, start.wrapping_add(64));
            if name == "Reset" {
                tracker.reset_region(start);
            }
            tracker.remove_region(start);
        }
        assert_eq!(tracker.verify(), Ok(0));
        drop(block);
        assert_eq!(tracker.verify(), Ok(1));
        // SAFETY: nothing uses the mapping again.
        unsafe { libc::munmap(mapping.cast_mut().cast(), 4096) };
        assert_eq!(tracker.verify(), Ok(1));
        // SAFETY: the address is only a hint, so the mapping replaces nothing.
        let reserved = unsafe {
            libc::mmap(
                mapping.cast_mut().cast(),
                4096,
                0,
                libc::MAP_PRIVATE | libc::MAP_ANON,
                -1,
                0,
            )
        };
        store(tally, 32, reserved.wrapping_byte_add(64));
        assert_eq!((reserved.cast_const().cast(), tracker.verify()), (mapping, Ok(0)));
    });
    let [freed, unmapped] = log.expect();
    freed.has(&[": 0 bytes inside Tally, points at Reset, which was reset", "free'd"]);
    unmapped.has(&[": 16 bytes inside Tally, points at Forgotten, which was freed"]);
}

//! What a tracker promises about objects, one promise at a time.

use std::hint::black_box;

use crate::common::{copy, describe, forget_addresses, mapped};
use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable};
use testkit::{Run, branch_on, fill, heap, memcheck, read};

use crate::common;

const A: Name = Name::from_static("Apple");
const B: Name = Name::from_static("Birch");

fn arena(tracker: Tracker) -> (Tracker, impl Fn(usize) -> *const u8) {
    let start = heap(4096);
    tracker.add_region(start, 4096);
    (tracker, move |offset| start.wrapping_add(offset))
}

#[inline(never)]
fn give_birth(tracker: &Tracker, at: *const u8, size: usize) {
    tracker.alloc(at, size, A); // the birth
    black_box(());
}

#[test]
fn birth_and_definedness_follow_an_object_through_moves() {
    let log = Run::new(&["--track-origins=yes"]).closure(|| {
        let (tracker, at) = arena(Tracker::with_red_zone(8));
        give_birth(&tracker, at(8), 40);
        fill(at(8), 16);
        // Away, then overlapping upward and downward.
        for (from, to) in [(8, 1000), (1000, 1016), (1016, 1008)] {
            tracker.relocate(at(from), at(to), copy(at(from), at(to), 40));
        }
        branch_on(at(1008 + 15));
        branch_on(at(1008 + 16));
        read(at(1008 + 41));
    });
    let [undefined, overrun] = log.expect();
    undefined.has(&["Conditional jump", "was created", ": Apple (born at", "give_birth"]);
    overrun.has(&["1 bytes after a block of size 40 ", ": Apple (born at", "give_birth"]);
}

#[test]
fn each_way_to_die_is_named_and_spares_the_rest() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        let other = heap(64);
        tracker.add_region(other, 64);
        tracker.alloc(other, 64, B);
        (0..6).for_each(|index| tracker.alloc(at(16 * index), 16, A));
        tracker.free(at(0));
        tracker.free_range(at(16), 32);
        tracker.reset_range(at(48), 16);
        read(at(64));
        tracker.reset_region(at(0));
        read(other);
        read(at(1));
        read(at(34));
        read(at(51));
        read(at(84));
    });
    let [freed, swept, rewound, reset] = log.expect();
    freed.has(&["1 bytes inside a block of size 16 ", ": Apple (freed; born at"]);
    swept.has(&["2 bytes inside a block of size 16 ", ": Apple (freed; born at"]);
    rewound.has(&["3 bytes inside a block of size 16 ", ": Apple (reset; born at"]);
    reset.has(&["4 bytes inside a block of size 16 ", ": Apple (reset; born at"]);
}

#[test]
fn a_forwarding_word_is_open_until_the_reset() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        tracker.alloc(at(0), 24, A);
        tracker.relocate(at(0), at(512), || ());
        tracker.expose(at(0), 8);
        fill(at(0), 8);
        branch_on(at(7));
        read(at(8));
        tracker.reset();
        read(at(0));
    });
    let [past_the_word, after_reset] = log.expect();
    past_the_word.has(&["8 bytes inside a block of size 24 ", ": Apple (moved; born at"]);
    after_reset.has(&["0 bytes inside a block of size 24 ", ": Apple (moved; born at"]);
}

#[test]
fn an_unreachable_object_leaks_only_where_the_policy_says() {
    let log = memcheck(|| {
        static TRACKER: Tracker = Tracker::new();
        #[inline(never)]
        fn lose_objects() {
            let (nursery, pool) = (heap(4096), heap(4096));
            TRACKER.add_region_with(nursery, 4096, Unreachable::Garbage);
            TRACKER.add_region(pool, 4096);
            TRACKER.alloc(nursery.wrapping_add(64), 24, B);
            give_birth(&TRACKER, nursery.wrapping_add(128), 40);
            TRACKER.relocate(nursery.wrapping_add(128), pool.wrapping_add(64), || ());
            TRACKER.alloc(pool.wrapping_add(256), 8, B);
            TRACKER.free(pool.wrapping_add(256));
        }
        lose_objects();
        forget_addresses();
    });
    let [leak] = log.expect();
    leak.has(&["40 bytes in 1 blocks are definitely lost", ": Apple (born at", "give_birth"]);
}

#[test]
fn a_static_tracker_leaves_no_record_of_any_kind() {
    let log = Run::new(&["--show-leak-kinds=all"]).closure(|| {
        static TRACKER: Tracker = Tracker::new();
        let start = heap(4096);
        TRACKER.add_region(start, 4096);
        (0..100).for_each(|index| TRACKER.alloc(start.wrapping_add(index * 8), 8, A));
        TRACKER.reset();
        assert_eq!(memcheck::search_leaks(LeakReport::Summary).unwrap().lost.blocks, 0);
    });
    assert!(!log.records().is_empty(), "the test harness's own blocks should be listed");
    for record in log.records() {
        record.lacks("grindmark").lacks("definitely");
    }
}

#[test]
fn the_allocators_mistakes_are_errors_with_a_stack() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        tracker.alloc(at(0), 32, A);
        tracker.free(at(8));
        tracker.alloc(at(16), 32, B);
        tracker.free(at(16));
        tracker.free(at(16));
        tracker.alloc(at(4090), 32, A);
        tracker.alloc(at(100), 32, A);
        tracker.free_range(at(90), 20);
        assert_eq!(tracker.relocate(at(500), at(600), || 7), 7);
        tracker.reset_region(at(8));
        Tracker::new().add_region(at(4000), 96);
        memcheck::search_leaks(LeakReport::All).unwrap();
    });
    let records = log.expect::<8>();
    let expected: [&[&str]; 8] = [
        &["Invalid free()", "no_live_object", "8 bytes inside", "Apple (born"],
        &["Illegal memory pool", "overlaps_a_live_object", "16 bytes inside", "Apple (born"],
        &["Invalid free()", "no_live_object", "0 bytes inside", "Birch (freed;"],
        &["Illegal memory pool", "outside_every_region"],
        &["Illegal memory pool", "range_cuts_through_an_object", "Apple (born"],
        &["Invalid free()", "no_live_object"],
        &["Illegal memory pool", "no_region_starts_here"],
        &["Illegal memory pool", "region_overlaps_another"],
    ];
    for (record, parts) in records.iter().zip(expected) {
        record.has(parts).has(&["the_allocators_mistakes", "objects.rs:"]);
    }
}

#[test]
fn no_argument_makes_it_panic_or_valgrind_abort() {
    let log = Run::new(&["--error-limit=no"]).closure(|| {
        let mut random = fastrand::Rng::with_seed(7);
        let start = heap(2048) as usize;
        let trackers = [Tracker::new(), Tracker::with_red_zone(8)];
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| match random.u8(..20) {
                0 => *random.choice(&[0, 1, usize::MAX, usize::MAX - 7]).unwrap(),
                1..8 => start + 256 * random.usize(..4),
                _ => start + random.usize(..1024),
            } as *const u8);
            let len = *random.choice(&[0, 1, 8, 24, 100, 300, 1024]).unwrap();
            let size = if random.u8(..30) == 0 { usize::MAX } else { len };
            let tracker = &trackers[random.usize(..2)];
            match random.u8(..22) {
                0 | 1 => tracker.add_region_with(a, len, Unreachable::Garbage),
                2 => tracker.remove_region(a),
                3 => tracker.give_region(a, &trackers[0]),
                4 => tracker.free(a),
                5 => tracker.free_range(a, size),
                6 => tracker.reset_region(a),
                7 => tracker.relocate(a, b, || tracker.free(b)),
                8 => tracker.reallocate(a, b, size, || tracker.reset_range(a, len)),
                9 => tracker.resize(a, size),
                10 => tracker.access(a, size, || tracker.alloc_zeroed(b, len, A)),
                11 => tracker.expose(a, size),
                12 => tracker.adopt(a, size, B),
                13 if random.u8(..50) == 0 => drop(memcheck::search_leaks(LeakReport::Summary)),
                14 => tracker.relocate(a, b, || tracker.remove_region(a)),
                15 => tracker.resize_region(a, len),
                16 => tracker.access_all(|| tracker.rename(a, B)),
                _ => tracker.alloc(a, size, A),
            }
        }
    });
    assert!(log.records().len() > 10);
    for record in log.records() {
        record.has(&["grindmark_error_"]);
    }
}

#[test]
fn objects_of_no_size_are_no_mistake() {
    memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        for (offset, size) in [(0, 0), (0, 0), (0, 16), (4096, 0)] {
            tracker.alloc(at(offset), size, A);
        }
        memcheck::search_leaks(LeakReport::All).unwrap();
        [0, 0, 4096].into_iter().for_each(|offset| tracker.free(at(offset)));
        fill(at(0), 16);
        tracker.resize(at(0), 0);
        tracker.reallocate(at(0), at(64), 8, || ());
        fill(at(64), 8);
        tracker.free(at(64));
        tracker.add_region(at(5000), 0);
        tracker.remove_region(at(5000));
    })
    .assert_clean();
}

#[test]
fn a_region_that_is_handed_back_is_plain_memory() {
    let log = memcheck(|| {
        let zeroed = vec![0u8; 256];
        let (tracker, at) = arena(Tracker::new());
        tracker.add_region(zeroed.as_ptr(), 256);
        tracker.alloc(zeroed.as_ptr(), 16, A);
        tracker.alloc(at(0), 16, B);
        tracker.free(at(0));
        tracker.remove_region(at(0));
        fill(at(0), 100);
        branch_on(at(100));

        let stale = zeroed.as_ptr();
        tracker.reset();
        drop(tracker);
        branch_on(&zeroed[255]);
        drop(zeroed);
        read(stale);
    });
    let [still_undefined, after_free] = log.expect();
    still_undefined.has(&["Conditional jump"]);
    after_free.has(&["0 bytes inside a block of size 256 free'd"]).lacks("Apple");
}

#[test]
fn what_is_left_of_a_dead_object_has_no_name_in_a_busy_region() {
    let log = memcheck(|| {
        let tracker = Tracker::new();
        for start in [heap(8192), mapped(8192)] {
            tracker.add_region(start, 4096);
            for _ in 0..300 {
                (0..64).for_each(|slot| tracker.alloc(start.wrapping_add(slot * 64), 64, A));
                tracker.reset();
            }
            tracker.alloc(start.wrapping_add(1024), 32, B);
            describe(start.wrapping_add(1024 + 40));
            describe(start.wrapping_add(1024 + 64));
        }
    });
    let [left_on_heap, intact, left_in_mapping, also_intact] = log.descriptions();
    left_on_heap.has(&["block of size 8,192"]).lacks("born at");
    left_in_mapping.has(&["anonymous segment"]).lacks("born at");
    for record in [intact, also_intact] {
        record.has(&["0 bytes inside a block of size 64 ", ": Apple (reset; "]);
    }
}

#[test]
fn a_region_can_be_inside_another_trackers_object() {
    let log = memcheck(|| {
        let (outer, at) = arena(Tracker::with_red_zone(8));
        give_birth(&outer, at(8), 1024);
        let inner = Tracker::new();
        inner.add_region(at(8), 1024);
        inner.alloc(at(8), 16, B);
        inner.free(at(8));
        assert_eq!(memcheck::search_leaks(LeakReport::All).unwrap().lost.blocks, 0);
        read(at(12));
        drop(inner);
        read(at(8 + 1024));
    });
    let [inner, outer] = log.expect();
    inner.has(&["4 bytes inside a block of size 16 ", ": Birch (freed;"]);
    outer.has(&["0 bytes after a block of size 1,024 ", ": Apple (born", "give_birth"]);
}

#[test]
fn a_panic_in_the_copy_still_ends_the_move() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        let (from, to) = (at(0), at(64));
        tracker.alloc(from, 16, A);
        let moving = || tracker.relocate(from, to, || std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(moving).is_err());
        fill(to, 16);
        read(from);
    });
    log.expect::<1>()[0].has(&[": Apple (moved;"]);
}

#[test]
fn unaligned_objects_do_not_abort_the_leak_search() {
    memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        tracker.alloc(at(3), 40, A);
        let inside = black_box([at(3 + 8), at(3 + 24)]);
        assert_eq!(memcheck::search_leaks(LeakReport::Summary).unwrap().lost.blocks, 0);
        black_box(inside);
    })
    .assert_clean();
}

#[test]
fn zeroed_adopted_and_scanned_bytes() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        tracker.alloc_zeroed(at(0), 16, A);
        branch_on(at(15));
        tracker.free(at(0));
        tracker.reserve(at(0), 256);
        fill(at(0), 20);
        tracker.adopt(at(8), 24, B);
        branch_on(at(19));
        // SAFETY: the byte is in the arena.
        branch_on(&memcheck::defined_copy(unsafe { at(20).read_volatile() }));
        branch_on(at(20));
        tracker.reset();
        read(at(9));
        read(at(200));
    });
    let [unwritten, dead, reserved] = log.expect();
    unwritten.has(&["Conditional jump"]);
    dead.has(&["1 bytes inside a block of size 24 ", ": Birch (reset; "]);
    reserved.has(&["Invalid read"]).lacks("born at");
}

#[test]
fn parts_are_named_in_origins_and_listed_beside_offsets() {
    let log = Run::new(&["--track-origins=yes"]).closure(|| {
        let (tracker, at) = arena(Tracker::new());
        tracker.alloc(
            at(0),
            32,
            Name::new("Pair").with_parts(&[("car", 8..16), ("cdr", 16..usize::MAX)]),
        );
        branch_on(at(31));
        tracker.free(at(0));
        read(at(8));
    });
    let [origin, dead] = log.expect();
    origin.has(&[": Pair.cdr (born at tests/tracker/objects.rs:"]);
    dead.has(&[
        "8 bytes inside a block of size 32 ",
        ": Pair (freed; ",
        "parts car 8..16, cdr 16..)",
    ]);
}

#[test]
fn a_census_follows_regions_between_trackers() {
    memcheck(|| {
        let ((tracker, at), heir) = (arena(Tracker::new()), Tracker::new());
        (0..5).for_each(|index| tracker.alloc(at(16 * index), 16, A));
        tracker.alloc(at(100), 7, Name::new("Apple"));
        tracker.alloc(at(200), 9, B);
        tracker.free(at(16));
        tracker.give_region(at(0), &heir);
        assert_eq!(tracker.census().unwrap().iter().len(), 0);
        drop(tracker);
        let census = heir.census().unwrap();
        let rows: Vec<_> = census.iter().map(|(name, it)| (name, it.blocks, it.bytes)).collect();
        assert_eq!(rows, [("Apple", 5, 71), ("Birch", 1, 9)]);
        fill(at(200), 9);
    })
    .assert_clean();
}

#[test]
fn a_renamed_object_keeps_its_bytes_and_its_line_of_birth() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        give_birth(&tracker, at(0), 32);
        fill(at(0), 8);
        tracker.rename(at(0), B);
        assert_eq!(tracker.census().unwrap().get("Birch").bytes, 32);
        branch_on(at(7));
        branch_on(at(8));
        tracker.free(at(0));
        read(at(0));
        tracker.rename(at(0), A);

        // A host can be renamed too.
        let inner = Tracker::new();
        tracker.alloc(at(64), 64, A);
        inner.add_region(at(64), 64);
        inner.alloc(at(64), 8, A);
        tracker.rename(at(64), B);
        memcheck::search_leaks(LeakReport::Summary).unwrap();
        drop(inner);
        describe(at(64));
    });
    let [undefined, dead, mistake] = log.expect();
    undefined.has(&["Conditional jump"]);
    let birth = testkit::line_of("tests/tracker/objects.rs", concat!("// the ", "birth"));
    dead.has(&[&format!(": Birch (freed; born at tests/tracker/{birth})")]);
    mistake.has(&["no_live_object_starts_here"]);
    log.descriptions::<1>()[0].has(&["block of size 64 ", ": Birch (born at"]);
}

#[test]
fn a_place_of_birth_can_be_given_at_run_time() {
    let log = memcheck(|| {
        let (tracker, at) = arena(Tracker::new());
        let table = Name::new("Table").born_at("script.lua", 12).with_parts(&[("array", 8..16)]);
        tracker.alloc(at(0), 16, table);
        tracker.alloc(at(16), 16, A.born_at("a (b); c.lua", 0));
        tracker.alloc(at(32), 16, A.born_at("other.lua", u32::MAX));
        tracker.rename(at(32), B);
        tracker.reset();
        [at(0), at(16), at(32)].into_iter().for_each(describe);
    });
    let [table, awkward, renamed] = log.descriptions();
    table.has(&[": Table (reset; born at script.lua:12; parts array 8..16)"]);
    awkward.has(&[r": Apple (reset; born at a \u{28}b\u{29}\u{3b} c.lua:0)"]);
    renamed.has(&[": Birch (reset; born at other.lua:4294967295)"]);
}

#[test]
fn what_is_live_when_a_pool_goes_can_be_reported_as_leaks() {
    let log = memcheck(|| {
        let ((tracker, at), nursery) = (arena(Tracker::new()), heap(64));
        tracker.add_region_with(nursery, 64, Unreachable::Garbage);
        tracker.alloc(nursery, 8, B);
        // Unrolled, the loop would give each its own stack.
        (0..black_box(3)).for_each(|slot| give_birth(&tracker, at(64 * slot), 40));
        tracker.alloc(at(1024), 9, B);
        tracker.free(at(64));
        assert_eq!((tracker.report_leaks(), tracker.report_leaks()), (Ok(3), Ok(0)));
        // They are still live.
        fill(at(0), 40);
        tracker.relocate(at(0), at(512), copy(at(0), at(512), 40));
    });
    let [birch, apples] = log.expect();
    birch.has(&["9 bytes in 1 blocks are definitely lost", ": Birch (born at"]);
    apples.has(&["80 bytes in 2 blocks are definitely lost", ": Apple (born at", "give_birth"]);
    assert!(Tracker::new().report_leaks().is_err());
}

#[test]
fn names_compare_by_text_and_a_census_iterates() {
    memcheck(|| {
        let names = std::collections::HashSet::from([A, B, Name::new("Apple"), A.born_at("x", 1)]);
        assert_eq!((names.len(), format!("{A:>6}")), (2, " Apple".into()));

        let (tracker, at) = arena(Tracker::new());
        tracker.alloc(at(0), 8, B);
        tracker.alloc(at(8), 16, A);
        let census = tracker.census().unwrap();
        let borrowed: Vec<_> = (&census).into_iter().map(|(name, it)| (name, it.bytes)).collect();
        assert_eq!(borrowed, [("Apple", 16), ("Birch", 8)]);
        assert_eq!(census.into_iter().len(), 2);
    })
    .assert_clean();
}

#[test]
fn a_move_into_an_object_replaces_it_and_keeps_what_was_written_there() {
    let log = memcheck(|| {
        let (tracker, from) = (Tracker::with_red_zone(8), heap(4096).wrapping_add(8));
        let to = from.wrapping_add(512);
        tracker.add_region_with(from.wrapping_sub(8), 4096, Unreachable::Garbage);
        tracker.alloc_zeroed(from, 16, Name::new("Pair"));
        tracker.alloc(to, 32, Name::new("Reserved"));
        fill(to.wrapping_add(16), 8);
        tracker.relocate_into(from, to, common::copy(from, to, 16));
        let moved = tracker.describe(to).unwrap().unwrap();
        assert_eq!((moved.name, moved.size), (Name::new("Pair"), 32));
        [0, 23, 24].into_iter().for_each(|offset| branch_on(to.wrapping_add(offset)));
        read(from);
        tracker.relocate_into(to, to.wrapping_add(512), || ());
        tracker.free(to);
    });
    let [unwritten, stale, no_target] = log.expect();
    unwritten.has(&["Conditional jump"]);
    stale.has(&["0 bytes inside a block of size 16", ": Pair (moved; "]);
    no_target.has(&["grindmark_error_no_live_object_starts_here"]);
    log.assert_has("ERROR SUMMARY: 3 errors");
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_object_of_over_4_gib_has_its_name_and_size() {
    let log = memcheck(|| {
        let (access, flags) =
            (libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE);
        // SAFETY: a new mapping replaces nothing.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), 6 << 30, access, flags, -1, 0) }.cast();
        let tracker = Tracker::new();
        tracker.add_region(start, 6 << 30);
        tracker.alloc_zeroed(start, 5 << 30, Name::new("Matrix"));
        tracker.free(start);
        read(start.wrapping_add(9 << 29));
    });
    log.expect::<1>()[0]
        .has(&["4,831,838,208 bytes inside a Matrix (freed; ", "of size 5,368,709,120"]);
}

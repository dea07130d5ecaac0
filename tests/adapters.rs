//! The bumpalo drop-in, and the wrapper for allocator-api2.

mod common;

use allocator_api2::alloc::Global;
use allocator_api2::{boxed, vec};
use grindmark::bumpalo::collections::{CollectIn, String, Vec};
use grindmark::bumpalo::{self, Bump};
use grindmark::{Name, Tracked};
use testkit::{branch_on, memcheck, read};

struct Point(#[expect(dead_code, reason = "only its size matters")] [u32; 3]);

/// Uses much of the API, and returns the arena's `allocated_bytes` and `chunk_capacity`.
fn exercise(bump: &Bump) -> [usize; 2] {
    assert_eq!(bump.alloc_slice_fill_iter([1, 2, 3]), [1, 2, 3]);
    assert_eq!(bump.alloc_try_with(|| "x".parse::<u8>()).ok(), None);
    assert_eq!((*bump.alloc(()), &*bump.alloc_str("")), ((), ""));
    // This block gets its own arena, as its padding depends on the chunk's address and would vary the counts.
    let aligned = Bump::new().alloc_layout(std::alloc::Layout::from_size_align(8, 256).unwrap());
    assert_eq!(aligned.as_ptr() as usize % 256, 0);
    let mut numbers = bumpalo::vec![in bump; 1, 2];
    numbers.extend(3..2000);
    numbers.truncate(3);
    numbers.shrink_to_fit();
    assert_eq!(numbers.iter().map(|it| it * 2).collect_in::<Vec<_>>(bump), [2, 4, 6]);
    let mut text = bumpalo::format!(in bump, "{}é", numbers[2]);
    text.insert(1, '-');
    assert_eq!(text, "3-é");
    assert_eq!("3-é".to_owned(), text);
    assert_eq!((text.pop(), text.into_bump_str()), (Some('é'), "3-"));
    assert_eq!(*bumpalo::boxed::Box::new_in(std::vec![5], bump), [5]);
    // The real collections, through `Deref`.
    assert_eq!(::bumpalo::collections::String::from_str_in("real", bump), "real");
    [bump.allocated_bytes(), bump.chunk_capacity()]
}

/// Fills an arena that has a limit. Returns the bytes in its chunks, and how many more blocks then fitted.
fn walk_and_fill() -> (std::vec::Vec<u8>, usize) {
    let mut bump = Bump::new();
    bump.set_allocation_limit(Some(4096));
    (0..1000).for_each(|_| Vec::<u8>::new_in(&bump).try_reserve(200).unwrap());
    (1..=4u8).for_each(|number| *bump.alloc(number) *= 10);
    let mut grown = bumpalo::vec![in &bump; 1u8];
    grown.extend([2; 99]);
    grown.truncate(3);
    grown.shrink_to_fit();
    grown.into_bump_slice_mut()[2] = 3;
    // SAFETY: each byte has been written, and there is no padding between them.
    let bytes =
        bump.iter_allocated_chunks().flatten().map(|it| unsafe { it.assume_init() }).collect();
    (bytes, std::iter::from_fn(|| bump.try_alloc([0u8; 100]).ok()).count())
}

#[test]
fn strings_vectors_and_boxes_have_their_everyday_methods() {
    let bump = Bump::new();
    let (mut ours, mut theirs) = (String::from_str_in("añb€c d", &bump), "añb€c d".to_owned());
    macro_rules! both {
        ($(|$it:ident| $change:expr;)*) => {$(
            assert_eq!({ let $it = &mut ours; $change }, { let $it = &mut theirs; $change });
            assert_eq!(ours, theirs);
        )*};
    }
    both! {
        |it| it.remove(1);
        |it| it.make_ascii_uppercase();
        |it| it.replace_range(..1, "éé");
        |it| it.retain(|it| it != 'B' && it != ' ');
        |it| it.drain(2..=6).rev().collect::<std::string::String>();
        |it| it.drain(..2).take(0).count();
        |it| *it += "xy";
        |it| it.split_off(3).to_string();
        |it| (it.shrink_to_fit(), it.capacity());
    }
    let pair = || String::from_str_in("pair", &bump);
    let after = |change: fn(&mut String<'_>)| {
        let mut text = pair();
        change(&mut text);
        text
    };
    assert_eq!((pair().as_str(), pair().into_bytes()[0]), ("pair", b'p'));
    assert!(pair().capacity() >= pair().len());
    assert!(after(|it| it.reserve(60)).capacity() >= 64);
    assert!(after(|it| it.reserve_exact(60)).capacity() >= 64);
    assert_eq!(after(|it| it.shrink_to_fit()).capacity(), pair().len());
    assert_eq!((pair().pop(), pair().remove(0)), (Some('r'), 'p'));
    assert_eq!(pair().split_off(1), "air");
    assert_eq!(after(|it| it.as_mut_str().make_ascii_uppercase()), "PAIR");
    assert_eq!(after(|it| it.push('s')), "pairs");
    assert_eq!(after(|it| it.push_str("ed")), "paired");
    assert_eq!(after(|it| it.insert(0, 'a')), "apair");
    assert_eq!(after(|it| it.insert_str(0, "re")), "repair");
    assert_eq!(after(|it| it.retain(|it| it != 'i')), "par");
    assert_eq!(after(|it| drop(it.drain(..1))), "air");
    assert_eq!(after(|it| it.replace_range(..1, "ch")), "chair");
    assert_eq!(after(|it| it.truncate(2)), "pa");
    assert_eq!(after(|it| it.clear()), "");
    let mut bytes = Vec::new_in(&bump);
    std::io::Write::write_fmt(&mut bytes, format_args!("{}", 12)).unwrap();
    assert_eq!(bytes, *b"12");
    assert!(
        bumpalo::boxed::Box::<[u8]>::default().is_empty()
            && bumpalo::boxed::Box::<str>::default().is_empty()
    );
}

#[test]
fn the_drop_in_computes_the_same_and_raises_nothing() {
    let results = || format!("{:?}", (exercise(&Bump::with_capacity(1 << 16)), walk_and_fill()));
    let log = memcheck(|| {
        let mut bump = Bump::new();
        // More arenas than are held back.
        for _ in 0..300 {
            assert_eq!(bump.alloc_slice_copy(&[1u8; 99]).len(), 99);
            bump.reset();
        }
        println!("results: {}", results());
    });
    log.assert_clean();
    assert_eq!(walk_and_fill().0, [1, 2, 3, 40, 30, 20, 10]);
    assert!(
        log.stdout.contains(&format!("results: {}\n", results())),
        "{}\n{}",
        results(),
        log.stdout
    );
}

#[test]
fn the_drop_in_names_values_by_type() {
    let log = memcheck(|| {
        let mut bump = Bump::new();
        let point = std::ptr::from_ref(bump.alloc(Point([0; 3]))).cast::<u8>();
        read(point.wrapping_add(12));
        read(bump.alloc_str("text").as_ptr().wrapping_sub(1));

        let mut numbers = Vec::with_capacity_in(2, &bump);
        numbers.extend([1u16, 2]);
        let outgrown = numbers.as_ptr().cast();
        numbers.push(3);
        read(outgrown);
        branch_on(numbers.as_ptr().wrapping_add(3).cast());
        drop(numbers);

        bump.reset();
        let text = String::from_str_in("again", &bump).into_bump_str().as_ptr();
        read(point);
        drop(bump);
        read(text);
    });
    let [overrun, underrun, outgrown, unset, reset, dropped] = log.expect();
    overrun.has(&[
        "0 bytes after a block of size 12 ",
        ": adapters::Point (born at tests/adapters.rs:",
    ]);
    underrun.has(&["1 bytes before a block of size 4 ", ": str (born at tests/adapters.rs:"]);
    outgrown.has(&["0 bytes inside a block of size 4 ", ": [u16] (freed; "]);
    unset.has(&["Conditional jump"]);
    reset.has(&[": adapters::Point (reset; "]);
    dropped.has(&["a block of size 5 ", ": str (reset; "]);
}

#[test]
fn the_wrapper_serves_vec_box_and_hashbrown_over_any_allocator() {
    fn exercise(allocator: &(impl allocator_api2::alloc::Allocator + ?Sized)) {
        let mut map = hashbrown::HashMap::new_in(allocator);
        for key in 0..300 {
            let mut list = vec::Vec::new_in(allocator);
            list.extend(0..key);
            list.shrink_to_fit();
            map.insert(key, boxed::Box::new_in(list, allocator));
        }
        assert_eq!(map.values().map(|list| list.len()).sum::<usize>(), 44_850);
    }
    exercise(&Tracked::new(Global, Name::new("Entry")));
    memcheck(|| {
        exercise(&Tracked::new(Global, Name::new("Entry")));
        exercise(&Tracked::new(&::bumpalo::Bump::new(), Name::new("Entry")));
        exercise(&Tracked::new(&Bump::new(), Name::new("Entry")));
    })
    .assert_clean();
}

#[test]
fn the_wrapper_finds_bugs_that_an_arena_hides() {
    let log = memcheck(|| {
        let arena = ::bumpalo::Bump::new();
        let allocator = Tracked::new(&arena, Name::new("Token"));
        let token = boxed::Box::new_in([0u8; 20], &allocator);
        let stale = token.as_ptr();
        read(stale.wrapping_add(20));
        drop(token);
        let _next = boxed::Box::new_in([0u8; 20], &allocator);
        read(stale);
    });
    let [overrun, stale] = log.expect();
    overrun.has(&["0 bytes after a block of size 20 ", ": Token (born "]);
    stale.has(&["0 bytes inside a block of size 20 ", ": Token (freed; "]);
}

#[test]
fn blocks_are_born_at_the_line_that_made_their_collection_or_allocator() {
    use grindmark::bumpalo::{self, collections::CollectIn};
    let log = memcheck(|| {
        let bump = bumpalo::Bump::new(); // born: 0
        let tracked = Tracked::new(allocator_api2::alloc::Global, Name::new("Block")); // born: 1
        let mut grown = bumpalo::collections::Vec::new_in(&bump); // born: 2
        grown.extend([1u8; 100]);
        let text = bumpalo::format!(in &bump, "{}", 12); // born: 3
        let listed = bumpalo::vec![in &bump; 1u8, 2]; // born: 4
        let collected: bumpalo::collections::Vec<u8> = (0..9).collect_in(&bump); // born: 5
        let in_bump = allocator_api2::boxed::Box::new_in(1u8, &bump);
        let in_tracked = allocator_api2::boxed::Box::new_in(1u8, &tracked);
        let starts =
            [&*in_bump, &*in_tracked, &grown[0], &text.as_bytes()[0], &listed[0], &collected[0]];
        starts.into_iter().for_each(|start| common::describe(start));
    });
    for (number, record) in log.descriptions::<6>().iter().enumerate() {
        let line = testkit::line_of("tests/adapters.rs", &format!("// born: {number}"));
        record.has(&[&format!("(born at tests/{line})")]);
    }
}

#[test]
fn tracked_follows_its_allocators_reset() {
    use allocator_api2_04::alloc::Allocator;
    let log = memcheck(|| {
        let mut arena = Tracked::new(blink_alloc::BlinkAlloc::new(), Name::new("Token"));
        let (mut last, layout) = (std::ptr::null(), std::alloc::Layout::new::<[u64; 5]>());
        // The arena takes more chunks as it grows, and each reset frees all but one.
        for count in [10, 300, 2000, 50] {
            for _ in 0..count {
                last = arena.allocate_zeroed(layout).unwrap().cast::<u8>().as_ptr();
                testkit::branch_on(last);
            }
            arena.reset_with(|inner| inner.reset());
        }
        arena.allocate(layout).unwrap();
        read(last);
    });
    log.expect::<1>()[0].has(&["0 bytes inside a block of size 40 ", ": Token (reset; "]);
}

//! The typed requests, under real Memcheck.

use std::hint::black_box;
use std::mem::MaybeUninit;

use grindmark::memcheck::{self, Block, Check, LeakReport};
use grindmark::valgrind::{self, Contents, Pool, PoolKind};
use grindmark::{Error, Span, Tool, suppressions};
use testkit::{Run, branch_on, fill, heap, memcheck, read, scratch};

#[test]
fn outside_valgrind_queries_say_so() {
    let absent = Some(Error::NotRunning(Tool::Memcheck));
    assert!(!valgrind::is_running() && !memcheck::is_running());
    assert_eq!(memcheck::check_defined(&1).err(), absent);
    assert_eq!(memcheck::search_leaks(LeakReport::All).err(), absent);
    assert_eq!(memcheck::get_validity(&1, &mut [0]).err(), absent);
    assert_eq!(valgrind::error_count(), Err(Error::NotRunning(Tool::Valgrind)));
    assert_eq!(Error::NotRunning(Tool::Memcheck).to_string(), "not running under Memcheck");
}

#[test]
fn marks_and_checks() {
    let log = memcheck(|| {
        assert_eq!((valgrind::depth(), memcheck::is_running()), (Ok(1), true));
        let mut bytes = Box::new([0u8; 32]);
        memcheck::make_no_access(&bytes[8..12]);
        memcheck::make_undefined(&mut bytes[16..]);
        assert_eq!(memcheck::check_addressable(&bytes[12..]), Ok(Check::Passed));
        assert_eq!(memcheck::check_addressable(&bytes[..]), Ok(Check::Failed { offset: 8 }));
        assert_eq!(memcheck::check_defined(&bytes[12..]), Ok(Check::Failed { offset: 4 }));

        memcheck::make_defined_if_addressable(&mut bytes[..]);
        assert_eq!(memcheck::check_defined(&bytes[12..]), Ok(Check::Passed));
        read(&bytes[8]);
        memcheck::make_defined(&mut bytes[..]);
        branch_on(&bytes[8]);

        let unset: Box<MaybeUninit<u64>> = Box::new_uninit();
        assert_eq!(memcheck::check_defined(&*unset), Ok(Check::Failed { offset: 0 }));
        let null = Span::new(std::ptr::null::<u8>(), 1);
        assert_eq!(memcheck::check_addressable(null), Ok(Check::Failed { offset: 0 }));
        assert_eq!(valgrind::error_count(), Ok(5));
    });
    let [closed, undefined, still_closed, _, _] = log.expect();
    closed.has(&["Unaddressable byte(s)", "8 bytes inside a block of size 32"]);
    undefined.has(&["Uninitialised byte(s)", "16 bytes inside a block of size 32"]);
    still_closed.has(&["Invalid read of size 1"]);
}

#[test]
fn validity_bits() {
    let log = memcheck(|| {
        let (start, mut bits) = (heap(8), [9; 4]);
        fill(start, 2);
        memcheck::get_validity(start, &mut bits[..3]).unwrap();
        assert_eq!(bits, [0, 0, 0xff, 9]);
        assert_eq!(
            memcheck::get_validity(start.wrapping_add(6), &mut bits),
            Err(Error::Unaddressable)
        );
        memcheck::set_validity(start, &[0xff, 0, 0]).unwrap();
        branch_on(start.wrapping_add(2));
        branch_on(start);
    });
    log.expect::<1>()[0].has(&["Conditional jump"]);
}

#[test]
fn a_block_names_memory_until_it_is_dropped() {
    let log = memcheck(|| {
        let bytes = Box::new([0u8; 64]);
        memcheck::make_no_access(&bytes[..]);
        let _first = Block::new(&bytes[..16], "first");
        let _empty = Block::new(&bytes[..0], "empty");
        let second = Block::new(&bytes[16..48], format_args!("second {}\0", 2));
        read(&bytes[20]);
        second.discard();
        read(&bytes[20]);
        read(&bytes[1]);
    });
    let [named, discarded, first] = log.expect();
    named.has(&[r"4 bytes inside a second 2\u{0} of size 32"]);
    discarded.has(&["20 bytes inside a block of size 64"]);
    first.has(&["1 bytes inside a first of size 16"]);
}

#[test]
fn a_pool_survives_a_move_and_is_destroyed_on_drop() {
    let log = memcheck(|| {
        static mut ARENA: [u64; 64] = [0; 64];
        let at = |offset: usize| (&raw const ARENA).cast::<u8>().wrapping_add(offset);
        memcheck::make_no_access(Span::new(at(0), 512));
        let pools = [Pool::new(), Pool::with_options(8, Contents::Zeroed, PoolKind::Plain)];
        let [plain, mut zeroed] = *black_box(Box::new(pools));
        zeroed.reanchor();
        assert_eq!((plain.exists(), zeroed.exists()), (Ok(true), Ok(true)));

        zeroed.alloc(Span::new(at(8), 16));
        branch_on(at(8));
        read(at(24));
        plain.alloc(Span::new(std::ptr::null::<u8>(), 8));
        (1..5).for_each(|index| plain.alloc(Span::new(at(100 * index), 24)));
        branch_on(at(100));
        plain.free(at(100));
        read(at(104));
        plain.trim(Span::new(at(300), 200));
        read(at(201));
        plain.change(at(300), Span::new(at(350), 10));
        read(at(352));
        drop(plain);
        read(at(400));
    });
    let [red_zone, undefined, freed, trimmed, changed, destroyed] = log.expect();
    red_zone.has(&["0 bytes after a block of size 16 client-defined"]);
    undefined.has(&["Conditional jump"]);
    freed.has(&["4 bytes inside a block of size 24 free'd"]);
    trimmed.has(&["1 bytes inside a block of size 24 free'd"]);
    changed.has(&["2 bytes inside a block of size 10 client-defined"]);
    destroyed.has(&["Invalid read"]).lacks("a block of size");
}

#[test]
fn heap_like_blocks_and_a_pool_that_frees_them() {
    let log = memcheck(|| {
        static mut ARENA: [u64; 64] = [0; 64];
        let at = |offset: usize| (&raw const ARENA).cast::<u8>().wrapping_add(offset);
        // SAFETY: all the blocks and chunks lie in a static, and so none is from `malloc`.
        let pool = unsafe {
            valgrind::malloclike_block(Span::new(at(8), 32), 8, Contents::Zeroed);
            valgrind::resize_block(Span::new(at(8), 32), 16, 8);
            branch_on(at(23));
            read(at(24));
            valgrind::freelike_block(at(8), 8);
            read(at(9));
            Pool::with_auto_free(0, Contents::Undefined)
        };
        pool.alloc(Span::new(at(200), 200));
        // SAFETY: as above.
        unsafe { valgrind::malloclike_block(Span::new(at(264), 40), 0, Contents::Undefined) };
        pool.free(at(200));
        read(at(266));
    });
    let [shrunk, freed, auto_freed] = log.expect();
    shrunk.has(&["0 bytes after a block of size 16 alloc'd"]);
    freed.has(&["1 bytes inside a block of size 16 free'd"]);
    auto_freed.has(&["2 bytes inside a block of size 40 free'd"]);
}

#[test]
fn leak_searches() {
    #[inline(never)]
    fn leak(size: usize) {
        black_box(vec![1u8; size].leak());
        black_box([0usize; 256]);
        black_box(vec![1u8; 8]);
    }
    let log = memcheck(|| {
        let before = memcheck::search_leaks(LeakReport::Summary).unwrap();
        leak(777);
        let after = memcheck::search_leaks(LeakReport::Added).unwrap();
        assert_eq!((before.lost.bytes, after.lost.bytes, after.lost.blocks), (0, 777, 1));
        assert!(after.reachable.blocks > 0 && memcheck::last_leaks() == Ok(after));
        memcheck::search_leaks(LeakReport::Changed).unwrap();
        memcheck::search_leaks(LeakReport::All).unwrap();
    });
    let [added, all, _at_exit] = log.expect();
    added.has(&["777 (+777) bytes in 1 (+1) blocks are definitely lost"]);
    all.has(&["777 bytes in 1 blocks are definitely lost"]);
}

#[test]
fn guards_silence_errors_for_their_scope() {
    let log = memcheck(|| {
        let start = heap(8) as usize;
        let past = move |by: usize| (start + 8 + by) as *const u8;
        let quiet = valgrind::disable_errors();
        read(past(0));
        std::thread::spawn(move || read(past(1))).join().unwrap();
        drop(quiet);
        let ignored = memcheck::ignore_range(Span::new(past(2), 1));
        read(past(2));
        read(past(3));
        drop(ignored);
        read(past(2));
    });
    let records = log.expect::<3>();
    for (record, offset) in records.iter().zip([1, 3, 2]) {
        record.has(&[&format!("{offset} bytes after")]);
    }
}

fn say_things() {
    valgrind::print("100%s of <a> & \x01\ntwo lines");
    valgrind::print_backtrace(format_args!("cycle {}", 3));
}

#[test]
fn messages_stay_text() {
    let log = memcheck(say_things);
    log.assert_has("100%s of <a> & \\u{1}\ntwo lines\ncycle 3\n   at 0x");
    log.assert_has("say_things");
}

#[test]
fn messages_stay_text_in_xml() {
    let file = scratch(&format!("messages-{}", std::process::id())).join("report.xml");
    Run::new(&["--xml=yes", &format!("--xml-file={}", file.display())]).closure(say_things);
    let xml = std::fs::read_to_string(file).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let text = document.descendants().find(|node| node.has_tag_name("text")).unwrap().text();
    assert_eq!(text.unwrap().trim(), "100%s of <a> & \\u{1}\ntwo lines");
}

#[test]
fn a_buffer_that_is_filled_unseen_becomes_defined() {
    let log = memcheck(|| {
        let mut buffer = Box::<[u8]>::new_uninit_slice(16);
        assert_eq!(memcheck::filled_unseen(&mut buffer[..8], |part| part.len()), 8);
        branch_on(buffer[7].as_ptr());
        branch_on(buffer[8].as_ptr());
    });
    log.expect::<1>()[0].has(&["Conditional jump"]);
}

#[test]
fn shipped_suppressions_load_into_a_running_valgrind() {
    // The scenario's own thread is still running at exit, so its storage is possibly lost.
    let log = Run::new(&["--show-leak-kinds=possible", "-s", "--num-callers=30"]).closure(|| {
        memcheck::search_leaks(LeakReport::All).unwrap();
        for set in [suppressions::RUST, suppressions::CUDA, suppressions::CUDA_BROAD] {
            set.load().unwrap();
        }
        valgrind::print("loaded");
    });
    let (before, after) = log.text.split_once("loaded\n").unwrap();
    for noise in ["_dl_allocate_tls", "fallible_with_capacity"] {
        assert!(before.contains(noise) && !after.contains(noise), "{noise}:\n{}", log.text);
    }
    assert!(after.contains("glibc: a live thread's thread-local storage"));
}

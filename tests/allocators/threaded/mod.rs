//! What is asked of a wrapped global allocator. Each one needs a test binary of its own.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use testkit::{memcheck, read};

#[test]
fn threads_that_free_each_others_blocks_raise_nothing() {
    memcheck(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) =
            (0..4).map(|_| mpsc::sync_channel::<Vec<u8>>(1000)).unzip();
        thread::scope(|scope| {
            for (number, (next, inbox)) in senders.into_iter().rev().zip(receivers).enumerate() {
                scope.spawn(move || {
                    let mut map = HashMap::new();
                    // 100 MB pass through, so most blocks go back to the allocator and out again.
                    for round in 0..600 {
                        let mut block = vec![0; 1 + (round * 7919 + number) % 80_000];
                        assert_eq!(block[block.len() / 2], 0);
                        block.push(1);
                        map.insert(round % 50, round.to_string());
                        next.send(block).unwrap();
                        assert!(inbox.try_iter().all(|block| block.last() == Some(&1)));
                    }
                    drop(next);
                    assert!(inbox.iter().all(|block| block.last() == Some(&1)) && map.len() == 50);
                });
            }
        });
    })
    .assert_clean();
}

#[test]
fn errors_and_leaks_show_as_with_malloc() {
    #[inline(never)]
    fn leak() {
        black_box(vec![1u8; 333].leak());
        black_box(format!("{:?}", [0usize; 64]));
    }
    let log = testkit::Run::new(&["--num-callers=30"]).closure(|| {
        let block = black_box(vec![1u8; 100]);
        let stale = block.as_ptr();
        drop(block);
        black_box(vec![2u8; 100]);
        read(stale);
        leak();
    });
    let [stale, leaked] = log.expect();
    stale.has(&[
        "0 bytes inside a block of size 100 free'd",
        "errors_and_leaks",
        "Block was alloc'd at",
        "errors_and_leaks",
    ]);
    leaked.has(&["333 bytes in 1 blocks are definitely lost", "::leak"]);
}

#[test]
fn a_leaked_cycle_is_found_and_a_kept_one_is_not() {
    use std::sync::{Arc, OnceLock};
    struct Node(OnceLock<Arc<Node>>, #[expect(dead_code, reason = "it gives a size")] Vec<u8>);
    #[inline(never)]
    fn cycle(size: usize) -> Arc<Node> {
        let first = Arc::new(Node(OnceLock::new(), vec![1; size]));
        first.0.get_or_init(|| Arc::new(Node(first.clone().into(), Vec::new())));
        first
    }
    let log = memcheck(|| {
        static KEPT: OnceLock<Arc<Node>> = OnceLock::new();
        KEPT.get_or_init(|| cycle(111));
        assert_eq!(grindmark::assert::no_leaks(|| drop(vec![1u8; 5])), Ok(()));
        drop(cycle(222));
        black_box(format!("{:?}", [0usize; 64]));
    });
    log.expect::<3>();
    log.assert_has("222 bytes in 1 blocks are indirectly lost");
}

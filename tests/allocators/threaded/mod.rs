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

//! Tests that replay the mirror's planned requests against a model of Memcheck's pools. No Valgrind is needed.

use std::collections::BTreeMap;
use std::vec::Vec;

use crate::sys::{Words, codes};
use crate::tracker::backend::memcheck::turns::tests::{Bench, REGION, alloc};
use crate::tracker::ledger::Op;

const LEN: usize = 1 << 16;

/// Maps each chunk's address to its pool and size. Like Memcheck, the model aborts if chunks overlap.
#[derive(Default)]
struct Chunks(BTreeMap<usize, (usize, usize)>);

impl Chunks {
    fn add(&mut self, pool: usize, at: usize, size: usize) {
        let below = self.0.range(..at + size.max(1)).next_back();
        assert!(
            below.is_none_or(|(start, (_, len))| start + len <= at),
            "{at:#x} overlaps {below:x?}"
        );
        self.0.insert(at, (pool, size));
    }

    fn play(&mut self, requests: Vec<Words>) {
        for [code, pool, at, third, fourth, _] in requests {
            match code {
                codes::MEMPOOL_ALLOC => self.add(pool, at, third),
                codes::MEMPOOL_CHANGE => {
                    assert_eq!(self.0.remove(&at).map(|it| it.0), Some(pool));
                    self.add(pool, third, fourth);
                }
                codes::MEMPOOL_FREE => {
                    // Memcheck would blame a chunk that was freed in place for later errors there.
                    assert!(!(REGION..REGION + LEN).contains(&at));
                    assert_eq!(self.0.remove(&at).map(|it| it.0), Some(pool));
                }
                codes::DESTROY_MEMPOOL => self.0.retain(|_, it| it.0 != pool),
                _ => {}
            }
        }
    }
}

#[test]
fn a_dead_object_keeps_its_chunk_until_its_bytes_are_reused() {
    let (mut bench, mut chunks) = (Bench::with_region(LEN), Chunks::default());
    chunks.play(bench.run(alloc(0, 32)));
    chunks.play(bench.run(Op::Free { at: REGION }));
    assert_eq!(Vec::from_iter(chunks.0.iter().map(|it| (*it.0, it.1.1))), [(REGION, 32)]);
    chunks.play(bench.run(alloc(16, 24)));
    assert_eq!(Vec::from_iter(chunks.0.iter().map(|it| (*it.0, it.1.1))), [(REGION + 16, 24)]);
}

#[test]
fn chunks_never_overlap_while_a_nursery_is_refilled() {
    let (mut bench, mut chunks) = (Bench::with_region(LEN), Chunks::default());
    let mut random = fastrand::Rng::with_seed(1);
    let nursery = crate::Span::new(REGION as *const u8, LEN / 2);
    for _ in 0..6 {
        let mut top = 0;
        while top + 128 < LEN / 2 {
            let size = 8 * random.usize(1..12);
            chunks.play(bench.run(alloc(top, size)));
            assert_eq!(chunks.0[&(REGION + top)].1, size);
            top += size;
        }
        chunks.play(bench.run(Op::SweepRange(nursery, crate::names::Fate::Reset)));
    }
}

#[test]
fn a_sweep_removes_whole_pools_and_not_single_chunks() {
    let mut bench = Bench::with_region(LEN);
    (0..1000).for_each(|number| _ = bench.run(alloc(16 * number, 16)));
    let requests = bench.run(Op::Reset);
    let count = |code| requests.iter().filter(|it| it[0] == code).count();
    assert_eq!((count(codes::MEMPOOL_ALLOC), count(codes::MEMPOOL_FREE)), (1000, 0));
    assert!(count(codes::DESTROY_MEMPOOL) > 0);
}

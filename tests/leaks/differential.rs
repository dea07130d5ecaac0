//! A generated program gets the same findings on a tracker as it does on `malloc`.
//!
//! Each process runs the same seeded programs. It prints the number of errors after each access, and
//! what a leak search finds after each program. The search at exit is compared too.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable, valgrind};
use testkit::{Run, branch_on, read};

use crate::common;

const PROGRAMS: usize = 16;
const STEPS: usize = 80;
const WORD: usize = size_of::<usize>();
/// How many pointers an object or a header has.
const FIELDS: usize = 3;
const HEADER: usize = FIELDS * WORD;
/// It is no multiple of a page, so neighbours share pages.
const POOL: usize = 9000;
const RED_ZONE: usize = 16;

/// All that keeps anything reachable: each pool's header, four variables, and any garbage.
static ROOTS: [[AtomicUsize; 5 + STEPS]; PROGRAMS] =
    [const { [const { AtomicUsize::new(0) }; 5 + STEPS] }; PROGRAMS];

struct StaticPools(UnsafeCell<[[usize; POOL / WORD]; PROGRAMS]>);
// SAFETY: only one thread uses it.
unsafe impl Sync for StaticPools {}
static STATIC_POOLS: StaticPools = StaticPools(UnsafeCell::new([[0; POOL / WORD]; PROGRAMS]));

#[derive(Clone, Copy)]
struct Block {
    /// Its address with every bit flipped, which keeps nothing reachable.
    inverted: usize,
    size: usize,
    is_tracked: bool,
    is_live: bool,
}

impl Block {
    fn at(self) -> *mut u8 {
        !self.inverted as *mut u8
    }
}

struct Program {
    random: fastrand::Rng,
    roots: &'static [AtomicUsize],
    /// `None` if every block is from `malloc`.
    tracker: Option<Tracker>,
    is_garbage: bool,
    /// How much of the pool has been handed out.
    used: usize,
    blocks: Vec<Block>,
}

impl Program {
    fn new(seed: usize, backing: &str, policy: Unreachable) -> Self {
        // SAFETY: `calloc` has no precondition.
        let from_malloc = |size| unsafe { libc::calloc(1, size) }.cast::<u8>().cast_const();
        let header = match backing {
            "none" => from_malloc(HEADER),
            "malloc" => from_malloc(POOL),
            "mmap" => common::mapped(POOL),
            _ => STATIC_POOLS.0.get().cast::<u8>().wrapping_add(seed * POOL),
        };
        ROOTS[seed][0].store(header as usize, Relaxed);
        let tracker = (backing != "none").then(|| Tracker::with_red_zone(RED_ZONE as u16));
        if let Some(tracker) = &tracker {
            tracker.add_region_with(header.wrapping_add(HEADER), POOL - HEADER, policy);
        }
        let (random, is_garbage) =
            (fastrand::Rng::with_seed(seed as u64), policy == Unreachable::Garbage);
        Self { random, roots: &ROOTS[seed], tracker, is_garbage, used: HEADER, blocks: Vec::new() }
    }

    fn header(&self) -> *mut u8 {
        self.roots[0].load(Relaxed) as *mut u8
    }

    /// Its fields are null, and its other bytes undefined. A few have no size.
    fn allocate(&mut self, is_tracked: bool) {
        let size = if self.random.u8(..12) == 0 { 0 } else { HEADER + 1 + self.random.usize(..40) };
        let at = match self.tracker.as_ref().filter(|_| is_tracked) {
            Some(tracker) => {
                let at = self.header().wrapping_add(self.used + RED_ZONE);
                self.used += size.next_multiple_of(WORD) + 2 * RED_ZONE;
                tracker.alloc(at, size, Name::from_static("Node"));
                at
            }
            // SAFETY: `malloc` has no precondition.
            None => unsafe { libc::malloc(size) }.cast(),
        };
        // SAFETY: the block has that many bytes.
        unsafe { at.write_bytes(0, size.min(HEADER)) };
        // Garbage is no leak, and neither is what it points at.
        if is_tracked && self.is_garbage && self.tracker.is_none() {
            self.roots[5 + self.blocks.len()].store(at as usize, Relaxed);
        }
        self.blocks.push(Block { inverted: !(at as usize), size, is_tracked, is_live: true });
    }

    fn free(&mut self, number: usize) {
        let block = &mut self.blocks[number];
        match self.tracker.as_ref().filter(|_| block.is_tracked) {
            _ if !block.is_live => {}
            Some(tracker) => tracker.free(block.at()),
            // SAFETY: the block is live, and from `malloc`.
            None => unsafe { libc::free(block.at().cast()) },
        }
        block.is_live = false;
    }

    fn reset(&mut self) {
        self.tracker.iter().for_each(Tracker::reset);
        for number in 0..self.blocks.len() {
            match (self.blocks[number].is_tracked, &self.tracker) {
                (true, Some(_)) => self.blocks[number].is_live = false,
                (true, None) => self.free(number),
                (false, _) => {}
            }
        }
    }

    fn link(&mut self, holder: *mut u8, target: Block) {
        // SAFETY: the holder is live, and has that many fields.
        unsafe { holder.cast::<*mut u8>().add(self.random.usize(..FIELDS)).write(target.at()) };
    }

    #[inline(never)]
    fn step(&mut self) {
        if self.blocks.is_empty() {
            return self.allocate(true);
        }
        // Recent blocks are picked, so that they form lists and cycles.
        let recent = self.blocks.len().saturating_sub(6)..self.blocks.len();
        let [number, other] = [(); 2].map(|()| self.random.usize(recent.clone()));
        let (block, other) = (self.blocks[number], self.blocks[other]);
        let (offset, errors) =
            (self.random.usize(..block.size + 8), valgrind::error_count().unwrap());
        match self.random.u8(..100) {
            0..22 => self.allocate(true),
            22..30 => self.allocate(false),
            30..68 if block.is_live && block.size > 0 => self.link(block.at(), other),
            68..73 => self.link(self.header(), block),
            73..78 => self.roots[self.random.usize(1..5)].store(block.at() as usize, Relaxed),
            78..84 => self.free(number),
            84 => self.reset(),
            85..93 => read(block.at().wrapping_add(offset)),
            93.. => branch_on(block.at().wrapping_add(offset)),
            _ => {}
        }
        print!("{}", valgrind::error_count().unwrap() - errors);
    }
}

fn run_programs(backing: &str, policy: Unreachable) {
    for seed in 0..PROGRAMS {
        let mut program = Program::new(seed, backing, policy);
        print!("\nPROGRAM {seed}: errors ");
        (0..STEPS).for_each(|_| program.step());
        std::mem::forget(program.tracker);
        common::forget_addresses();
        let lost = memcheck::search_leaks(LeakReport::Summary).unwrap().lost;
        print!(", lost {} bytes in {} blocks", lost.bytes, lost.blocks);
    }
}

/// What the programs printed, and then the bytes and the blocks that are lost at exit.
fn findings(backing: &str, detail: &str, policy: Unreachable) -> (Vec<String>, [usize; 2]) {
    let run = Run::new(&[]).env("BACKING", backing).env("GRINDMARK_DETAIL", detail);
    let log = run.closure(|| run_programs(&std::env::var("BACKING").unwrap(), policy));
    assert!(!log.text.contains("grindmark: "), "{}", log.text);
    let numbers = |kind: &str| {
        let line = log.text.rsplit(kind).next().unwrap().lines().next().unwrap().replace(',', "");
        Vec::from_iter(line.split(' ').filter_map(|it| it.parse::<usize>().ok()))
    };
    // Which block of a cycle is the definite leak depends on their addresses.
    let (definite, indirect) = (numbers("definitely lost: "), numbers("indirectly lost: "));
    let lines = log.stdout.lines().filter(|it| it.starts_with("PROGRAM")).map(Into::into);
    (lines.collect(), [0, 1].map(|at| definite[at] + indirect[at]))
}

fn compare(policy: Unreachable) {
    let expected = findings("none", "full", policy);
    let errors: usize =
        expected.0.iter().map(|it| it.split(' ').nth(3).unwrap().matches('1').count()).sum();
    assert!(expected.0.len() == PROGRAMS && errors > 50 && expected.1[1] > 20, "{expected:#?}");
    for backing in ["malloc", "mmap", "static"] {
        for detail in ["full", "checks"] {
            let found = findings(backing, detail, policy);
            for (found, expected) in found.0.iter().zip(&expected.0) {
                assert_eq!(found, expected, "{backing}, {detail}");
            }
            assert_eq!(found, expected, "{backing}, {detail}");
        }
    }
}

#[test]
fn objects_that_can_leak_get_the_findings_of_malloc() {
    compare(Unreachable::Leak);
}

#[test]
fn garbage_gets_the_findings_of_blocks_that_stay_reachable() {
    compare(Unreachable::Garbage);
}

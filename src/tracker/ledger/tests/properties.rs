//! Property tests that run seeded random sequences of operations.

use std::collections::BTreeMap;
use std::vec;
use std::vec::Vec;

use super::shadow::{BASE, SIZE};
use super::{Bench, alloc, bytes, memory, span, window};
use crate::names::{Fate, Name};
use crate::tracker::ledger::{
    Access, Birth, Extent, Handle, Mapping, Mark, Move, Op, Target, Unreachable,
};

const NAMES: [&str; 3] = ["A", "B", "C"];

/// A correct allocator, and what it expects of each byte of its one region.
struct Model {
    bench: Bench,
    random: fastrand::Rng,
    red_zone: usize,
    len: usize,
    /// Maps the offset of each object's body to the object's size, name and fate.
    objects: BTreeMap<usize, (usize, &'static str, Fate)>,
    exposed: Vec<bool>,
    windows: Vec<(Op, Extent)>,
}

impl Model {
    fn any_range(&mut self, most: usize) -> (usize, usize) {
        let at = self.random.usize(..self.len);
        (at, self.random.usize(1..=most.min(self.len - at)))
    }

    fn live(&self) -> impl Iterator<Item = (usize, usize)> {
        self.objects.iter().filter(|(_, it)| it.2 == Fate::Live).map(|(&at, it)| (at, it.0))
    }

    fn with_zones(&self, at: usize, size: usize) -> Extent {
        bytes(at, size).grown(self.red_zone)
    }

    /// Claims `size` bytes at `at`. Returns `None` if a live object other than `mover` is in the way.
    fn claim(&mut self, at: usize, size: usize, mover: Option<usize>) -> Option<()> {
        let (wanted, zone) = (self.with_zones(at, size), self.red_zone);
        let overlaps = |at, size| !bytes(at, size).grown(zone).within(wanted).is_empty();
        let is_blocked = self.live().any(|(at, size)| Some(at) != mover && overlaps(at, size));
        (bytes(0, self.len).contains(wanted) && !is_blocked).then_some(())?;
        let kept = mover.map_or(Extent::EMPTY, |at| self.with_zones(at, self.objects[&at].0));
        self.objects.retain(|&at, it| !overlaps(at, it.0));
        for at in (wanted.lo..wanted.hi).filter(|at| !(kept.lo..kept.hi).contains(at)) {
            self.exposed[at - BASE] = false;
        }
        Some(())
    }

    fn is_open(&self, at: usize) -> bool {
        self.exposed[at] || self.windows.iter().any(|(_, it)| it.contains(bytes(at, 1)))
    }

    fn step(&mut self) -> Option<()> {
        let ((at, len), name) = (self.any_range(40), NAMES[self.random.usize(..3)]);
        let victim = self.live().find(|&(start, _)| start >= at);
        match self.random.u8(..40) {
            0..14 => {
                self.claim(at, len, None)?;
                self.bench.run(alloc(bytes(at, len), self.red_zone as u16, name, Birth::Zeroed));
                self.objects.insert(at, (len, name, Fate::Live));
            }
            14..18 => {
                self.bench.run(Op::Free { at: BASE + victim?.0 });
                self.objects.get_mut(&victim?.0)?.2 = Fate::Freed;
            }
            18..25 => self.relocate(victim?.0, len)?,
            25 => {
                self.bench.run(Op::Rename { at: BASE + victim?.0, name: Name::from_static(name) });
                self.objects.get_mut(&victim?.0)?.1 = name;
            }
            26..29 => self.sweep()?,
            29..31 => {
                self.bench.run(Op::Expose(span(bytes(at, len)), Mark::Defined));
                self.exposed[at..at + len].fill(true);
            }
            31..34 if self.windows.len() < 4 => {
                let (at, len) = self.any_range(300);
                self.windows.push((self.bench.run(window(bytes(at, len))), bytes(at, len)));
            }
            31..37 => {
                let which = self.random.choice(0..self.windows.len())?;
                self.bench.end(self.windows.swap_remove(which).0);
            }
            37 => {
                let (at, len) = self.any_range(500);
                for mark in &mut self.bench.ledger.observer.marks[at..at + len] {
                    *mark = if *mark == Mark::NoAccess { Mark::Defined } else { *mark };
                }
                self.bench.run(Op::Mapping(bytes(at, len), Mapping::Protected));
            }
            _ => self.resize()?,
        }
        Some(())
    }

    fn relocate(&mut self, from: usize, other_size: usize) -> Option<()> {
        let (old_size, name, _) = self.objects[&from];
        let size = if self.random.bool() { old_size } else { other_size };
        let slide = (from + self.random.usize(..40)).checked_sub(20)?;
        let to = if self.random.bool() { slide } else { self.any_range(1).0 };
        self.claim(to, size, Some(from))?;
        let moving =
            self.bench.run(Op::BeginMove(Move::new(BASE + from, BASE + to, Target::NewSize(size))));
        let marks = &self.bench.ledger.observer.marks;
        assert!(!marks[from..from + old_size].contains(&Mark::NoAccess), "the source is open");
        assert!(!marks[to..to + size].contains(&Mark::NoAccess), "the target is open");
        self.bench.end(moving);
        if self.with_zones(from, old_size).within(self.with_zones(to, size)).is_empty() {
            self.objects.insert(from, (old_size, name, Fate::Moved));
        }
        self.objects.insert(to, (size, name, Fate::Live));
        Some(())
    }

    fn sweep(&mut self) -> Option<()> {
        let (at, len) = if self.random.u8(..8) == 0 { (0, self.len) } else { self.any_range(200) };
        let (range, fate) =
            (bytes(at, len), if self.random.bool() { Fate::Freed } else { Fate::Reset });
        let is_cut = |body: Extent| !range.contains(body) && !range.within(body).is_empty();
        (!self.live().any(|(at, size)| is_cut(bytes(at, size)))).then_some(())?;
        self.bench.run(Op::SweepRange(span(range), fate));
        for (_, object) in self.objects.range_mut(at..at + len).filter(|(_, it)| it.2 == Fate::Live)
        {
            object.2 = fate;
        }
        if fate == Fate::Reset {
            self.exposed[at..at + len].fill(false);
        }
        Some(())
    }

    fn resize(&mut self) -> Option<()> {
        let (len, zone) = (self.random.usize(SIZE / 2..SIZE), self.red_zone);
        let is_cut = self.live().any(|(at, size)| at - zone < len && len < at + size + zone);
        (!is_cut && self.windows.iter().all(|(_, it)| it.hi <= BASE + len)).then_some(())?;
        self.bench.run(Op::ResizeRegion(memory(bytes(0, len))));
        self.objects.retain(|at, it| at + it.0 + zone <= len);
        self.exposed[len..].fill(false);
        self.len = len;
        Some(())
    }

    fn check(&self, were_in_windows: &[bool]) {
        let shadow = &self.bench.ledger.observer;
        let mut is_live = vec![false; SIZE];
        self.live().for_each(|(at, size)| is_live[at..at + size].fill(true));
        for at in 0..SIZE {
            let is_accessible = at >= self.len || is_live[at] || self.is_open(at);
            assert_eq!(shadow.marks[at] != Mark::NoAccess, is_accessible, "at {at}");
            if !is_live[at] && is_accessible {
                assert_eq!(shadow.marks[at], Mark::Defined, "at {at}");
            }
            // Bytes that stay open must not close even for a moment, as another thread may be reading them.
            if were_in_windows[at] && self.is_open(at) && !is_live[at] {
                assert!(!shadow.was_closed[at], "at {at}");
            }
        }
        let seen = shadow.objects.values().map(|(it, fate)| {
            (it.body.lo - BASE, (it.body.len(), shadow.names[it.label.number()].as_str(), *fate))
        });
        assert_eq!(seen.collect::<BTreeMap<_, _>>(), self.objects);
        assert_eq!((shadow.mistakes.len(), shadow.openings_found), (0, 0));
    }
}

#[test]
fn a_correct_allocators_marks_and_objects_match_a_model_wherever_the_ledger_pauses() {
    for (seed, (red_zone, events_per_round)) in
        [(0, 1), (0, 500), (4, 1), (4, 3)].into_iter().enumerate()
    {
        let mut model = Model {
            bench: Bench::new(events_per_round),
            random: fastrand::Rng::with_seed(seed as u64),
            red_zone,
            len: SIZE / 2,
            objects: BTreeMap::new(),
            exposed: vec![false; SIZE],
            windows: Vec::new(),
        };
        model.bench.run(Op::AddRegion(memory(bytes(0, model.len)), Unreachable::Leak));
        let mut steps_taken = 0;
        for _ in 0..3000 {
            let were_open: Vec<_> = (0..SIZE).map(|at| model.is_open(at)).collect();
            model.bench.ledger.observer.was_closed.fill(false);
            steps_taken += usize::from(model.step().is_some());
            model.check(&were_open);
        }
        assert!(steps_taken > 1000, "{steps_taken}");
    }
}

/// The shadow asserts that no two objects overlap, and that each is removed once.
#[test]
fn any_sequence_of_calls_ends_and_leaves_nothing_behind() {
    for seed in 0..8 {
        let (mut bench, mut random) = (Bench::new(1 + seed), fastrand::Rng::with_seed(seed as u64));
        let mut begun = Vec::new();
        for _ in 0..10_000 {
            let [a, b] = [(); 2].map(|()| {
                64 + if random.bool() { 128 * random.usize(..4) } else { random.usize(..512) }
            });
            let len = *random.choice(&[0, 1, 8, 24, 100, 300, 600]).unwrap();
            let (extent, start, owner) = (bytes(a, len), BASE + a, random.usize(..2));
            let mappings = [
                Mapping::Protected,
                Mapping::Replaced,
                Mapping::Unmapped,
                Mapping::Reassigned,
                Mapping::OpenedByHand,
            ];
            let op = match random.u8(..24) {
                0..3 => Op::AddRegion(memory(extent), Unreachable::Leak),
                3 => Op::ResizeRegion(memory(extent)),
                4 => Op::RemoveRegion { start },
                5 => Op::Free { at: start },
                6 => Op::SweepRange(span(extent), Fate::Reset),
                7 => Op::Reset,
                8 | 9 => Op::BeginMove(Move::new(
                    start,
                    BASE + b,
                    [Target::SameSize, Target::NewSize(len), Target::Object][random.usize(..3)],
                )),
                10 => window(extent),
                11 => Op::BeginAccess(Access::All { owner: Handle::NONE }),
                12 => Op::Expose(
                    span(extent),
                    if random.bool() { Mark::Defined } else { Mark::Undefined },
                ),
                13 => Op::Mapping(extent, *random.choice(&mappings).unwrap()),
                14 => Op::Rename { at: start, name: Name::from_static("B") },
                15 => Op::ReportLeaks,
                _ => alloc(
                    extent,
                    8 * owner as u16,
                    "A",
                    if random.bool() { Birth::Zeroed } else { Birth::Adopted },
                ),
            };
            if let op @ (Op::BeginMove(_) | Op::BeginAccess(_)) = bench.run_as(owner, op) {
                begun.push(op);
            }
            if begun.len() > 2 {
                bench.end(begun.swap_remove(random.usize(..begun.len())));
            }
        }
        assert!(bench.ledger.observer.total_events > 10_000);
        begun.into_iter().for_each(|op| bench.end(op));
        assert!(!bench.ledger.observer.unchecked.contains(&true));
        (0..2).for_each(|owner| _ = bench.run_as(owner, Op::RemoveOwner));
        assert!(bench.ledger.top.is_empty() && bench.ledger.observer.objects.is_empty());
    }
}

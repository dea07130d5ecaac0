//! Random histories on dense regions. Whatever Memcheck says of an address must match a model.
//!
//! `MODEL_SEED` picks another history.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::hint::black_box;

use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable, valgrind};
use testkit::Run;

const REGION: usize = 6000;
const STEPS: usize = 4000;
const PROBES: usize = 700;

#[derive(Clone)]
struct Object {
    size: usize,
    name: usize,
    /// How it died, if it has.
    fate: Option<&'static str>,
    /// The function in the stack that Memcheck should show.
    by: &'static str,
    /// How many of its bytes have been written, from the first.
    written: usize,
}

struct Model {
    tracker: Tracker,
    names: Vec<Name>,
    random: fastrand::Rng,
    regions: [usize; 2],
    objects: BTreeMap<usize, Object>,
}

/// Defines functions that differ only in name, so that a stack shows which one acted.
macro_rules! actors {
    ($list:ident: $($name:ident)*) => {
        const $list: &[(&str, fn(&mut dyn FnMut()))] = &[$((stringify!($name), $name)),*];
        $(#[inline(never)]
        fn $name(act: &mut dyn FnMut()) {
            act();
            black_box(stringify!($name));
        })*
    };
}
actors!(ACTORS: actor_a actor_b actor_c actor_d actor_e);

fn pointer(address: usize) -> *const u8 {
    address as *const u8
}

impl Model {
    fn act(&mut self, mut act: impl FnMut(&Tracker)) -> &'static str {
        let (name, actor) = ACTORS[self.random.usize(..ACTORS.len())];
        actor(&mut || act(&self.tracker));
        name
    }

    /// The objects whose bytes or red zones touch `lo..hi`.
    fn overlapping(&self, lo: usize, hi: usize) -> Vec<usize> {
        let zone = self.tracker.red_zone();
        let below = self.objects.range(..hi + zone).rev();
        below.take_while(|(at, it)| *at + it.size + zone > lo).map(|(&at, _)| at).collect()
    }

    fn is_live(&self, at: usize) -> bool {
        self.objects[&at].fate.is_none()
    }

    fn any_address(&mut self) -> usize {
        self.regions[self.random.usize(..2)] + self.random.usize(..REGION)
    }

    fn any_live(&mut self) -> Option<usize> {
        let from = self.any_address();
        self.objects.range(from..).find(|(_, it)| it.fate.is_none()).map(|(&at, _)| at)
    }

    /// A place for `size` bytes, at or soon after `at`, and most often hard against a neighbour.
    fn place(&mut self, mut at: usize, size: usize, mover: Option<usize>) -> Option<usize> {
        let zone = self.tracker.red_zone();
        for _ in 0..20 {
            let (lo, hi) = (at - zone, at + size + zone);
            self.regions.iter().find(|&&start| start <= lo && hi <= start + REGION)?;
            let under = self.overlapping(lo, hi);
            match under.iter().find(|&&it| self.is_live(it) && Some(it) != mover) {
                Some(blocker) => at = blocker + self.objects[blocker].size + 2 * zone,
                None => {
                    self.objects.retain(|it, _| !under.contains(it));
                    return Some(at);
                }
            }
        }
        None
    }

    fn alloc(&mut self, near: usize, size: usize) {
        let Some(at) = self.place(near, size, None) else { return };
        let name = self.random.usize(..self.names.len());
        let label = self.names[name];
        let by = self.act(|tracker| tracker.alloc(pointer(at), size, label));
        let written = self.random.usize(..=size);
        testkit::fill(pointer(at), written);
        self.objects.insert(at, Object { size, name, fate: None, by, written });
    }

    fn relocate(&mut self, from: usize) {
        let (old, zone) = (self.objects[&from].clone(), self.tracker.red_zone());
        let size = if self.random.u8(..4) == 0 { self.random.usize(1..90) } else { old.size };
        let slide = from + self.random.usize(..60) - 30;
        let near = if self.random.bool() { slide } else { self.any_address() };
        let Some(to) = self.place(near, size, Some(from)) else { return };
        // SAFETY: both places are inside the regions.
        let copy = || unsafe { std::ptr::copy(pointer(from), to as *mut u8, size.min(old.size)) };
        let by = self.act(|tracker| match size == old.size {
            true => tracker.relocate(pointer(from), pointer(to), copy),
            false => tracker.reallocate(pointer(from), pointer(to), size, copy),
        });
        if to + size + 2 * zone <= from || from + old.size + 2 * zone <= to {
            self.objects.insert(from, Object { fate: Some("moved"), by, ..old });
        }
        self.objects.insert(to, Object { size, written: old.written.min(size), ..old });
    }

    fn kill(&mut self, lo: usize, hi: usize, fate: &'static str, act: impl FnMut(&Tracker)) {
        let by = self.act(act);
        for (_, object) in self.objects.range_mut(lo..hi).filter(|(_, it)| it.fate.is_none()) {
            (object.fate, object.by) = (Some(fate), by);
        }
    }

    fn step(&mut self) {
        let (choice, near, start) = (self.random.u32(..1000), self.any_address(), self.regions[1]);
        match (choice, self.any_live()) {
            (0, _) => self.kill(0, usize::MAX, "reset", Tracker::reset),
            (1..4, _) => {
                self.kill(start, start + REGION, "reset", |it| it.reset_region(pointer(start)))
            }
            (4..20, Some(first)) => {
                let (&last, object) = self.objects.range(..first + 300).next_back().unwrap();
                let len = last + object.size - first;
                if self.regions.iter().any(|&it| it <= first && first + len <= it + REGION) {
                    self.kill(first, first + len, "freed", |it| it.free_range(pointer(first), len));
                }
            }
            (20..220, Some(at)) => self.kill(at, at + 1, "freed", |it| it.free(pointer(at))),
            (220..440, Some(at)) => self.relocate(at),
            // A search aborts Valgrind if any two chunks overlap.
            (440..443, _) => assert_eq!(search().lost.blocks, 0),
            _ => {
                let size =
                    if choice < 460 { self.random.usize(1..700) } else { self.random.usize(1..90) };
                self.alloc(near, size);
            }
        }
    }

    /// Makes the regions busy, which changes how the tracker removes chunks.
    fn churn(&mut self) {
        let zone = self.tracker.red_zone();
        for start in self.regions.map(|start| start + 1000) {
            for round in 0..400 {
                let mut at = start + zone + round % 7;
                while at < start + 3000 {
                    let size = self.random.usize(1..40);
                    self.tracker.alloc(pointer(at), size, Name::from_static("Churn"));
                    at += size + 2 * zone + size % 3;
                }
                self.tracker.reset();
            }
            self.alloc(start, 3200);
        }
        self.kill(0, usize::MAX, "reset", Tracker::reset);
    }

    /// Prints what the model expects of an address, then has Memcheck describe it.
    fn probe(&mut self) {
        let address = self.any_address();
        let object =
            self.overlapping(address, address + 1).pop().map(|at| (at, &self.objects[&at]));
        let live =
            object.filter(|(at, it)| it.fate.is_none() && (*at..at + it.size).contains(&address));
        let mut bits = [0];
        let state = memcheck::get_validity(pointer(address), &mut bits).ok().map(|()| bits == [0]);
        assert_eq!(state, live.map(|(at, it)| address - at < it.written), "at {address:#x}");

        let expected = object.map_or("nothing".into(), |(at, Object { size, name, fate, by, .. })| {
            let place = match address.checked_sub(at) {
                None => format!("{} bytes before", at - address),
                Some(offset) if offset >= *size => format!("{} bytes after", offset - size),
                Some(offset) => format!("{offset} bytes inside"),
            };
            let fate = fate.map_or(String::new(), |fate| format!("{fate}; "));
            format!("is {place} a block of size {size} |: Class{name} ({fate}born at tests/model.rs|{by} ")
        });
        describe(address, &expected);
    }
}

fn search() -> memcheck::Leaks {
    memcheck::search_leaks(LeakReport::Summary).unwrap()
}

fn describe(address: usize, expected: &str) {
    valgrind::print(format_args!("EXPECT {expected}"));
    let command = CString::new(format!("v.info location {address:#x}")).unwrap();
    // SAFETY: the command only prints.
    assert_eq!(unsafe { valgrind::monitor_command(&command) }, Ok(true));
}

fn history(memory: *const u8, red_zone: u16, is_busy: bool) {
    let seed = std::env::var("MODEL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut model = Model {
        tracker: Tracker::with_red_zone(red_zone),
        names: (0..40).map(|number| Name::new(&format!("Class{number}"))).collect(),
        random: fastrand::Rng::with_seed(seed * 100 + u64::from(red_zone) + u64::from(is_busy)),
        regions: [memory as usize, memory as usize + REGION],
        objects: BTreeMap::new(),
    };
    for start in model.regions {
        model.tracker.add_region_with(pointer(start), REGION, Unreachable::Garbage);
    }
    if is_busy {
        model.churn();
    }
    for step in 0..STEPS {
        model.step();
        if step * PROBES / STEPS != (step + 1) * PROBES / STEPS {
            model.probe();
        }
    }
    drop(model);
    for offset in (0..2 * REGION).step_by(400) {
        describe(memory as usize + offset, "nothing");
    }
    testkit::fill(memory, 2 * REGION);
}

/// Runs three histories, one after another in the same memory.
fn check(memory: impl FnOnce(&dyn Fn(*const u8))) {
    let log = Run::new(&["--num-callers=8"]).closure(|| {
        memory(&|memory| {
            history(memory, 0, false);
            history(memory, 0, true);
            history(memory, 8, true);
        });
    });
    log.assert_clean();

    let mut seen = BTreeMap::<&str, usize>::new();
    for probe in log.text.split("EXPECT ").skip(1) {
        let (expected, said) = probe.split_once('\n').unwrap();
        let record = testkit::Record(said.replace(',', ""));
        if expected == "nothing" {
            record.lacks("born at");
        } else {
            record.has(&expected.split('|').collect::<Vec<_>>());
        }
        for kind in ["nothing", " (born", "freed", "reset", "moved", "before", "after"] {
            *seen.entry(kind).or_default() += usize::from(expected.contains(kind));
        }
    }
    assert!(log.text.matches("EXPECT ").count() > 3 * PROBES);
    assert!(seen.values().all(|&count| count >= 20), "too few probes of some kind: {seen:?}");
}

#[test]
fn in_a_region_from_malloc() {
    check(|run| run(testkit::heap(2 * REGION)));
}

#[test]
fn in_a_region_from_mmap() {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new mapping.
    let memory = unsafe { libc::mmap(std::ptr::null_mut(), 2 * REGION, access, flags, -1, 0) };
    check(|run| run(memory.cast()));
}

#[test]
fn in_a_static() {
    static mut MEMORY: [u8; 2 * REGION] = [0; 2 * REGION];
    check(|run| run((&raw mut MEMORY).cast()));
}

#[test]
fn on_the_stack() {
    check(|run| run(black_box(&mut [0u8; 2 * REGION]).as_mut_ptr()));
}

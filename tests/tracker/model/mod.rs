//! Random histories on dense regions. Whatever the checker says of an address must match a model.
//!
//! Two threads run at once, each on a model of its own, and swap their models now and then.
//! `MODEL_SEED` picks other histories.

mod under_asan;
mod under_memcheck;

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::sync::{Barrier, Mutex, RwLock};
use std::thread;

use grindmark::memcheck::{self, LeakReport};
use grindmark::{Access, Name, ObjectState, Tracker, Unreachable, valgrind};

const PAGE: usize = 4096;
/// The most that a region grows to. Each model has two, side by side.
const REGION: usize = 2 * PAGE;
/// Enough for both models, at any alignment.
const MEMORY: usize = 4 * REGION + PAGE;
const SWAPS: usize = 8;
const STEPS_BETWEEN_SWAPS: usize = 400;
const STEPS_BETWEEN_PROBES: usize = 5;
const STEPS_BETWEEN_VERIFIES: usize = 50;
const WORD: usize = size_of::<usize>();

/// Steps share it. A leak search or a description holds it alone.
static QUIET: RwLock<()> = RwLock::new(());

#[derive(Clone)]
struct Object {
    size: usize,
    name: usize,
    /// How it died, if it has.
    fate: Option<&'static str>,
    /// The function in the stack that Memcheck should show.
    by: &'static str,
    /// The function that allocated it.
    born_by: &'static str,
    /// How many of its bytes have been written, from the first.
    written: usize,
}

#[derive(Clone, Copy)]
struct Setting {
    /// Whether the memory is a mapping of its own, which can be replaced.
    is_mapping: bool,
    /// Whether its regions are busy from the start, and so may give up descriptions.
    is_busy: bool,
    /// `GRINDMARK_DETAIL`. At `checks` only the tracker itself knows the objects' names.
    detail: &'static str,
    /// Compares what the model expects with what the checker knows.
    probe: fn(&Probe, Setting),
}

struct Model {
    /// Each with the range that it opens. First, so that they end before the tracker does.
    windows: Vec<(Access, usize, usize)>,
    tracker: Tracker,
    setting: Setting,
    names: Vec<Name>,
    random: fastrand::Rng,
    /// Each one's start and end.
    regions: [(usize, usize); 2],
    objects: BTreeMap<usize, Object>,
    /// The pointers that `verify` has been tried on.
    stored: BTreeSet<usize>,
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
    fn new(start: usize, red_zone: u16, setting: Setting) -> Self {
        let seed = std::env::var("MODEL_SEED").map_or(1, |seed| seed.parse().unwrap());
        let model = Self {
            windows: Vec::new(),
            tracker: Tracker::with_red_zone(red_zone),
            setting,
            names: (0..20).map(|number| Name::new(&format!("Class{number}"))).collect(),
            random: fastrand::Rng::with_seed(seed * 100 + u64::from(red_zone)),
            regions: [(start, start + REGION), (start + REGION, start + REGION + PAGE)],
            objects: BTreeMap::new(),
            stored: BTreeSet::new(),
        };
        for (lo, hi) in model.regions {
            model.tracker.add_region_with(pointer(lo), hi - lo, Unreachable::Garbage);
        }
        model
    }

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

    fn is_in_a_region(&self, lo: usize, hi: usize) -> bool {
        self.regions.iter().any(|&(start, end)| start <= lo && hi <= end)
    }

    fn any_address(&mut self) -> usize {
        let (lo, hi) = self.regions[self.random.usize(..2)];
        self.random.usize(lo..hi)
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
            self.is_in_a_region(lo, hi).then_some(())?;
            let under = self.overlapping(lo, hi);
            match under.iter().find(|&&it| self.is_live(it) && Some(it) != mover) {
                Some(blocker) => at = blocker + self.objects[blocker].size + 2 * zone,
                None => {
                    under.iter().for_each(|it| _ = self.objects.remove(it));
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
        // SAFETY: the object is inside its region.
        unsafe { (at as *mut u8).write_bytes(7, written) };
        self.objects.insert(at, Object { size, name, fate: None, by, born_by: by, written });
    }

    fn rename(&mut self, at: usize) {
        let old = self.objects[&at].clone();
        let name = (old.name + self.random.usize(1..self.names.len())) % self.names.len();
        let label = self.names[name];
        let by = self.act(|tracker| tracker.rename(pointer(at), label));
        self.objects.insert(at, Object { name, by, ..old });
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
        let mut moved = Object { size, written: old.written.min(size), ..old };
        if to + size + 2 * zone <= from || from + old.size + 2 * zone <= to {
            self.objects.insert(from, Object { fate: Some("moved"), by, ..old });
            if self.setting.is_busy && !self.is_open(to - zone, to + size + zone) {
                moved.by = by;
            }
        }
        self.objects.insert(to, moved);
    }

    fn kill(&mut self, lo: usize, hi: usize, fate: &'static str, act: impl FnMut(&Tracker)) {
        let by = self.act(act);
        for (_, object) in self.objects.range_mut(lo..hi).filter(|(_, it)| it.fate.is_none()) {
            (object.fate, object.by) = (Some(fate), by);
        }
    }

    fn is_open(&self, lo: usize, hi: usize) -> bool {
        self.windows.iter().any(|&(_, start, end)| start < hi && lo < end)
    }

    fn open_or_close_a_window(&mut self, lo: usize) {
        let hi = lo + self.random.usize(1..1200);
        if self.windows.len() > self.random.usize(..4) {
            let (access, ..) = self.windows.swap_remove(self.random.usize(..self.windows.len()));
            self.tracker.end_access(access);
        } else if self.is_in_a_region(lo, hi) {
            self.windows.push((self.tracker.begin_access(pointer(lo), hi - lo), lo, hi));
        }
    }

    /// Takes a page's access away and gives it back, or maps a whole region anew.
    fn change_protection(&mut self, near: usize) {
        let (page, access) = ((near & !(PAGE - 1)) as *mut _, libc::PROT_READ | libc::PROT_WRITE);
        if self.setting.is_mapping && self.random.u8(..4) == 0 {
            let (start, flags) =
                (self.regions[0].0, libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED);
            // SAFETY: the pages are the model's own.
            let map = || unsafe { libc::mmap(start as *mut _, REGION, access, flags, -1, 0) };
            // Only Memcheck lets the tracker see the call itself.
            if cfg!(under_asan) {
                self.tracker.remap(pointer(start), REGION, map)
            } else {
                map()
            };
            self.objects.range_mut(start..start + REGION).for_each(|(_, it)| it.written = it.size);
        } else {
            // SAFETY: as above.
            let statuses =
                [libc::PROT_NONE, access].map(|it| unsafe { libc::mprotect(page, PAGE, it) });
            assert_eq!(statuses, [0, 0]);
        }
    }

    fn resize_a_region(&mut self) {
        let which = self.random.usize(..2);
        let ((start, end), zone) = (self.regions[which], self.tracker.red_zone());
        let new_end = start + self.random.usize(PAGE..=REGION);
        if new_end < end {
            let lost = self.overlapping(new_end, end);
            if lost.iter().any(|&at| self.is_live(at) && at - zone < new_end)
                || self.is_open(new_end, end)
            {
                return;
            }
            lost.iter().for_each(|at| _ = self.objects.remove(at));
        }
        self.tracker.resize_region(pointer(start), new_end - start);
        self.regions[which].1 = new_end;
    }

    fn step(&mut self) {
        let (choice, near, (start, end)) =
            (self.random.u32(..1000), self.any_address(), self.regions[1]);
        if choice >= 997 {
            // A search aborts Valgrind if any two chunks overlap.
            let _alone = QUIET.write();
            let lost = memcheck::search_leaks(LeakReport::Summary).map(|it| it.lost.blocks).ok();
            return assert_eq!(lost, cfg!(not(under_asan)).then_some(0));
        }
        let _shared = QUIET.read();
        match (choice, self.any_live()) {
            (0, _) => self.kill(0, usize::MAX, "reset", Tracker::reset),
            (1..4, _) => self.kill(start, end, "reset", |it| it.reset_region(pointer(start))),
            (4..20, Some(first)) => {
                let (&last, object) = self.objects.range(..first + 300).next_back().unwrap();
                let len = last + object.size - first;
                if self.is_in_a_region(first, first + len) {
                    self.kill(first, first + len, "freed", |it| it.free_range(pointer(first), len));
                }
            }
            (20..180, Some(at)) => self.kill(at, at + 1, "freed", |it| it.free(pointer(at))),
            (180..380, Some(at)) => self.relocate(at),
            (380..420, Some(at)) => self.rename(at),
            (420..460, _) => self.open_or_close_a_window(near),
            (460..480, _) => self.change_protection(near),
            (480..490, _) => self.resize_a_region(),
            _ => {
                let size =
                    if choice < 510 { self.random.usize(1..700) } else { self.random.usize(1..90) };
                self.alloc(near, size);
            }
        }
    }

    /// Fills the first region with small objects and resets it, which makes one large sweep.
    fn collect_a_full_region(&mut self) {
        let _shared = QUIET.read();
        let (start, end) = self.regions[0];
        for _ in 0..2 {
            (start + 8..end).step_by(20).for_each(|near| self.alloc(near, 4));
            self.kill(start, end, "reset", |it| it.reset_region(pointer(start)));
        }
    }

    /// Whether `verify` should report a field that holds `value`.
    fn dangles(&self, value: usize) -> bool {
        let (mut is_dead, mut may_be_live) = (false, false);
        for (&at, object) in self.objects.range(value - 1000..=value) {
            let is_inside = value < at + object.size || value & !7 == at;
            match object.fate {
                None => may_be_live |= is_inside || value == at + object.size,
                // A tag does not reach across the start of another object.
                Some(_) => is_dead = is_inside,
            }
        }
        is_dead && !may_be_live && self.is_in_a_region(value, value + 1)
    }

    /// Stores random pointers in some live objects, and checks that `verify` reports those that dangle.
    fn verify(&mut self) {
        let _alone = QUIET.write();
        // `verify.rs` tests how it tells end pointers from others.
        self.tracker.allow_end_pointers();
        let mut fields = BTreeMap::new();
        for _ in 0..12 {
            let Some(at) = self.any_live() else { continue };
            let (object, value) = (&self.objects[&at], self.random.usize(..REGION * 2));
            let field = (at + self.random.usize(..object.size)).next_multiple_of(WORD);
            let value = self.regions[0].0 + value;
            // A pointer is reported only once.
            if field + WORD <= at + object.written && self.stored.insert(value) {
                fields.insert(field, value);
            }
        }
        // SAFETY: each field is aligned, and is in the written part of a live object.
        let swap = |(&field, &value)| (field, unsafe { (field as *mut usize).replace(value) });
        let before: BTreeMap<usize, usize> = fields.iter().map(swap).collect();
        let expected = fields.values().filter(|&&value| self.dangles(value)).count();
        let errors = valgrind::error_count();
        assert_eq!(self.tracker.verify(), Ok(expected), "{fields:x?}");
        assert_eq!(valgrind::error_count(), errors.map(|it| it + expected));
        println!("VERIFIED {} {expected}", fields.len());
        before.iter().for_each(|it| _ = swap(it));
    }

    fn is_accessible(&self, address: usize) -> bool {
        let last = self.objects.range(..=address).next_back();
        last.is_some_and(|(at, it)| it.fate.is_none() && address < at + it.size)
            || self.is_open(address, address + 1)
            || !self.is_in_a_region(address, address + 1)
    }

    /// Compares the model with the tracker and with the checker, at one address.
    fn probe(&mut self) {
        let address = self.any_address();
        let object =
            self.overlapping(address, address + 1).pop().map(|at| (at, &self.objects[&at]));
        let is_accessible = self.is_accessible(address);
        let is_defined = Some(match object {
            Some((at, it)) if it.fate.is_none() && (at..at + it.size).contains(&address) => {
                address - at < it.written
            }
            _ => is_accessible,
        });
        let shares_granule = (address & !7..).take(8).any(|it| self.is_accessible(it));

        let described = self.tracker.describe(pointer(address)).unwrap();
        let state = |fate| match fate {
            None => ObjectState::Live,
            Some("freed") => ObjectState::Freed,
            Some("reset") => ObjectState::Reset,
            Some(_) => ObjectState::Moved,
        };
        assert_eq!(
            described.map(|it| (it.start as usize, it.size, it.name, it.state)),
            object.map(|(at, it)| (at, it.size, self.names[it.name], state(it.fate))),
        );

        let object = object.map(|(at, it)| (at, it.clone()));
        (self.setting.probe)(
            &Probe { address, object, is_accessible, is_defined, shares_granule },
            self.setting,
        );
    }
}

/// What the model knows of one address.
struct Probe {
    address: usize,
    /// The object whose bytes or red zones are there, and its start.
    object: Option<(usize, Object)>,
    is_accessible: bool,
    /// `None` if the byte may be either.
    is_defined: Option<bool>,
    /// Whether any of the 8 aligned bytes around it is accessible.
    shares_granule: bool,
}

impl Probe {
    /// The address's distance from its object, and `before`, `inside` or `after`.
    fn place(&self) -> Option<(usize, &'static str)> {
        let (at, Object { size, .. }) = self.object.as_ref()?;
        Some(match self.address.checked_sub(*at) {
            None => (at - self.address, "before"),
            Some(offset) if offset >= *size => (offset - size, "after"),
            Some(offset) => (offset, "inside"),
        })
    }
}

fn histories(memory: *const u8, setting: Setting) {
    let start = (memory as usize).next_multiple_of(PAGE);
    let models = [(start, 0), (start + 2 * REGION, 8)]
        .map(|(at, zone)| Mutex::new(Model::new(at, zone, setting)));
    let swap = Barrier::new(2);
    let run = |thread: usize| {
        for turn in 0..SWAPS {
            swap.wait();

            let mut model = models[(thread + turn) % 2].lock().unwrap();
            if setting.is_busy && turn % 4 == 0 {
                model.collect_a_full_region();
            }
            for step in 0..STEPS_BETWEEN_SWAPS {
                model.step();
                if step % STEPS_BETWEEN_PROBES == 0 {
                    model.probe();
                }
                if step % STEPS_BETWEEN_VERIFIES == 0 {
                    model.verify();
                }
            }
        }
    };
    // A thread that fails would leave the other at the barrier.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    thread::scope(|scope| (0..2).for_each(|thread| _ = scope.spawn(move || run(thread))));
    drop(models);
    for address in (start..start + 4 * REGION).step_by(1000) {
        let (is_accessible, is_defined) = (true, None);
        (setting.probe)(
            &Probe { address, object: None, is_accessible, is_defined, shares_granule: true },
            setting,
        );
    }
    testkit::fill(pointer(start), 4 * REGION);
}

/// Returns how many of the pointers that were stored for `verify` dangled.
fn count_dangling(stdout: &str) -> usize {
    let sum = |column: usize| -> usize {
        let lines = stdout.lines().filter_map(|it| it.split_once("VERIFIED "));
        lines.map(|(_, it)| it.split(' ').nth(column).unwrap().parse::<usize>().unwrap()).sum()
    };
    let (stored, dangling) = (sum(0), sum(1));
    assert!(dangling >= 20 && stored >= 2 * dangling, "{dangling} of {stored} pointers dangled");
    dangling
}

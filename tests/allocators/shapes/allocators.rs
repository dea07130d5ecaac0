//! One small allocator of each shape.

use std::alloc::{GlobalAlloc, Layout};

use grindmark::bumpalo::Bump;
use grindmark::{Global, Name, Tracker, Unreachable};

pub const SIZE: usize = 40;
const ZONE: usize = 8;
const CELL: usize = SIZE + 2 * ZONE;
const REGION: usize = 64 * CELL;
const THING: Name = Name::from_static("Thing");

pub type Object = *const u8;

pub trait Shape {
    fn alloc(&mut self) -> Object;
    /// Ends the life of `object`, which is the newest, in the shape's own way.
    fn kill(&mut self, object: Object);
    /// Moves `object`, which has a dead one below it.
    fn relocate(&mut self, object: Object) -> Object {
        object
    }
}

/// A region, and how much of it has been cut into cells.
struct Space {
    tracker: Tracker,
    start: Object,
    used: usize,
}

impl Space {
    fn new(unreachable: Unreachable) -> Self {
        let (tracker, start) = (Tracker::with_red_zone(ZONE as u16), testkit::heap(REGION));
        tracker.add_region_with(start, REGION, unreachable);
        Self { tracker, start, used: 0 }
    }

    fn cut(&mut self, size: usize) -> Object {
        self.used += size + 2 * ZONE;
        self.start.wrapping_add(self.used - size - ZONE)
    }

    fn alloc(&mut self) -> Object {
        let object = self.cut(SIZE);
        self.tracker.alloc(object, SIZE, THING);
        object
    }
}

fn copy(from: Object, to: Object) -> impl FnOnce() {
    // SAFETY: both are cells of a region.
    move || unsafe { from.copy_to(to.cast_mut(), SIZE) }
}

struct BumpUp(Space);

impl Shape for BumpUp {
    fn alloc(&mut self) -> Object {
        self.0.alloc()
    }

    fn kill(&mut self, _: Object) {
        self.0.used = 0;
        self.0.tracker.reset();
    }
}

struct BumpDown(Space);

impl Shape for BumpDown {
    fn alloc(&mut self) -> Object {
        self.0.used += CELL;
        let object = self.0.start.wrapping_add(REGION - self.0.used + ZONE);
        self.0.tracker.alloc(object, SIZE, THING);
        object
    }

    fn kill(&mut self, object: Object) {
        self.0.used -= CELL;
        self.0.tracker.reset_range(object.wrapping_sub(ZONE), CELL);
    }
}

/// With `sweeps`, it frees by ranges and fills them with poison. Else one by one.
struct FreeList {
    space: Space,
    /// An offset, so that the list's head is no pointer to a leaked object.
    first: usize,
    sweeps: bool,
}

impl FreeList {
    fn new(sweeps: bool) -> Self {
        Self { space: Space::new(Unreachable::Leak), first: 0, sweeps }
    }
}

impl Shape for FreeList {
    fn alloc(&mut self) -> Object {
        if self.first == 0 {
            return self.space.alloc();
        }
        let cell = self.space.start.wrapping_add(self.first);
        // SAFETY: a free cell holds a link.
        self.first = self.space.tracker.access(cell, 8, || unsafe { cell.cast::<usize>().read() });
        self.space.tracker.alloc(cell, SIZE, THING);
        cell
    }

    fn kill(&mut self, cell: Object) {
        let tracker = &self.space.tracker;
        if self.sweeps {
            tracker.free_range(cell.wrapping_sub(ZONE), CELL);
            tracker.access(cell, SIZE, || testkit::fill(cell, SIZE));
        } else {
            tracker.free(cell);
        }
        // SAFETY: the cell has room for a link.
        tracker.access(cell, 8, || unsafe { cell.cast_mut().cast::<usize>().write(self.first) });
        self.first = cell as usize - self.space.start as usize;
    }
}

/// Its second class has cells of twice the size, in a tracker of their own.
struct SizeClasses(FreeList, Space);

impl Shape for SizeClasses {
    fn alloc(&mut self) -> Object {
        self.0.alloc()
    }

    fn kill(&mut self, object: Object) {
        match (object as usize).wrapping_sub(self.1.start as usize) < REGION {
            true => self.1.tracker.free(object),
            false => self.0.kill(object),
        }
    }

    fn relocate(&mut self, object: Object) -> Object {
        let larger = self.1.cut(2 * SIZE);
        self.0.space.tracker.reallocate(object, larger, 2 * SIZE, copy(object, larger));
        larger
    }
}

struct SemiSpace(Space, Object);

impl SemiSpace {
    fn new() -> Self {
        let (space, other) = (Space::new(Unreachable::Garbage), testkit::heap(REGION));
        space.tracker.add_region_with(other, REGION, Unreachable::Garbage);
        Self(space, other)
    }

    fn flip(&mut self) {
        self.1 = std::mem::replace(&mut self.0.start, self.1);
        self.0.used = 0;
    }
}

impl Shape for SemiSpace {
    fn alloc(&mut self) -> Object {
        self.0.alloc()
    }

    fn kill(&mut self, _: Object) {
        self.flip();
        self.0.tracker.reset_region(self.1);
    }

    fn relocate(&mut self, object: Object) -> Object {
        self.flip();
        let to = self.0.cut(SIZE);
        self.0.tracker.relocate(object, to, copy(object, to));
        self.0.tracker.expose(object, 8);
        testkit::fill(object, 8);
        self.0.tracker.reset_region(self.1);
        to
    }
}

struct Compacting(Space);

impl Shape for Compacting {
    fn alloc(&mut self) -> Object {
        self.0.alloc()
    }

    fn kill(&mut self, object: Object) {
        self.0.tracker.free_range(object, SIZE);
    }

    /// In two steps, of which the second overlaps.
    fn relocate(&mut self, object: Object) -> Object {
        let below = object.wrapping_sub(CELL);
        self.0.tracker.free_range(self.0.start, object as usize - ZONE - self.0.start as usize);
        self.0.tracker.relocate(object, below, copy(object, below));
        let to = below.wrapping_sub(16);
        self.0.tracker.relocate(below, to, copy(below, to));
        to
    }
}

impl Shape for Bump {
    fn alloc(&mut self) -> Object {
        self.alloc_layout(Layout::new::<[u64; SIZE / 8]>()).as_ptr()
    }

    fn kill(&mut self, _: Object) {
        self.reset();
    }
}

const LAYOUT: Layout = Layout::new::<[u64; SIZE / 8]>();

impl<A: GlobalAlloc> Shape for Global<A> {
    fn alloc(&mut self) -> Object {
        // SAFETY: the layout has a size.
        unsafe { GlobalAlloc::alloc(self, LAYOUT) }
    }

    fn kill(&mut self, object: Object) {
        // SAFETY: it is this allocator's. Under Memcheck, a second free is only reported.
        unsafe { self.dealloc(object.cast_mut(), LAYOUT) }
    }

    fn relocate(&mut self, object: Object) -> Object {
        // SAFETY: it is live, and this allocator's.
        unsafe { self.realloc(object.cast_mut(), LAYOUT, SIZE) }
    }
}

pub fn make(shape: &str) -> Box<dyn Shape> {
    let garbage = || Space::new(Unreachable::Garbage);
    match shape {
        "bump up" => Box::new(BumpUp(garbage())),
        "bump down, with rewind" => Box::new(BumpDown(garbage())),
        "slab" => Box::new(FreeList::new(false)),
        "size classes" => {
            Box::new(SizeClasses(FreeList::new(false), Space::new(Unreachable::Leak)))
        }
        "semi-space" => Box::new(SemiSpace::new()),
        "mark-sweep" => Box::new(FreeList::new(true)),
        "compaction" => Box::new(Compacting(garbage())),
        "bumpalo" => Box::new(Bump::new()),
        "jemalloc" => Box::new(Global::new(tikv_jemallocator::Jemalloc)),
        "mimalloc" => Box::new(Global::new(mimalloc::MiMalloc)),
        other => panic!("no shape {other}"),
    }
}

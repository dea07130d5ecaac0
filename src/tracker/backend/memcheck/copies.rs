//! Coordinates with other copies of this library in the process, such as a copy that is linked into a plug-in.
//!
//! Each copy has its own ledger. If two copies made chunks for the same bytes, Memcheck would abort at its next
//! leak search, so a copy asks the others before it adds a region. Also, Valgrind uses only one copy's wrappers
//! of libc's mapping calls, so that copy forwards those calls to the others.
//!
//! The copies share no symbol. Each puts the address of its [`Record`] in the name of a mapping, and then looks
//! for the other records in `/proc/self/maps`. If two copies do this at once, at least one sees the other.

use core::ffi::CStr;
use core::fmt::Write;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::support::procfs;
use crate::support::table::Table;
use crate::sys::{self, MappingEvent, MappingHook, Protection, os};
use crate::tracker::ledger::Extent;

/// The suffix of the mapping's name. Later versions must keep both this suffix and the layout of `Record`.
const NAME: &str = "-grindmark-copy-1";
const LINE_ENDING: &[u8] = b"-grindmark-copy-1 (deleted)\n";

/// The data that a copy publishes to the other copies. It is never unmapped, and is valid when all zeros.
#[repr(C)]
struct Record {
    /// The copy's [`MappingHook`], or 0 once the copy has been unloaded.
    hook: AtomicUsize,
    /// The addresses of the other copies' records. Unused slots are 0.
    others: [AtomicUsize; 255],
    /// The start and end of each region where the copy left chunks when it was unloaded. Unused slots are 0.
    /// The bits are inverted, because a plain address would hide the leak of a region's first object.
    leftovers: [[AtomicUsize; 2]; 128],
}

/// The address of this copy's record, or 0.
static OWN: AtomicUsize = AtomicUsize::new(0);

fn record(address: usize) -> Option<&'static Record> {
    // SAFETY: every address that is stored or published is 0, or that of a record.
    unsafe { (address as *const Record).as_ref() }
}

impl Record {
    fn hook(&self) -> Option<MappingHook> {
        // SAFETY: the field holds 0 or a callback.
        unsafe { core::mem::transmute::<usize, Option<MappingHook>>(self.hook.load(Relaxed)) }
    }

    fn leftovers(&self) -> impl Iterator<Item = Extent> {
        let extents = self
            .leftovers
            .iter()
            .map(|[lo, hi]| Extent { lo: !lo.load(Relaxed), hi: !hi.load(Relaxed) });
        extents.take_while(|extent| !extent.is_empty())
    }

    fn matters(&self) -> bool {
        self.hook().is_some() || self.leftovers().next().is_some()
    }

    fn introduce(&self, other: usize) {
        for slot in &self.others {
            let known = slot.load(Relaxed);
            let is_free = !record(known).is_some_and(Record::matters);
            if known == other || is_free && sys::replace_if(slot, known, other) {
                return;
            }
        }
    }
}

/// Publishes this copy's record, and exchanges record addresses with each other copy. Call it only once.
pub(super) fn join(hook: MappingHook) -> Option<()> {
    let address = os::map(size_of::<Record>(), Protection::ReadWrite)?.as_ptr() as usize;
    let own = record(address)?;
    own.hook.store(hook as usize, Relaxed);
    OWN.store(address, Relaxed);

    let mut name = Table::<u8>::new();
    write!(name, "{address:x}{NAME}\0").ok()?;
    os::add_to_memory_map(CStr::from_bytes_with_nul(&name).ok()?)?;
    procfs::find_mapping(LINE_ENDING, |line| {
        let digits = procfs::find(line, b"/memfd:")?.split(|&byte| byte == b'-').next()?;
        let found = usize::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok()?;
        let other = record(found).filter(|other| found != address && other.matters())?;
        other.introduce(address);
        own.introduce(found);
        None
    })
}

/// Clears this copy's callback and publishes the regions that it leaves in use. Called at unload or exit.
pub(super) fn leave(regions_in_use: impl Iterator<Item = Extent>) {
    let Some(own) = record(OWN.load(Relaxed)) else { return };
    for (number, region) in regions_in_use.enumerate() {
        // The regions come in address order, so the last slot can grow to cover those that don't fit.
        let [lo, hi] = &own.leftovers[number.min(own.leftovers.len() - 1)];
        if number < own.leftovers.len() {
            lo.store(!region.lo, Relaxed);
        }
        hi.store(!region.hi, Relaxed);
    }
    own.hook.store(0, Relaxed);
}

fn others() -> impl Iterator<Item = &'static Record> {
    let slots = record(OWN.load(Relaxed)).map_or(&[][..], |own| &own.others);
    slots.iter().map_while(|slot| record(slot.load(Relaxed)))
}

pub(super) fn hooks_of_others() -> impl Iterator<Item = MappingHook> {
    others().filter_map(Record::hook)
}

/// Whether this thread holds another copy's lock, and so is mapping memory for that copy's own tables.
pub(super) fn is_call_of_another() -> bool {
    hooks_of_others().any(|hook| hook(MappingEvent::IsOwnCall as usize, 0, 0) != 0)
}

/// Whether another copy has a region that overlaps `extent`.
pub(super) fn is_tracked_by_another(extent: Extent) -> bool {
    !extent.is_empty()
        && others().any(|other| match other.hook() {
            Some(hook) => hook(MappingEvent::IsTracked as usize, extent.lo, extent.len()) != 0,
            None => other.leftovers().any(|region| !region.within(extent).is_empty()),
        })
}

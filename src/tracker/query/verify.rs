//! Scans memory for pointers to dead objects. It works on one small range, called a *window*, at a time.
//!
//! Each window is copied first, because a fault on the real CPU would kill Valgrind. The copied words are then
//! looked up in the ledger, on the real CPU. Only the few words that point at a dead object are returned to
//! simulated code, where Memcheck can say whether they are defined.

use core::sync::atomic::Ordering::Relaxed;

use super::end_pointers;
use crate::sys::os::{self, OwnMemory};
use crate::tracker::backend::{self, State};
use crate::tracker::ledger::{DanglingPointer, DeadWords, Extent, Holder, Window};
use crate::{Error, Name, Tool};

/// The most fields in one window. The window's buffers are on the stack.
const FIELDS: usize = 1024;
const WORD: usize = size_of::<usize>();
/// How many objects `decode` fetches from the ledger in one query.
const OBJECTS: usize = 32;
/// A scan of this many windows is long enough to gain from a [`DeadWords`] table.
const MANY_WINDOWS: usize = 16;

/// The size of the fields that may hold pointers. Each field is aligned to its size.
///
/// ```
/// # let (tracker, heap) = (grindmark::Tracker::new(), std::ptr::null::<u8>());
/// // Compressed pointers are offsets from the heap's start.
/// let _ = tracker.verify_with(grindmark::Width::U32, |it| Some(heap.wrapping_add(it.value as usize)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Width {
    /// Four bytes, as a compressed pointer has.
    U32 = 4,
    /// Eight bytes, as a NaN-boxed value has.
    U64 = 8,
}

/// A field that [`Tracker::verify_with`](crate::Tracker::verify_with) asks about.
///
/// ```
/// # let (tracker, heap) = (grindmark::Tracker::new(), std::ptr::null::<u8>());
/// // The first word of each object is a header.
/// let decode = |field: grindmark::Field| (field.offset >= 8).then_some(field.value as *const u8);
/// let _ = tracker.verify_with(grindmark::Width::U64, decode);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Field {
    /// The name of the object, or of the range of roots, that contains the field.
    pub name: Name,
    /// The start address of that object or range.
    pub start: *const u8,
    /// The field's offset from `start`, in bytes.
    pub offset: usize,
    /// The field's contents. They may be text, a number or garbage, so don't dereference them.
    pub value: u64,
}

/// The field width, and the caller's function that returns the address that a field points at.
pub(crate) type Decoder<'a> = (Width, &'a mut dyn FnMut(Field) -> Option<*const u8>);

/// What a window is part of: the tracker's live objects, or a range of roots that the caller has named.
#[derive(Clone, Copy)]
enum Source {
    Objects(Window),
    Roots(Name, Extent),
}

struct Scan<'a> {
    decoder: Option<Decoder<'a>>,
    memory: OwnMemory,
    /// The raw copy of the window, if there is a decoder. Otherwise the window is copied into `pointers`.
    bytes: [u8; FIELDS * WORD],
    /// The address that each field of the window points at.
    pointers: [usize; FIELDS],
    dead_words: DeadWords,
    has_end_pointers: bool,
    reported: usize,
}

/// Scans `roots` if given, or else the tracker's live objects. Returns how many pointers it reported.
#[cold]
#[inline(never)]
pub(crate) fn verify(
    tracker: &State,
    roots: Option<(Name, Extent)>,
    decoder: Option<Decoder<'_>>,
) -> Result<usize, Error> {
    let Some(memory) = OwnMemory::open() else {
        backend::log(
            "grindmark: not checked: verify can't open /proc/self/mem. It needs /proc, a free \
             descriptor, and a process that may be dumped.",
        );
        return Err(Error::Unaddressable);
    };
    backend::expect_verify();
    let (bytes, pointers) = ([0; FIELDS * WORD], [0; FIELDS]);
    let (owner, has_end_pointers) =
        (tracker.owner.load(Relaxed), tracker.has_end_pointers.load(Relaxed));
    let mut scan = Scan {
        decoder,
        memory,
        bytes,
        pointers,
        dead_words: DeadWords::new(),
        has_end_pointers,
        reported: 0,
    };
    let len = FIELDS * scan.width().min(WORD);
    if let Some((name, all)) = roots {
        let mut rest = all;
        while !rest.is_empty() {
            let extent = rest.within(Extent::new(rest.lo & !7, len));
            scan.window(Source::Roots(name, all), extent)?;
            rest.lo = extent.hi;
        }
        return Ok(scan.reported);
    }
    let (mut window, mut count) = (Window::BEFORE_ALL, 0);
    while let Some(next) =
        stopped_if_none(query!(|it, proof| it.next_window(proof, owner, window, len)))?
    {
        (window, count) = (next, count + 1);
        if count == MANY_WINDOWS {
            backend::supply_dead_words(&mut scan.dead_words);
        }
        scan.window(Source::Objects(window), window.extent)?;
    }
    Ok(scan.reported)
}

/// Turns `None`, which means that tracking has stopped, into an error. The reason is already in the log.
fn stopped_if_none<T>(answer: Option<T>) -> Result<T, Error> {
    answer.ok_or(Error::NotRunning(Tool::Memcheck))
}

impl Scan<'_> {
    fn width(&self) -> usize {
        self.decoder.as_ref().map_or(WORD, |(width, _)| *width as usize)
    }

    #[inline(never)]
    fn window(&mut self, source: Source, extent: Extent) -> Result<(), Error> {
        let width = self.width();
        let lo = extent.lo.checked_next_multiple_of(width).unwrap_or(usize::MAX);
        let fields = Extent { lo, hi: extent.hi - extent.hi % width };
        if self.decoder.is_some() {
            self.decode(source, fields)?;
        } else {
            // SAFETY: the bytes are those of `pointers`, for which any values are valid.
            let bytes = unsafe { &mut *(&raw mut self.pointers).cast::<[u8; FIELDS * WORD]>() };
            copy(&self.memory, source, fields, bytes)?;
        }
        let mut rest = fields;
        while let Some(pointer) = stopped_if_none(self.next_dangling(source, fields.lo, rest))? {
            let is_real =
                backend::is_defined(pointer.at, width) && self.is_unchanged(&pointer, fields.lo);
            if is_real
                && !self.may_be_for_live_memory(&pointer)
                && backend::report_dangling(&pointer)
            {
                self.reported += 1;
            }
            rest.lo = pointer.at + width;
        }
        Ok(())
    }

    /// Whether `pointer` may be valid for a reason that the ledger can't see. Either the target's region was
    /// removed and its memory is in use again, or this is a one-past-the-end pointer to a live object.
    fn may_be_for_live_memory(&mut self, pointer: &DanglingPointer) -> bool {
        let DanglingPointer { value, holder_name: name, holder_body, .. } = *pointer;
        if pointer.target.is_released() {
            // An accessible byte just below, in the same page, means that a newer heap block ends here.
            let ends_a_block = value % os::page_size() != 0 && backend::is_addressable(value - 1);
            if backend::is_addressable(value) || ends_a_block {
                return true;
            }
        }
        let (width, memory, decoder) = (self.width(), &self.memory, &mut self.decoder);
        end_pointers::is_end_pointer(pointer, width, self.has_end_pointers, |at| {
            let mut bytes = [0; 8];
            let is_read = memory.read(at, &mut bytes[..width]) == width;
            let value =
                (is_read && backend::is_defined(at, width)).then(|| value_of(&bytes, width))?;
            let (start, offset) = (holder_body.lo as *const u8, at - holder_body.lo);
            match decoder {
                Some((_, decode)) => {
                    decode(Field { name, start, offset, value }).map(|it| it as usize)
                }
                None => Some(value as usize),
            }
        })
    }

    /// Whether the field still holds the value that was copied. Another thread may since have allocated a new
    /// object over the copied bytes of a dead object. `start` is the window's first address.
    fn is_unchanged(&self, pointer: &DanglingPointer, start: usize) -> bool {
        let (mut now, width, value) = ([0; 8], self.width(), pointer.value.to_ne_bytes());
        let copied =
            if self.decoder.is_some() { &self.bytes[pointer.at - start..] } else { &value };
        self.memory.read(pointer.at, &mut now[..width]) == width && now[..width] == copied[..width]
    }

    /// The first field in `rest` that points at a dead object. `self.pointers` was copied from `start` on.
    fn next_dangling(
        &mut self,
        source: Source,
        start: usize,
        rest: Extent,
    ) -> Option<Option<DanglingPointer>> {
        let width = self.width();
        query!(|ledger, proof| {
            let hull = ledger.hull(proof);
            let mut at = rest.lo;
            while at < rest.hi {
                let (field, value) = (Extent::new(at, width), self.pointers[(at - start) / width]);
                at = field.hi;
                let is_near = hull.lo <= value && value < hull.hi;
                let Some(target) = is_near
                    .then(|| ledger.dead_target(proof, &mut self.dead_words, value))
                    .flatten()
                else {
                    continue;
                };
                let (holder, holder_name, holder_body) = match source {
                    Source::Roots(name, all) => (Holder::Roots(name), name, all),
                    Source::Objects(window) => {
                        let Some(object) = ledger.holder_of(proof, window, field) else { continue };
                        let (label, number) = (object.label, ledger.number_of(proof, &object));
                        let name = ledger.labels.key(label).name;
                        (Holder::Object { label, number }, name, object.body)
                    }
                };
                return Some(DanglingPointer {
                    at: field.lo,
                    offset: field.lo - holder_body.lo,
                    value,
                    holder,
                    holder_name,
                    holder_body,
                    target,
                });
            }
            None
        })
    }

    /// Copies `fields`, calls the decoder on each field, and stores the decoded addresses in `pointers`.
    #[inline(never)]
    fn decode(&mut self, source: Source, fields: Extent) -> Result<(), Error> {
        copy(&self.memory, source, fields, &mut self.bytes)?;
        let (width, bytes, pointers) = (self.width(), &self.bytes, &mut self.pointers);
        let Some((_, decode)) = &mut self.decoder else { return Ok(()) };
        pointers[..fields.len() / width].fill(0);
        let mut visit = |name: Name, body: Extent| {
            let Extent { lo, hi } = body.within(fields);
            let mut at = lo.next_multiple_of(width) - fields.lo;
            while fields.lo + at + width <= hi {
                let value = value_of(&bytes[at..], width);
                let (start, offset) = (body.lo as *const u8, fields.lo + at - body.lo);
                if let Some(pointer) = decode(Field { name, start, offset, value }) {
                    pointers[at / width] = pointer as usize;
                }
                at += width;
            }
        };
        let window = match source {
            Source::Roots(name, all) => {
                visit(name, all);
                return Ok(());
            }
            Source::Objects(window) => window,
        };
        let (mut objects, mut start) =
            ([(Name::from_static(""), Extent::EMPTY); OBJECTS], fields.lo);
        loop {
            let count = stopped_if_none(query!(|ledger, proof| {
                let found = ledger.objects_in(proof, window, start);
                let found = found.map(|it| (ledger.labels.key(it.label).name, it.body));
                let found = found.filter(|(_, body)| body.hi > start);
                objects.iter_mut().zip(found).map(|(slot, object)| *slot = object).count()
            }))?;
            objects[..count].iter().for_each(|&(name, body)| visit(name, body));
            if count < OBJECTS {
                return Ok(());
            }
            start = objects[OBJECTS - 1].1.hi;
        }
    }
}

/// The field at the start of `bytes`.
#[inline(always)]
fn value_of(bytes: &[u8], width: usize) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h, ..] if width == 8 => u64::from_ne_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d, ..] => u32::from_ne_bytes([a, b, c, d]).into(),
        _ => 0,
    }
}

/// Copies the bytes of `fields` to the start of `into`. An unmapped page reads as zeros, but it is an error if
/// the page holds roots or a live object.
fn copy(memory: &OwnMemory, source: Source, fields: Extent, into: &mut [u8]) -> Result<(), Error> {
    let mut rest = fields;
    while !rest.is_empty() {
        rest.lo += memory.read(rest.lo, &mut into[rest.lo - fields.lo..fields.len()]);
        if rest.is_empty() {
            break;
        }
        let page = rest.within(Extent::new(rest.lo & !(os::page_size() - 1), os::page_size()));
        let is_needed = match source {
            Source::Roots(..) => true,
            Source::Objects(window) => stopped_if_none(query!(|ledger, proof| {
                ledger.objects_in(proof, window, page.lo).any(|it| !it.body.within(page).is_empty())
            }))?,
        };
        if is_needed {
            backend::log(format_args!(
                "grindmark: not checked: verify can't read the roots or the live object at {:#x}, \
                 as no memory is mapped there.",
                page.lo
            ));
            return Err(Error::Unaddressable);
        }
        into[page.lo - fields.lo..page.hi - fields.lo].fill(0);
        rest.lo = page.hi;
    }
    Ok(())
}

//! Converts between a `Name` and its one-word C form, which is the address of the name's interned text.

use core::ffi::c_char;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use grindmark::{Name, ffi};

use crate::arguments::{self, reject};
use crate::handles::Handles;

const BUCKETS: usize = 1 << 13;
const MOST_PARTS: usize = 128;
/// Reports truncate a name to this many bytes.
const LONGEST_TEXT: usize = 16 << 10;

/// The C type `grindmark_name`.
pub type Word = *const c_char;

/// A hash table entry: a name that C code has been given, or such a name combined with an allocation site.
struct Known {
    word: Word,
    /// The `FILE:LINE` string that an allocation macro passed, or null for an entry with no site.
    site: *const c_char,
    /// A copy of the text at `site`, to detect that another library has since been loaded at that address.
    site_text: &'static [u8],
    name: Name,
    next: *mut Known,
}

/// The C type `grindmark_part`.
#[repr(C)]
pub struct Part {
    name: *const c_char,
    start: usize,
    end: usize,
}

static ALL: Handles<Known> = Handles::new();
/// The first entry in each bucket of the hash table. Entries are never removed.
static FIRST: [AtomicPtr<Known>; BUCKETS] = [const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS];

#[inline(always)]
fn bucket(word: Word, site: *const c_char) -> &'static AtomicPtr<Known> {
    &FIRST[(word as usize ^ site as usize) % BUCKETS]
}

#[inline(always)]
fn find(word: Word, site: *const c_char) -> Option<Name> {
    let mut next = bucket(word, site).load(Acquire);
    // SAFETY: a list holds only entries of `ALL`, which are never changed or deleted.
    while let Some(known) = unsafe { next.as_ref() } {
        if known.word == word && known.site == site && has_text(site, known.site_text) {
            return Some(known.name);
        }
        next = known.next;
    }
    None
}

/// Returns whether the C string `string` equals `text`. An empty `text` matches without reading `string`.
#[inline(always)]
fn has_text(string: *const c_char, text: &[u8]) -> bool {
    let mut bytes = text.iter().chain(&[0]).enumerate();
    // SAFETY: `string` has not ended before `at`, as all earlier bytes matched `text`.
    text.is_empty() || bytes.all(|(at, &byte)| unsafe { *string.cast::<u8>().add(at) } == byte)
}

fn remember(word: Word, site: *const c_char, name: Name) {
    let text = (!site.is_null() && !ffi::has_birthplace(name_of(word)))
        .then(|| arguments::string(site))
        .flatten();
    let text = text.and_then(|it| core::str::from_utf8(it).ok());
    let site_text = text.map_or("", |it| ffi::text_of(Name::new(it))).as_bytes();
    let known = ALL.add(Known { word, site, site_text, name, next: ptr::null_mut() });
    let _ = bucket(word, site).fetch_update(Release, Relaxed, |first| {
        // SAFETY: no other thread can reach the entry until it is in the list.
        unsafe { known.as_mut() }?.next = first;
        Some(known)
    });
}

pub fn word_of(name: Name) -> Word {
    let word = ffi::address_of(name);
    if find(word, ptr::null()).is_none() {
        remember(word, ptr::null(), name);
    }
    word
}

/// Returns the name for `word`. An unknown word is reported, and gives "unnamed" so that tracking goes on.
pub fn name_of(word: Word) -> Name {
    find(word, ptr::null())
        .or_else(|| reject(word as usize))
        .unwrap_or_else(|| Name::new("unnamed"))
}

/// Looks up a name with `site` as its allocation site, unless the name already has a site from `born_at`.
pub struct BornAtSite;

// SAFETY: `find` only reads lists that are never freed, and a C string.
unsafe impl ffi::Names for BornAtSite {
    #[inline(always)]
    unsafe fn find(word: Word, site: *const c_char) -> Option<Name> {
        find(word, site).filter(|_| !site.is_null())
    }

    #[cold]
    fn add(word: Word, site: *const c_char) -> Name {
        let name = name_of(word);
        if ffi::has_birthplace(name) {
            remember(word, site, name);
            return name;
        }
        let site_text = arguments::string(site).unwrap_or_default();
        let born = with_text(site_text, |site| {
            let (file, line) = site.rsplit_once(':').unwrap_or((site, ""));
            name.born_at(file, line.parse().unwrap_or(0))
        });
        // Don't cache a bad word or site, so that every use of it is reported.
        if ffi::address_of(name) == word && !site_text.is_empty() {
            remember(word, site, born);
        }
        born
    }
}

/// Calls `take` with `bytes` as text. Invalid UTF-8 is replaced by U+FFFD.
fn with_text<R>(bytes: &[u8], take: impl FnOnce(&str) -> R) -> R {
    #[inline(never)]
    fn lossily<R>(bytes: &[u8], take: impl FnOnce(&str) -> R) -> R {
        let (mut buffer, mut len) = ([0; LONGEST_TEXT], 0);
        for chunk in bytes.utf8_chunks() {
            for character in
                chunk.valid().chars().chain(chunk.invalid().first().map(|_| '\u{fffd}'))
            {
                len += buffer
                    .get_mut(len..len + 4)
                    .map_or(0, |room| character.encode_utf8(room).len());
            }
        }
        take(core::str::from_utf8(&buffer[..len]).unwrap_or_default())
    }
    match core::str::from_utf8(bytes) {
        Ok(text) => take(text),
        Err(_) => lossily(bytes, take),
    }
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_intern(text: *const c_char) -> Word {
    word_of(with_text(arguments::string(text).unwrap_or(b"unnamed"), Name::new))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_intern_bytes(text: *const u8, len: usize) -> Word {
    word_of(with_text(arguments::bytes(text, len).unwrap_or(b"unnamed"), Name::new))
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_born_at(name: Word, file: *const c_char, line: u32) -> Word {
    let name = name_of(name);
    word_of(
        arguments::string(file).map_or(name, |file| with_text(file, |it| name.born_at(it, line))),
    )
}

#[unsafe(no_mangle)]
extern "C" fn grindmark_call_with_parts(name: Word, parts: *const Part, count: usize) -> Word {
    let (name, count) = (name_of(name), count.min(MOST_PARTS));
    let Some(first) = (count > 0).then(|| arguments::addressable(parts, count)).flatten() else {
        return word_of(name);
    };
    // SAFETY: `count` parts are addressable.
    let parts = unsafe { core::slice::from_raw_parts(first.as_ptr(), count) };
    let mut list: [(&str, Range<usize>); MOST_PARTS] = [const { ("", 0..0) }; MOST_PARTS];
    for (slot, part) in list.iter_mut().zip(parts) {
        let text = with_text(arguments::string(part.name).unwrap_or(b"unnamed"), Name::new);
        *slot = (ffi::text_of(text), part.start..part.end);
    }
    word_of(name.with_parts(&list[..count]))
}

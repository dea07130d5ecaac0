//! Values, and the layout of objects.
//!
//! An object is a header word, then either slots that hold values or, in a string, bytes.

/// A class's place in the heap's table. The built-in ones come first.
pub type Class = u16;
pub const PAIR: Class = 0;
pub const STRING: Class = 1;
pub const CLOSURE: Class = 2;
pub const FRAME: Class = 3;
pub const CLASS: Class = 4;
pub const BUILT_IN: [&str; 5] = ["Pair", "String", "Closure", "Frame", "Class"];

/// Nil is 0, an integer is odd, and anything else is an object's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value(u64);

impl Value {
    pub const NIL: Self = Self(0);

    pub fn int(number: i64) -> Self {
        Self((number << 1 | 1) as u64)
    }

    pub fn as_int(self) -> i64 {
        self.0 as i64 >> 1
    }

    pub fn as_object(self) -> Option<Object> {
        (self.0 != 0 && self.0 & 1 == 0).then_some(Object(self.0 as usize as *mut u8))
    }

    pub fn object(self) -> Object {
        self.as_object().expect("the program used nil or a number as an object")
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self(object.0 as usize as u64)
    }
}

/// An odd word. Once the object has moved, its new address stands there instead.
#[derive(Clone, Copy)]
pub struct Header(u64);

impl Header {
    pub const SURVIVOR: u64 = 2;
    pub const MARKED: u64 = 4;
    pub const REMEMBERED: u64 = 8;

    pub fn new(class: Class, size: usize) -> Self {
        Self((size as u64) << 32 | u64::from(class) << 16 | 1)
    }

    pub fn class(self) -> Class {
        (self.0 >> 16) as Class
    }

    /// In bytes, with the header.
    pub fn size(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn slots(self) -> usize {
        if self.class() == STRING { 0 } else { self.size() / 8 - 1 }
    }

    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    pub fn forwarded_to(self) -> Option<Object> {
        Value(self.0).as_object()
    }
}

/// The collector keeps every `Object` that it is given as a root valid. The accessors' safety
/// rests on that, and each planted bug breaks it in some way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object(pub *mut u8);

impl Object {
    pub fn word(self, index: isize) -> u64 {
        // SAFETY: the object is live, and the caller knows that it has this word.
        unsafe { *self.0.cast::<u64>().wrapping_offset(index) }
    }

    pub fn set_word(self, index: usize, word: u64) {
        // SAFETY: as in `word`.
        unsafe { *self.0.cast::<u64>().wrapping_add(index) = word };
    }

    pub fn header(self) -> Header {
        Header(self.word(0))
    }

    pub fn set_header(self, header: Header) {
        self.set_word(0, header.0);
    }

    pub fn set_flag(self, flag: u64, on: bool) {
        self.set_word(0, self.word(0) & !flag | if on { flag } else { 0 });
    }

    pub fn forward_to(self, copy: Self) {
        self.set_word(0, Value::from(copy).0);
    }

    pub fn slot(self, slot: usize) -> Value {
        Value(self.word(slot as isize + 1))
    }

    /// A store with no write barrier.
    pub fn set_slot(self, slot: usize, value: Value) {
        self.set_word(slot + 1, value.0);
    }

    pub fn byte(self, index: usize) -> u8 {
        // SAFETY: the string is live, and the caller knows that it has this byte.
        unsafe { *self.0.wrapping_add(8 + index) }
    }

    pub fn set_byte(self, index: usize, byte: u8) {
        // SAFETY: as in `byte`.
        unsafe { *self.0.wrapping_add(8 + index) = byte };
    }

    pub fn text(self) -> String {
        let bytes: Vec<u8> = (0..self.header().size() - 8).map(|index| self.byte(index)).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn copy_to(self, to: Self, size: usize) {
        // SAFETY: `to` is `size` fresh bytes.
        unsafe { self.0.copy_to_nonoverlapping(to.0, size) };
    }
}

/// Memory that objects are cut from, from the bottom up.
pub struct Space {
    pub start: *mut u8,
    pub len: usize,
    pub used: usize,
    /// The gap on each side of an object: 0 outside Valgrind.
    pub red_zone: usize,
}

impl Space {
    pub fn new(memory: &mut [std::mem::MaybeUninit<u64>], red_zone: usize) -> Self {
        Self { start: memory.as_mut_ptr().cast(), len: size_of_val(memory), used: 0, red_zone }
    }

    pub fn contains(&self, object: Object) -> bool {
        (object.0 as usize).wrapping_sub(self.start as usize) < self.len
    }

    pub fn bump(&mut self, size: usize) -> Option<Object> {
        let at = self.used + self.red_zone;
        let end = at + size.next_multiple_of(8) + self.red_zone;
        (end <= self.len).then(|| {
            self.used = end;
            Object(self.start.wrapping_add(at))
        })
    }
}

//! For programs that make their own code, or their own stacks.

use crate::Span;
use crate::Tool::Valgrind;
use crate::request::{ask, tell};
use crate::sys::{Slot, codes};

/// Says that `code` has been rewritten, so that Valgrind translates it again before it next runs.
///
/// ```
/// # use grindmark::valgrind;
/// let mut code = [0x90, 0xc3];
/// code[0] = 0xcc;
/// valgrind::discard_translations(&code);
/// ```
#[doc(alias = "VALGRIND_DISCARD_TRANSLATIONS")]
#[inline(always)]
pub fn discard_translations(code: impl Into<Span>) {
    let Span { start, len } = code.into();
    tell(Valgrind, codes::DISCARD_TRANSLATIONS, [start, len]);
}

/// Registers memory with Valgrind as a stack, such as a coroutine's stack, until this value is dropped.
///
/// Otherwise Memcheck mistakes a switch to a nearby stack for a huge frame being pushed or popped, and changes
/// the state of all memory between the two stacks.
///
/// ```
/// # use grindmark::valgrind;
/// struct Coroutine {
///     registration: valgrind::Stack, // first, so that it ends before the memory is freed
///     memory: Vec<u8>,
/// }
/// ```
#[doc(alias = "VALGRIND_STACK_DEREGISTER")]
#[derive(Debug)]
#[must_use = "Valgrind forgets the stack as soon as this is dropped"]
pub struct Stack(Slot<usize>);

impl Stack {
    /// Registers `memory` as a stack.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// let memory = vec![0u8; 1 << 16];
    /// let _stack = valgrind::Stack::register(&memory[..]);
    /// ```
    #[doc(alias = "VALGRIND_STACK_REGISTER")]
    #[inline]
    pub fn register(memory: impl Into<Span>) -> Self {
        Self(Slot::new(ask(Valgrind, codes::STACK_REGISTER, ends(memory.into())).unwrap_or(0)))
    }

    /// Says that the stack has moved or grown.
    ///
    /// ```
    /// # use grindmark::valgrind;
    /// let memory = vec![0u8; 1 << 16];
    /// let mut stack = valgrind::Stack::register(&memory[1 << 15..]);
    /// stack.change(&memory[..]);
    /// ```
    #[doc(alias = "VALGRIND_STACK_CHANGE")]
    #[inline]
    pub fn change(&mut self, memory: impl Into<Span>) {
        if let (Some(&id), [lowest, highest]) = (self.0.get(), ends(memory.into())) {
            tell(Valgrind, codes::STACK_CHANGE, [id, lowest, highest]);
        }
    }
}

impl Drop for Stack {
    #[inline]
    fn drop(&mut self) {
        if let Some(&id) = self.0.get() {
            tell(Valgrind, codes::STACK_DEREGISTER, [id]);
        }
    }
}

/// Returns the addresses of the first and last bytes of `memory`.
#[inline(always)]
fn ends(memory: Span) -> [usize; 2] {
    [memory.start, memory.start + memory.len.saturating_sub(1)]
}

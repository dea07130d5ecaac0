//! [`Global`](crate::Global) under AddressSanitizer, which can't be told of blocks that are not its own.
//!
//! The program gets a block from `malloc`. The inner allocator still gets each call, so that its counts and limits
//! hold. We keep its block unused, as a *twin*. Twins of one layout are all alike, so any of them will do to free.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr;

use crate::support::map::Map;
use crate::support::table::Table;
use crate::sys::os;
use crate::tracker::backend::Shared;

const END: usize = usize::MAX;

/// Each layout has a list of twins. The lists share one table of links, whose unused ones form a list too.
struct Lists {
    /// The position in `links` of each layout's own link, which holds no twin and leads to its list.
    by_layout: Map<usize>,
    /// A twin's address, and the position of the next link.
    links: Table<(usize, usize)>,
    unused: usize,
}

impl Lists {
    fn new_link(&mut self, link: (usize, usize)) -> Option<usize> {
        let Some(slot) = self.links.get_mut(self.unused) else {
            return self.links.extend(&[link]).map(|()| self.links.len() - 1);
        };
        Some(core::mem::replace(&mut self.unused, core::mem::replace(slot, link).1))
    }

    fn head(&mut self, layout: Layout) -> Option<usize> {
        let key = [layout.size(), layout.align(), 0, 0];
        self.by_layout
            .get(key)
            .or_else(|| self.new_link((0, END)).inspect(|&it| self.by_layout.insert(key, it)))
    }

    fn push(&mut self, layout: Layout, twin: *mut u8) -> Option<()> {
        let head = self.head(layout)?;
        self.links[head].1 = self.new_link((twin as usize, self.links[head].1))?;
        Some(())
    }

    fn pop(&mut self, layout: Layout) -> Option<*mut u8> {
        let head = self.head(layout)?;
        let first = self.links[head].1;
        let (twin, next) = core::mem::replace(self.links.get_mut(first)?, (0, self.unused));
        (self.links[head].1, self.unused) = (next, first);
        Some(twin as *mut u8)
    }
}

pub(super) struct Twins(Shared<Lists>);

impl Twins {
    pub(super) const fn new() -> Self {
        Self(Shared::new(Lists { by_layout: Map::new(), links: Table::new(), unused: END }))
    }

    /// Returns the block for the program. `twin` is what the inner allocator has returned for `layout`.
    #[cold]
    pub(super) fn serve(&self, twin: *mut u8, layout: Layout) -> *mut u8 {
        if twin.is_null() {
            return ptr::null_mut();
        }
        self.0.locked(|lists, _| lists.push(layout, twin));
        os::allocate(layout)
    }

    /// # Safety
    ///
    /// `block` must be from [`Self::serve`] with this layout, and every twin from `inner`.
    #[cold]
    pub(super) unsafe fn free(&self, inner: &impl GlobalAlloc, block: *mut u8, layout: Layout) {
        // SAFETY: as the caller promised.
        unsafe {
            os::free(block);
            self.0
                .locked(|lists, _| lists.pop(layout))
                .flatten()
                .inspect(|&twin| inner.dealloc(twin, layout));
        }
    }

    /// # Safety
    ///
    /// As for [`Self::free`], and `new` must have the alignment of `old`.
    #[cold]
    pub(super) unsafe fn reallocate(
        &self,
        inner: &impl GlobalAlloc,
        block: *mut u8,
        [old, new]: [Layout; 2],
    ) -> *mut u8 {
        let twin = self.0.locked(|lists, _| lists.pop(old)).flatten();
        // SAFETY: as the caller promised.
        unsafe {
            let moved = self.serve(
                twin.map_or_else(|| inner.alloc(new), |it| inner.realloc(it, old, new.size())),
                new,
            );
            if moved.is_null() {
                twin.inspect(|&twin| _ = self.0.locked(|lists, _| lists.push(old, twin)));
            } else {
                block.copy_to_nonoverlapping(moved, old.size().min(new.size()));
                os::free(block);
            }
            moved
        }
    }
}

//! Room for red zones around a block.

use core::alloc::Layout;

/// Memcheck blames a freed heap block for addresses up to this far from it.
pub(super) const RED_ZONE: u16 = 32;

/// The layout to ask the inner allocator for, and where in it the caller's block starts.
pub(super) fn padded(layout: Layout) -> Option<(Layout, usize)> {
    let before = layout.align().max(RED_ZONE.into());
    let size = layout.size().checked_add(before)?.checked_add(RED_ZONE.into())?;
    Some((Layout::from_size_align(size, layout.align().max(8)).ok()?, before))
}

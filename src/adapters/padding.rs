//! Room for red zones around a block.

use core::alloc::Layout;

/// Memcheck attributes an address to a freed heap block if the address is within this many bytes of it.
pub(super) const RED_ZONE: u16 = 32;

/// Returns `layout` with red zones added, and the offset of the caller's block within that padded layout.
pub(super) fn padded(layout: Layout) -> Option<(Layout, usize)> {
    let before = layout.align().max(RED_ZONE.into());
    let size = layout.size().checked_add(before)?.checked_add(RED_ZONE.into())?;
    Some((Layout::from_size_align(size, layout.align().max(8)).ok()?, before))
}

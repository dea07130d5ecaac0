//! Records the blocks that the `Global` adapter reports directly to Memcheck. Only the leak search needs them.

use crate::support::context::InStep;
use crate::tracker::ledger::entry::{Entry, Kind};
use crate::tracker::ledger::{Extent, Ledger, Observer, Pause, Step};

/// What has just happened to a block.
#[derive(Clone, Copy)]
pub(crate) enum BlockEvent {
    Allocated,
    /// The block is inaccessible and in quarantine: the underlying allocator does not have it back yet.
    Freed,
    /// The block has been returned to the underlying allocator.
    Released,
}

impl<O: Observer> Ledger<O> {
    /// Records `event`. This does not notify the observer, so it need not wait for a call in progress.
    pub(crate) fn note_block(
        &mut self,
        _: InStep<'_>,
        event: BlockEvent,
        body: Extent,
        red_zone: u16,
    ) -> Step {
        if !self.index.has_room() {
            return Err(Pause::Supply);
        }
        let extent = body.grown(red_zone.into());
        while let Some(id) = self.index.first_in(self.blocks, extent) {
            self.index.delete(&mut self.blocks, id);
        }
        let kind = match event {
            BlockEvent::Allocated => Kind::Live,
            BlockEvent::Freed => Kind::Dead,
            BlockEvent::Released => return Ok(()),
        };
        self.index.add(&mut self.blocks, Entry { red_zone, ..Entry::new(kind, extent) });
        Ok(())
    }
}

//! Decides whether a pointer to a dead object is really meant for the live object that ends there.

use crate::names::Fate;
use crate::tracker::backend;
use crate::tracker::ledger::{DanglingPointer, Extent};

/// A holder of up to this many bytes is a record, any of whose fields may belong together. A larger
/// one is taken for an array, in which only neighbours do.
const LARGEST_RECORD: usize = 256;

/// `read` gives the address that the holder's field at an address points at. `are_allowed` says that
/// the program keeps end pointers with nothing beside them.
pub(crate) fn is_one(
    pointer: &DanglingPointer,
    width: usize,
    are_allowed: bool,
    mut read: impl FnMut(usize) -> Option<usize>,
) -> bool {
    let DanglingPointer { at, value, holder_body: holder, .. } = *pointer;
    let ending_at =
        |at| backend::query(|ledger, proof| ledger.object_ending_at(proof, at)).flatten();
    let Some(live) = ending_at(value).filter(|it| it.fate == Fate::Live) else { return false };
    if are_allowed {
        return true;
    }
    let mut points_into = |field: usize, object: Extent| {
        holder.contains(Extent::new(field, width))
            && read(field).is_some_and(|it| (object.lo..object.hi).contains(&it))
    };
    // Three fields in a row that point at three objects in a row are a list, and not a slice.
    let is_list = points_into(at - width, live.body)
        && ending_at(live.body.lo).is_some_and(|it| points_into(at - 2 * width, it.body));
    let near = match holder.len() <= LARGEST_RECORD {
        true => holder.lo.next_multiple_of(width)..holder.hi,
        false => at - 2 * width..at,
    };
    !is_list && near.step_by(width).any(|field| points_into(field, live.body))
}

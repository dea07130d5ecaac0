//! Tells a dangling pointer from a valid one-past-the-end pointer to the live object just below the dead one.

use crate::names::Fate;
use crate::tracker::ledger::{DanglingPointer, Extent};

/// A holder of up to this many bytes is treated as a struct, where any field may be the start pointer that
/// matches an end pointer. A larger holder is treated as an array, where only the two preceding fields count.
const LARGEST_RECORD: usize = 256;

/// Returns whether `pointer` is a valid end pointer. `read` decodes the pointer stored at an address in the
/// holder. `are_allowed` says that the program keeps end pointers with no matching start pointer.
pub(crate) fn is_end_pointer(
    pointer: &DanglingPointer,
    width: usize,
    are_allowed: bool,
    mut read: impl FnMut(usize) -> Option<usize>,
) -> bool {
    let DanglingPointer { at, value, holder_body: holder, .. } = *pointer;
    let ending_at = |at| query!(|ledger, proof| ledger.object_ending_at(proof, at)).flatten();
    let Some(live) = ending_at(value).filter(|it| it.fate == Fate::Live) else { return false };
    if are_allowed {
        return true;
    }
    let mut points_into = |field: usize, object: Extent| {
        holder.contains(Extent::new(field, width))
            && read(field).is_some_and(|it| (object.lo..object.hi).contains(&it))
    };
    // Three consecutive fields that point at three consecutive objects are a list, and not a slice.
    let is_list = points_into(at - width, live.body)
        && ending_at(live.body.lo).is_some_and(|it| points_into(at - 2 * width, it.body));
    let near = match holder.len() <= LARGEST_RECORD {
        true => holder.lo.next_multiple_of(width)..holder.hi,
        false => at - 2 * width..at,
    };
    !is_list && near.step_by(width).any(|field| points_into(field, live.body))
}

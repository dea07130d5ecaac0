//! What a run has shown, as plain data. Nothing here starts a process or prints.

pub mod account;
pub mod causes;
pub mod frames;
pub mod held;
pub mod placing;
pub mod stop;

use grindmark_report::{Finding, Frame, Related};

pub fn is_uninitialised(finding: &Finding) -> bool {
    finding.message.to_lowercase().contains("uninitialised")
}

pub fn lacks_origin(finding: &Finding) -> bool {
    is_uninitialised(finding)
        && !finding
            .related
            .iter()
            .any(|it| it.message.starts_with("Uninitialised value was created"))
}

/// Whether it is about an object that its tracker did not name, as `GRINDMARK_DETAIL` was `checks`.
pub fn lacks_names(finding: &Finding) -> bool {
    const MARK: &str = "grindmark_names_need_GRINDMARK_DETAIL_full";
    let is_marked =
        |stack: &[Frame]| stack.first().is_some_and(|it| it.function.as_deref() == Some(MARK));
    finding.related.iter().any(|it| is_marked(&it.stack))
}

/// Whether running its test again could say more of it.
pub fn lacks_details(finding: &Finding) -> bool {
    lacks_origin(finding) || lacks_names(finding)
}

/// A finding's `related`, and then the part of it that is about a dangling pointer's holder. That starts
/// at the second address that Memcheck describes.
pub fn split_off_holder(finding: &Finding) -> (&[Related], &[Related]) {
    let related = &finding.related;
    let mut addresses =
        (0..related.len()).filter(|&at| related[at].message.starts_with("Address 0x"));
    related.split_at(finding.holder.as_ref().and(addresses.nth(1)).unwrap_or(related.len()))
}

/// The first address of the block or the object that a finding is about.
pub fn start_of_block(finding: &Finding) -> Option<u64> {
    finding.address?.checked_add_signed(finding.block.as_ref()?.offset?.checked_neg()?)
}

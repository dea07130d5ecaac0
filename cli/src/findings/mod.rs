//! A run's results as plain data, and the decisions made from them. Nothing here starts a process or prints.

pub mod account;
pub mod baseline;
pub mod causes;
pub mod cuda_noise;
pub mod frames;
pub mod held;
pub mod placing;
pub mod stop;

mod holdings;

use grindmark_report::{Finding, Frame, Related};

pub fn is_uninitialised(finding: &Finding) -> bool {
    finding.message.to_lowercase().contains("uninitialised")
}

/// Returns the stack at which an uninitialised value was created, if the run tracked that.
pub fn origin(finding: &Finding) -> Option<&[Frame]> {
    let is_origin = |it: &&Related| it.message.starts_with("Uninitialised value was created");
    finding.related.iter().find(is_origin).map(|it| &it.stack[..])
}

pub fn lacks_origin(finding: &Finding) -> bool {
    is_uninitialised(finding) && origin(finding).is_none()
}

/// Returns whether the finding's object has no name because the run used `GRINDMARK_DETAIL=checks`.
pub fn lacks_names(finding: &Finding) -> bool {
    const MARK: &str = "grindmark_names_need_GRINDMARK_DETAIL_full";
    let is_marked =
        |stack: &[Frame]| stack.first().is_some_and(|it| it.function.as_deref() == Some(MARK));
    finding.related.iter().any(|it| is_marked(&it.stack))
}

pub fn lacks_details(finding: &Finding) -> bool {
    lacks_origin(finding) || lacks_names(finding)
}

/// Splits `finding.related` into the entries about the finding itself, and those about a dangling pointer's
/// holder. The holder's entries start at the second address that Memcheck describes.
pub fn split_off_holder(finding: &Finding) -> (&[Related], &[Related]) {
    let related = &finding.related;
    let mut addresses =
        (0..related.len()).filter(|&at| related[at].message.starts_with("Address 0x"));
    related.split_at(finding.holder.as_ref().and(addresses.nth(1)).unwrap_or(related.len()))
}

pub fn start_of_block(finding: &Finding) -> Option<u64> {
    finding.address?.checked_add_signed(finding.block.as_ref()?.offset?.checked_neg()?)
}

//! What a run has shown, as plain data. Nothing here starts a process or prints.

pub mod account;
pub mod causes;
pub mod frames;
pub mod held;
pub mod placing;
pub mod stop;

use grindmark_report::Finding;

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

/// The first address of the block or the object that a finding is about.
pub fn start_of_block(finding: &Finding) -> Option<u64> {
    finding.address?.checked_add_signed(finding.block.as_ref()?.offset?.checked_neg()?)
}

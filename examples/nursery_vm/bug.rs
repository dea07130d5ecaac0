//! The bugs that can be planted.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub enum Bug {
    MissedRoot = 1,
    MissedBarrier,
    LateRead,
    ReadAfterReset,
    Overrun,
    Underrun,
    Uninitialised,
    DoubleFree,
    Leak,
}

pub const ALL: [(&str, Bug); 9] = [
    ("missed-root", Bug::MissedRoot),
    ("missed-barrier", Bug::MissedBarrier),
    ("late-read", Bug::LateRead),
    ("read-after-reset", Bug::ReadAfterReset),
    ("overrun", Bug::Overrun),
    ("underrun", Bug::Underrun),
    ("uninitialised", Bug::Uninitialised),
    ("double-free", Bug::DoubleFree),
    ("leak", Bug::Leak),
];

static PLANTED: AtomicU8 = AtomicU8::new(0);

pub fn plant(name: &str) -> Option<()> {
    let (_, bug) = ALL.into_iter().find(|(known, _)| *known == name)?;
    PLANTED.store(bug as u8, Relaxed);
    Some(())
}

impl Bug {
    pub fn is_planted(self) -> bool {
        PLANTED.load(Relaxed) == self as u8
    }
}

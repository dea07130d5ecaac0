//! Splits a suite among machines.

use std::str::FromStr;

#[derive(Clone, Copy)]
pub struct Partition {
    by_count: bool,
    /// Which of the `shares` this machine runs, counted from 1.
    share: u64,
    shares: u64,
}

impl FromStr for Partition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (way, fraction) = text.split_once(':').unwrap_or(("hash", text));
        let numbers =
            fraction.split_once('/').and_then(|(m, n)| Some((m.parse().ok()?, n.parse().ok()?)));
        match (way, numbers) {
            ("hash" | "count", Some((share, shares))) if (1..=shares).contains(&share) => {
                Ok(Self { by_count: way == "count", share, shares })
            }
            _ => Err("expected M/N, hash:M/N or count:M/N, with M from 1 to N".into()),
        }
    }
}

impl Partition {
    /// Whether the test is in this share. `position` is the test's index among all the tests of the run.
    pub fn includes(self, name: &str, position: u64) -> bool {
        // Use FNV-1a and not std's hasher, because machines with different releases must get the same hash.
        let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        (if self.by_count { position } else { hash ^ hash >> 32 }) % self.shares + 1 == self.share
    }
}

//! Finds the errors that Valgrind merged into an earlier record, by comparing its count of errors
//! with the records, test by test.

/// The error counts for one test, from the end of the previous test to the end of this one.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    /// How many errors Valgrind counted. `None` until the test has ended.
    counted: Option<u64>,
    /// How many of the counted errors were expected by `causes_error`.
    pub expected: u64,
    /// How many of the counted errors are leak records.
    pub leaks: u64,
    /// Whether this test's record counts may be mixed up with other records' counts, and so are unreliable.
    pub is_inexact: bool,
}

#[derive(Default)]
pub struct Counts {
    ended: Vec<Errors>,
    /// The counts since the last test ended.
    pub current: Errors,
    so_far: u64,
    /// Valgrind's error count when this process was forked.
    pub inherited: u64,
    /// How many of the `inherited` errors were leaks. Valgrind's final counts leave leaks out.
    pub inherited_leaks: u64,
    /// The sum of Valgrind's final counts for records that appear only in the parent's log.
    pub unshown: u64,
    /// Valgrind's error count when the process called exec. Such a log has no final counts.
    pub at_exec: Option<u64>,
}

/// An error record that the log shows. `position` is how many tests had ended before it.
pub struct Shown {
    pub position: usize,
    pub count: u64,
    pub is_expected: bool,
}

/// Errors that Valgrind counted during one test, but that none of that test's records account for.
pub struct Hidden {
    pub position: usize,
    pub count: u64,
    /// Whether Valgrind may have merged these errors into a record from an earlier test.
    pub has_earlier_record: bool,
}

impl Counts {
    pub fn end_test(&mut self, so_far: u64) {
        let counted = Some(so_far.saturating_sub(std::mem::replace(&mut self.so_far, so_far)));
        self.ended.push(Errors { counted, ..std::mem::take(&mut self.current) });
    }

    pub fn of_test(&self, position: usize) -> Option<u64> {
        self.ended.get(position)?.counted
    }

    /// `are_final` is true if the log is complete, in which case each record's `count` is its final total.
    pub fn hidden(&self, records: &[Shown], are_final: bool) -> Vec<Hidden> {
        let absorbing =
            records.iter().filter(|it| it.count > 1 || !are_final).map(|it| it.position);
        let Some(first) = absorbing.chain((self.inherited > 0).then_some(0)).min() else {
            return Vec::new();
        };
        let tests = || self.ended.iter().chain([&self.current]);
        let mut shown = vec![0; self.ended.len() + 1];
        records.iter().filter(|it| !it.is_expected).for_each(|it| shown[it.position] += it.count);

        // No mark counts the errors after the last test's end, so they are whatever remains of this total.
        let total = match self.at_exec {
            Some(count) => count.saturating_sub(tests().map(|it| it.leaks).sum()),
            None => {
                self.inherited_leaks + self.unshown + records.iter().map(|it| it.count).sum::<u64>()
            }
        };
        let (mut left, mut hidden) = (total.saturating_sub(self.inherited), Vec::new());
        for (position, (errors, shown)) in tests().zip(shown).enumerate() {
            let counted = errors.counted.map_or(left, |it| it.saturating_sub(errors.leaks));
            left = left.saturating_sub(counted);
            let count = counted.saturating_sub(errors.expected + shown);
            // With no final counts, a record's own repeats can't be told from hidden errors.
            let is_exact = !errors.is_inexact && (are_final || shown == 0);
            if count > 0 && position >= first && is_exact {
                hidden.push(Hidden { position, count, has_earlier_record: position > first });
            }
        }
        hidden
    }
}

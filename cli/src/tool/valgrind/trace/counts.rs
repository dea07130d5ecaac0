//! Finds the errors that Valgrind merged into an earlier record, by comparing its count of errors
//! with the records, test by test.

/// The errors from one test's end to the next's.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    /// How many Valgrind counted. That is known only of a test that has ended.
    counted: Option<u64>,
    /// How many of those `causes_error` expected.
    pub expected: u64,
    /// How many are records of a leak search.
    pub leaks: u64,
    /// Whether Valgrind's counts for its records can't be told from those of other records.
    pub is_inexact: bool,
}

#[derive(Default)]
pub struct Counts {
    ended: Vec<Errors>,
    /// Since the last test's end.
    pub current: Errors,
    so_far: u64,
    /// Valgrind's count when this process was forked.
    pub inherited: u64,
    /// How many of those were leaks, which the final counts leave out.
    pub inherited_leaks: u64,
    /// Its final count for the records that this process inherited.
    pub unshown: u64,
    /// Its count when the process became another program, and so left no final counts.
    pub at_exec: Option<u64>,
}

/// An error's record. `position` is how many tests had ended before it.
pub struct Shown {
    pub position: usize,
    pub count: u64,
    pub is_expected: bool,
}

/// Errors of one test that no record of its own has.
pub struct Hidden {
    pub position: usize,
    pub count: u64,
    /// Whether the record that absorbed them may be an earlier test's.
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

    /// `are_final` says that the log has its end, and so that the records' counts are whole.
    pub fn hidden(&self, records: &[Shown], are_final: bool) -> Vec<Hidden> {
        let absorbing =
            records.iter().filter(|it| it.count > 1 || !are_final).map(|it| it.position);
        let Some(first) = absorbing.chain((self.inherited > 0).then_some(0)).min() else {
            return Vec::new();
        };
        let tests = || self.ended.iter().chain([&self.current]);
        let mut shown = vec![0; self.ended.len() + 1];
        records.iter().filter(|it| !it.is_expected).for_each(|it| shown[it.position] += it.count);

        // The errors after the last test's end are what is left of the last count.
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

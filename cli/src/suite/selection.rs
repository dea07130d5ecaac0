//! Picks the filters that make libtest run some of a binary's tests.
//!
//! libtest compares each filter with each test's name. Under Valgrind, selecting 1,000 of 20,000 tests by name
//! takes as long as running them. So a long suite that needs many processes is cut into batches of
//! alphabetically adjacent tests, which a few shared prefixes can select.

use std::collections::HashSet;

/// How many tests the hook lets one process run, if it must unmerge errors or search for leaks after each test.
/// Keep this equal to `MOST_SLOW_STEPS` in `cli/hook/harness/harness.c`.
pub const BATCH: usize = 1000;
/// The most bytes of test names to put on one command line.
const MOST_NAME_BYTES: usize = 200_000;
const MOST_PREFIXES: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum Selection<'a> {
    /// The tests that the user's own arguments select.
    AsGiven,
    Names(Vec<&'a str>),
    /// The tests whose names contain one of these strings.
    Containing(Vec<&'a str>),
}

impl<'a> Selection<'a> {
    /// Selects as many of `names` as fit on a command line, and always at least one.
    pub fn by_name(names: &[&'a str]) -> Self {
        let mut bytes = 0;
        let fits = |name: &&str| {
            bytes += name.len() + 9;
            bytes < MOST_NAME_BYTES || bytes == name.len() + 9
        };
        Self::Names(names.iter().copied().take_while(fits).collect())
    }

    /// Selects about `BATCH` tests from the start of `waiting`, which is sorted. `all` lists every test.
    pub fn next_batch(waiting: &[&'a str], all: &[String]) -> Self {
        let wanted: HashSet<&str> = waiting.iter().copied().collect();
        let others = Vec::from_iter(all.iter().filter(|it| !wanted.contains(it.as_str())));
        let (mut prefixes, mut rest) = (Vec::new(), waiting);
        while let [first, ..] = rest
            && waiting.len() - rest.len() < BATCH * 3 / 4
        {
            let covered = |prefix: &str| rest.partition_point(|it| it.starts_with(prefix));
            let ends = first.char_indices().map(|(at, it)| at + it.len_utf8());
            let prefix = ends.map(|end| &first[..end]).find(|prefix| {
                covered(prefix) <= BATCH && !others.iter().any(|it| it.contains(prefix))
            });
            let Some(prefix) = prefix.filter(|_| prefixes.len() < MOST_PREFIXES) else {
                return Self::by_name(&waiting[..waiting.len().min(BATCH)]);
            };
            prefixes.push(prefix);
            rest = &rest[covered(prefix).max(1)..];
        }
        Self::Containing(prefixes)
    }

    /// Whether the test `name` is selected. `position` is its index in the list that `self` was made from.
    pub fn includes(&self, position: usize, name: &str) -> bool {
        match self {
            Self::AsGiven => true,
            Self::Names(names) => position < names.len(),
            Self::Containing(texts) => texts.iter().any(|it| name.contains(it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `all` batch by batch, and returns the most filters that any batch needed.
    fn most_filters(mut all: Vec<String>) -> usize {
        all.sort();
        let (mut waiting, mut most) = (Vec::from_iter(all[BATCH..].iter().map(String::as_str)), 0);
        while !waiting.is_empty() {
            let selection = Selection::next_batch(&waiting, &all);
            let (Selection::Names(filters) | Selection::Containing(filters)) = &selection else {
                unreachable!()
            };
            let is_exact = matches!(selection, Selection::Names(_));
            let matches = |name: &str| {
                filters.iter().any(|it| if is_exact { name == *it } else { name.contains(it) })
            };
            let run = Vec::from_iter(all.iter().map(String::as_str).filter(|it| matches(it)));
            let included = waiting.iter().enumerate().filter(|it| selection.includes(it.0, it.1));
            assert!(!run.is_empty() && included.map(|it| it.1).eq(&run));
            most = most.max(filters.len());
            waiting.retain(|it| run.binary_search(it).is_err());
        }
        most
    }

    #[test]
    fn batches_run_each_test_once_with_few_filters() {
        assert!(most_filters((0..3500).map(|it| format!("test_{it:05}")).collect()) <= 10);
        assert!(most_filters((0..3000).map(|it| format!("m{}::é{it}", it % 7)).collect()) <= 32);
    }

    #[test]
    fn a_name_that_is_part_of_a_finished_tests_name_is_given_exactly() {
        let all = ["a::parse".into(), "parse".into()];
        assert_eq!(Selection::next_batch(&["parse"], &all), Selection::Names(vec!["parse"]));
    }
}

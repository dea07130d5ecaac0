use grindmark_report::Frame;

use super::Source::*;
use super::*;

type Pass = (Reason, Vec<TestId>);

const ALL: [TestId; 3] = [0, 1, 2];

fn error(place: u64, source: Source, during: TestId) -> Sighting {
    let (mut finding, mut frame) = (Finding::new("invalid-read", "Invalid read"), Frame::default());
    frame.address = Some(place);
    finding.stack.push(frame);
    Sighting { finding, source, during: Some(during), is_doubtful: false }
}

fn leak(place: u64, source: Source, during: Option<TestId>) -> Sighting {
    let mut sighting = Sighting { during, ..error(place, source, 0) };
    sighting.finding.kind = "leak-definitely-lost".into();
    sighting.finding.leak =
        serde_json::from_str(r#"{"kind":"definite","bytes":8,"blocks":1}"#).unwrap();
    sighting
}

/// Places the sightings in `first`, and returns the reruns that were requested and each finding's test.
/// `answer` supplies each rerun's sightings, or `None` to simulate a rerun that ran out of time.
fn place(
    first: Vec<Sighting>,
    answer: impl Fn(&Rerun) -> Option<Vec<Sighting>>,
) -> (Vec<Pass>, Vec<Option<TestId>>) {
    let (mut placing, mut asked) = (Placing::default(), Vec::new());
    placing.add_pass(&ALL, &ALL, first);
    while let reruns @ [_, ..] = &placing.next_reruns(false)[..] {
        for rerun in reruns {
            asked.push((rerun.reason, rerun.tests.clone()));
            answer(rerun).into_iter().for_each(|it| placing.learn(rerun, it));
        }
    }
    (asked, placing.finish().into_iter().map(|(test, _)| test).collect())
}

#[test]
fn most_findings_need_no_second_run() {
    let first = vec![
        error(1, OwnThread(0), 0),
        error(1, Helper { starter: 1, outlives: true }, 1),
        leak(2, Helper { starter: 1, outlives: false }, None),
        leak(2, Child { during: 2, is_own: true }, None),
        leak(3, NoTest, None),
    ];
    assert_eq!(place(first, |_| None), (vec![], vec![Some(0), Some(1), Some(1), Some(2), None]));
}

#[test]
fn a_pools_error_goes_to_the_suspect_that_has_it_alone() {
    let first = || vec![error(1, Helper { starter: 0, outlives: true }, 2)];
    for guilty in ALL {
        let (asked, tests) = place(first(), |rerun| {
            let own = error(1, Helper { starter: guilty, outlives: true }, guilty);
            Some(Vec::from_iter((rerun.tests == [guilty]).then_some(own)))
        });
        assert_eq!(asked, [(Reason::Alone, vec![0]), (Reason::Alone, vec![2])]);
        assert_eq!(tests, [Some(guilty).filter(|&it| it != 1)]);
    }
}

#[test]
fn a_late_threads_leak_is_not_put_on_the_test_that_was_running() {
    let late = Helper { starter: 0, outlives: true };
    let (asked, tests) = place(vec![leak(1, late, None)], |rerun| {
        Some(Vec::from_iter((rerun.reason == Reason::Searches).then(|| leak(1, late, Some(1)))))
    });
    assert_eq!((asked.len(), tests), (3, vec![None]));
}

#[test]
fn one_cut_stack_may_be_several_tests_leaks() {
    let (asked, tests) = place(vec![leak(1, CutStack, None)], |_| {
        Some(vec![
            leak(1, OwnThread(0), None),
            leak(1, OwnThread(2), None),
            leak(9, OwnThread(1), None),
        ])
    });
    assert_eq!((asked, tests), (vec![(Reason::DeepStacks, ALL.into())], vec![Some(0), Some(2)]));
}

#[test]
fn a_stack_that_is_cut_again_is_placed_by_searches() {
    let (asked, tests) = place(vec![leak(1, CutStack, None)], |rerun| {
        Some(vec![leak(1, CutStack, Some(1).filter(|_| rerun.reason == Reason::Searches))])
    });
    let purposes: Vec<_> = asked.into_iter().map(|it| it.0).collect();
    assert_eq!(purposes, [Reason::DeepStacks, Reason::Searches, Reason::Alone]);
    assert_eq!(tests, [Some(1)]);
}

#[test]
fn a_leak_stays_on_the_test_that_allocated_it_only_if_that_test_lost_it() {
    let first = ALL.map(|test| leak(test as u64, AllocatedBy(test), None)).into();
    let (asked, tests) = place(first, |rerun| {
        let again = vec![leak(0, AllocatedBy(0), None), leak(1, OwnThread(1), None)];
        Some(if rerun.reason == Reason::ConfirmLeaks { again } else { Vec::new() })
    });
    assert_eq!(asked, [(Reason::ConfirmLeaks, ALL.into()), (Reason::Alone, vec![0])]);
    assert_eq!(tests, [Some(1), None, None]);
}

#[test]
fn past_the_budget_a_finding_is_kept_with_no_test() {
    let mut hidden = error(0, Count { during: 1, is_own: false }, 1);
    hidden.finding = repeated_error(1);
    let doubtful = Sighting { is_doubtful: true, ..leak(3, Unknown, None) };
    let first = vec![error(1, Unknown, 1), leak(2, CutStack, None), hidden, doubtful];
    assert_eq!(place(first, |_| None).1, [None; 3]);
}

#[test]
fn origins_are_found_in_one_pass_for_all_tests() {
    let unset = |test: TestId| {
        let mut sighting = error(1, OwnThread(test), test);
        sighting.finding.message = "Use of uninitialised value".into();
        sighting
    };
    let (asked, tests) = place(vec![unset(0), unset(2)], |_| Some(vec![unset(0), unset(2)]));
    assert_eq!((asked, tests), (vec![(Reason::Details, vec![0, 2])], vec![Some(0), Some(2)]));
}

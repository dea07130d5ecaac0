//! Generated suites: no bug ends in status 0, and no finding is put on the wrong test.
//!
//! `GRIND_SUITES=N` runs N of each sort in place of three.

mod common;

use common::run_script;

const TESTS: usize = 12;
const PLACES: [&str; 8] = ["own", "thread", "scoped", "deep", "pool", "late", "fork", "child"];
const OTHER_WORDS: [&str; 8] =
    ["clean", "known", "known", "noise", "fail", "crash", "abort", "exit"];

fn check_suites(seeds_from: u64, bugs_in_ten: u8) {
    let count = std::env::var("GRIND_SUITES").map_or(3, |it| it.parse().unwrap());
    for seed in seeds_from..seeds_from + count {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut word = |number: usize| {
            // No test follows the last, to set off its late thread.
            let place = random
                .choice(PLACES)
                .filter(|&it| it != "late" || number + 1 < TESTS)
                .unwrap_or("own");
            match random.u8(..10) {
                draw if draw < bugs_in_ten => {
                    format!("{place}-{}", random.choice(["read", "leak"]).unwrap())
                }
                draw if draw % 2 == 0 => format!("{place}-clean"),
                _ => random.choice(OTHER_WORDS).unwrap().into(),
            }
        };
        check(&(0..TESTS).map(&mut word).collect::<Vec<_>>());
    }
}

fn check(words: &[String]) {
    let has_known = words.iter().any(|it| it == "known");
    let ran = run_script(
        &words.join(" "),
        if has_known { "--suppressions planted/known.supp" } else { "" },
    );
    let context = format!("SCRIPT='{}'\n{}", words.join(" "), ran.stderr);
    let findings = ran.json["findings"].as_array().unwrap();
    let is_one_of = |word: &str, ends: &[&str]| ends.iter().any(|it| word.ends_with(it));

    for (number, word) in words.iter().enumerate() {
        let own: Vec<_> =
            findings.iter().filter(|it| it["test"] == format!("t{number:02}")).collect();
        let has_bug = is_one_of(word, &["read", "leak", "crash"]);
        // Only a thread that outlives its test may leave its finding with no test.
        let counts = if word.starts_with("late") {
            0..=usize::from(has_bug)
        } else {
            has_bug.into()..=has_bug.into()
        };
        assert!(counts.contains(&own.len()), "t{number:02} has {}: {context}", own.len());
        for finding in own.iter().filter(|_| word != "crash") {
            let size = finding["leak"]["bytes"].as_u64().or(finding["block"]["size"].as_u64());
            assert_eq!(size, Some(100 + number as u64), "{context}");
        }
        if word.starts_with("late") && has_bug {
            let is_it = |it: &serde_json::Value| {
                it["test"].is_null() && it["leak"].is_null() == word.ends_with("read")
            };
            assert!(
                own.len() == 1 || findings.iter().any(is_it),
                "t{number:02} is missed: {context}"
            );
        }
        let outcome =
            if is_one_of(word, &["fail", "crash", "abort"]) { "failed" } else { "passed" };
        assert_eq!(ran.each("tests", "outcome")[number], outcome, "t{number:02}: {context}");
    }
    let late = words.iter().filter(|it| it.starts_with("late") && !it.ends_with("clean"));
    assert!(findings.iter().filter(|it| it["test"].is_null()).count() <= late.count(), "{context}");
    let any = |ends: &[&str]| words.iter().any(|it| is_one_of(it, ends));
    let status = if any(&["read", "leak", "crash"]) {
        99
    } else if any(&["fail", "abort"]) {
        101
    } else {
        0
    };
    assert_eq!((ran.status, &ran.json["complete"]), (status, &true.into()), "{context}");
}

#[test]
fn suites_with_few_bugs() {
    check_suites(0, 1);
}

#[test]
fn suites_with_many_bugs() {
    check_suites(1000, 6);
}

//! Generated suites: no bug ends in status 0, and no correct suite fails, and no finding is put on
//! the wrong test.
//!
//! `GRIND_SUITES=N` runs N of each sort in place of three.

mod common;

use std::process::Command;

use common::{Ran, grind_with};

const TESTS: usize = 12;
/// On which thread a test does its deed, or how it starts the child that does.
const PLACES: [&str; 12] = [
    "own", "thread", "scoped", "deep", "pool", "late", "fork", "beside", "child", "shell", "path",
    "cleared",
];
/// Where a copy of the child program is, outside the project and on `PATH`.
const COPIES: [&str; 3] = ["bin", ".libs", "tests/trybuild"];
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
        let words: Vec<_> = (0..TESTS).map(&mut word).collect();
        let copy = random.choice(COPIES).filter(|_| random.bool());
        // Three seeds in a row build in each of the three places.
        let elsewhere = common::target().with_file_name("fixtures-elsewhere");
        let builds = [
            String::new(),
            format!(" --target-dir {}", elsewhere.display()),
            format!(" --config build.build-dir='{}'", elsewhere.join("build").display()),
        ];
        check(&words, &builds[seed as usize % builds.len()], copy);
    }
}

fn run(words: &[String], build: &str, copy: Option<&str>) -> Ran {
    let has_known = words.iter().any(|it| it == "known");
    let rules = if has_known { " --suppressions planted/known.supp" } else { "" };
    let outside = tempfile::tempdir().unwrap();
    grind_with(&format!("test -p planted --test scripted{build}{rules}"), |command| {
        command.env("SCRIPT", words.join(" "));
        let Some(folder) = copy.map(|it| outside.path().join(it)) else { return };
        std::fs::create_dir_all(&folder).unwrap();
        let mut install = Command::new("cp");
        testkit::succeed(install.arg(common::planted()).arg(&folder));
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        command.env("CHILD", folder.join("planted")).env("PATH", path);
    })
}

fn check(words: &[String], build: &str, copy: Option<&str>) {
    let ran = run(words, build, copy);
    let context = format!("SCRIPT='{}'{build}, copy in {copy:?}\n{}", words.join(" "), ran.stderr);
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
fn correct_suites() {
    let words = PLACES.map(|place| format!("{}-clean", place.replace("late", "own")));
    check(&words, "", Some("bin"));
}

#[test]
fn suites_with_few_bugs() {
    check_suites(0, 1);
}

#[test]
fn suites_with_many_bugs() {
    check_suites(1000, 6);
}

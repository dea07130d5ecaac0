//! Cut, damaged and oversized input: never a panic, and never a false "clean".

mod common;

use std::io::{self, Read};

use common::{PROGRAM, SANITIZER, compile, valgrind};
use grindmark_report::{decode, read, suppress};

fn logs() -> [Vec<u8>; 3] {
    let program = compile(PROGRAM);
    [valgrind(&[], &program), valgrind(&["--xml=yes", "--xml-fd=2"], &program), SANITIZER.into()]
}

#[test]
fn a_log_in_which_a_tracker_could_not_check_is_not_clean() {
    let problems = |message: &str| {
        let log = format!(
            "==7== Memcheck, a memory error detector\n**7** grindmark: {message}\n\
             ==7== ERROR SUMMARY: 0 errors from 0 contexts (suppressed: 0 from 0)\n"
        );
        read(log.as_bytes(), &[]).problems.len()
    };
    let messages =
        ["not checked: a region was opened", "out of memory", "the cap on names is reached"];
    assert_eq!(messages.map(problems), [1, 1, 0]);
}

#[test]
fn a_cut_log_is_incomplete_and_keeps_what_was_read() {
    let mut random = fastrand::Rng::with_seed(5);
    for log in logs() {
        let end = log.trim_ascii_end().iter().rposition(|&it| it == b'\n').unwrap();
        let mut cuts: Vec<_> = (0..300).map(|_| random.usize(..end)).chain([end]).collect();
        cuts.sort_unstable();
        let mut most = 0;
        for cut in cuts {
            let report = read(&log[..cut], &[]);
            assert!(
                !report.complete && report.records_read >= Some(most),
                "cut at {cut}: {report:#?}"
            );
            most = report.records_read.unwrap();
        }
        assert_eq!(Some(most), read(&log[..], &[]).records_read);
    }
}

#[test]
fn damage_never_makes_a_log_clean() {
    let mut random = fastrand::Rng::with_seed(6);
    let rules =
        b"{\n a\n Memcheck:Leak\n match-leak-kinds: all\n fun:*x?\n ...\n src:a.c:3\n}\n".to_vec();
    for (number, log) in logs().into_iter().chain([rules]).enumerate() {
        for _ in 0..500 {
            let mut damaged = log.clone();
            let (at, from) = (random.usize(..log.len()), random.usize(..log.len()));
            match random.u8(..3) {
                0 => damaged[at] = random.u8(..),
                1 => drop(damaged.drain(at..log.len().min(at + 40))),
                _ => drop(damaged.splice(at..at, log[from..].iter().take(40).copied())),
            }
            if number < 3 {
                let report = read(&damaged[..], &[]);
                assert!(!report.complete || !report.findings.is_empty(), "{}", decode(&damaged));
            } else if let Ok(rules) = suppress::parse(&decode(&damaged)) {
                let again =
                    suppress::parse(&rules.iter().map(ToString::to_string).collect::<String>())
                        .unwrap();
                assert!(rules.iter().map(|it| &it.frames).eq(again.iter().map(|it| &it.frames)));
            }
        }
    }
}

#[test]
fn a_log_that_comes_in_small_pieces_reads_the_same() {
    struct Pieces<'a>(&'a [u8], fastrand::Rng);
    impl Read for Pieces<'_> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            let len = self.1.usize(1..40).min(out.len());
            self.0.read(&mut out[..len])
        }
    }
    for log in logs().map(|log| String::from_utf8(log).unwrap().replace("bug_", "bög_")) {
        let whole = read(log.as_bytes(), &[]);
        assert!(whole.complete && !whole.findings.is_empty());
        for (seed, end) in (0..20).zip(["\n", "\r\n", "\r", "\x1b[0m\r\r\n"].into_iter().cycle()) {
            let saved = log.replace('\n', end);
            let pieces = Pieces(saved.as_bytes(), fastrand::Rng::with_seed(seed));
            assert_eq!(read(pieces, &[]), whole, "seed {seed}");
        }
    }
}

/// `start`, and then `each(0)`, `each(1)` and so on without end.
fn endless(start: &'static str, each: impl Fn(u64) -> String) -> impl Read {
    struct Endless<F>(io::Cursor<Vec<u8>>, u64, F);
    impl<F: Fn(u64) -> String> Read for Endless<F> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            if self.0.position() == self.0.get_ref().len() as u64 {
                (self.0, self.1) = (io::Cursor::new(self.2(self.1).into()), self.1 + 1);
            }
            self.0.read(out)
        }
    }
    Endless(io::Cursor::new(start.into()), 0, each)
}

#[test]
fn endless_input_is_refused_at_a_limit() {
    let refuses = |start, each: fn(u64) -> String, limit: &str| {
        let report = read(endless(start, each), &[]);
        assert!(
            report.problems.iter().any(|it| it.contains(limit)),
            "{limit}: {:?}",
            report.problems
        );
    };
    refuses("", |_| "x".repeat(999), "longer than 1 MiB");
    refuses("<valgrindoutput>\n", |_| "<a>\n".into(), "nested more than 32 deep");
    refuses("<valgrindoutput><text>", |_| "x".repeat(999) + "\n", "more than 1 MiB of text");
    refuses("==1== Invalid free()\n", |_| "==1==  by 0x1: f\n".into(), "more than 10000 frames");
    refuses(
        "========= Leaked 1 bytes\n",
        |_| "=========     Host Frame:f\n".into(),
        "more than 10000 frames",
    );
    refuses(
        "",
        |it| format!("==1== Invalid free()\n==1==  at {it:#x}: f\n"),
        "more than 100000 distinct",
    );
    refuses("", |it| format!("=={it}== \n"), "more than 100000 processes");
}

#[test]
fn summaries_are_checked() {
    let problems = |log: &str| read(log.as_bytes(), &[]).problems.join("|");
    assert!(
        problems("==1== Copyright (C)\n==1== ERROR SUMMARY: 5 errors from 2 contexts")
            .contains("counts 2 distinct errors, but the log shows 0")
    );
    assert!(
        problems("hello").contains("nothing was checked")
            && problems("").contains("nothing was checked")
    );

    let records =
        "========= Invalid __global__ read of size 4\n=========     at 0x20 in f()\n=========\n"
            .repeat(10_000);
    let log = format!("========= CUDA-MEMCHECK\n{records}========= ERROR SUMMARY: 12345 errors\n");
    assert!(
        problems(&log).contains("stopped printing at its limit, and left out 2345")
            && !problems(&log).contains('|')
    );
    assert_eq!(
        read(log.as_bytes(), &[]).findings.iter().map(|it| it.count).collect::<Vec<_>>(),
        [10_000]
    );
}

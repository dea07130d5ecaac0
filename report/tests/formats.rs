//! Real Valgrind's logs, in text and in XML, and as people save them.

mod common;

use common::{PROGRAM, compile, valgrind};
use grindmark_report::{Report, read};

fn summary(report: &Report) -> Vec<(String, Option<String>, u64)> {
    let top = |it: &grindmark_report::Finding| {
        it.stack.iter().filter_map(|it| it.function.clone()).find(|it| it.starts_with("bug_"))
    };
    let mut all: Vec<_> =
        report.findings.iter().map(|it| (it.kind.clone(), top(it), it.count)).collect();
    all.sort();
    all
}

#[test]
fn text_verbose_text_and_xml_agree() {
    let program = compile(PROGRAM);
    let [verbose, xml, text] = [
        &["-v", "--time-stamp=yes"][..],
        &["--xml=yes", "--xml-fd=2", "--gen-suppressions=all"],
        &[],
    ]
    .map(|options| read(&valgrind(options, &program)[..], &[]));
    assert!(verbose.complete && xml.complete && text.complete, "{verbose:#?}");
    assert_eq!(summary(&verbose), summary(&xml));

    let found = summary(&xml);
    let kinds: Vec<_> = found.iter().map(|it| it.0.as_str()).collect();
    let expected = "fishy-value invalid-free invalid-read invalid-write leak-definitely-lost leak-possibly-lost syscall-param uninit-condition";
    assert_eq!(kinds.join(" "), expected);
    assert_eq!(found[2], ("invalid-read".into(), Some("bug_read".into()), 3));
    assert_eq!(
        (text.findings.len(), text.summary_count, text.records_read),
        (8, Some(10), Some(8))
    );
}

#[test]
fn helgrind_and_drd() {
    let program = compile(
        "#include <pthread.h>\nint shared; pthread_mutex_t lock;\nvoid *bug_race(void *it) { shared++; return it; }\n\
         int main(void) { pthread_t a; pthread_create(&a, 0, bug_race, 0); bug_race(0); pthread_join(a, 0); \
         pthread_mutex_init(&lock, 0); pthread_mutex_unlock(&lock); \
         static pthread_cond_t never_made; pthread_cond_destroy(&never_made); \
         pthread_rwlock_t held; pthread_rwlock_init(&held, 0); pthread_rwlock_rdlock(&held); pthread_rwlock_destroy(&held); }",
    );
    for (tool, race) in [("--tool=helgrind", "race"), ("--tool=drd", "conflicting-access")] {
        let [text, xml] = [&[tool][..], &[tool, "--xml=yes", "--xml-fd=2"]]
            .map(|it| read(&valgrind(it, &program)[..], &[]));
        assert!(text.complete && xml.complete, "{text:#?}");
        assert_eq!(summary(&text), summary(&xml));
        let headings =
            text.findings.iter().flat_map(|it| &it.related).filter(|it| !it.stack.is_empty());
        assert!(headings.into_iter().all(|it| !it.message.starts_with("Locks held")));
        assert!(
            summary(&text).contains(&(race.into(), Some("bug_race".into()), 1))
                && text.findings.len() > 1
        );
    }
}

#[test]
fn several_processes_in_one_log() {
    let program = compile(
        "#include <stdlib.h>\n#include <unistd.h>\n#include <sys/wait.h>\n\
         void bug_before(char *it) { it[1] = 0; } void bug_child(char *it) { it[2] = 0; }\n\
         int main(void) { char *it = malloc(1); bug_before(it); if (!fork()) bug_child(it); wait(0); free(it); }",
    );
    for options in [&[][..], &["--xml=yes", "--xml-fd=2"]] {
        let report = read(&valgrind(options, &program)[..], &[]);
        let places: Vec<_> = summary(&report).into_iter().filter_map(|it| it.1).collect();
        assert_eq!(
            (places.join(" ").as_str(), &report.problems),
            ("bug_before bug_child", &vec![])
        );
    }
}

#[test]
fn as_people_save_them() {
    let program = compile(PROGRAM);
    let logs = [
        valgrind(&[], &program),
        valgrind(&["--xml=yes", "--xml-fd=2"], &program),
        common::SANITIZER.into(),
    ];
    for log in logs.map(|log| String::from_utf8(log).unwrap()) {
        let prefixed = |prefix: &str| {
            log.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>().into_bytes()
        };
        let utf16 =
            |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        let variants: [Vec<u8>; 12] = [
            log.replace('\n', "\r\n").into(),
            log.replace('\n', "\r").into(),
            format!("\u{feff}{log}").into(),
            utf16(&format!("\u{feff}{}", log.replace('\n', "\r\n")), u16::to_le_bytes),
            utf16(&log, u16::to_be_bytes),
            [b"\xff\xc0 bad bytes\n", log.as_bytes(), b"\x80"].concat(),
            log.replace('\n', "\x1b[0m\n\x1b[1;31m").into(),
            prefixed("2026-01-02T03:04:05.6789012Z "),
            prefixed("> "),
            prefixed("[job 12] 3: "),
            prefixed("program output with no line end"),
            format!("It fails like this:\n```text\n{}\n```\n", log.trim_end()).into(),
        ];
        let plain = read(log.as_bytes(), &[]);
        assert!(plain.complete && !plain.findings.is_empty());
        for (number, variant) in variants.iter().enumerate() {
            assert_eq!(read(&variant[..], &[]), plain, "variant {number}");
        }
    }
}

#[test]
fn a_kind_not_yet_invented_is_kept_with_its_stack() {
    let xml = "<valgrindoutput><error><kind>QuantumLeak</kind><what>Spooky</what><novel>1</novel><stack><frame><ip>0x1</ip>\
               <fn>f</fn></frame></stack></error><status><state>FINISHED</state></status></valgrindoutput>";
    let text =
        "==1== Spooky\n==1==    at 0x1: f (a.c:1)\n==1== ERROR SUMMARY: 1 errors from 1 contexts";
    for (log, kind) in [(xml, "quantum-leak"), (text, "unknown")] {
        let report = read(log.as_bytes(), &[]);
        let [finding] = &report.findings[..] else { panic!("{report:#?}") };
        assert_eq!(
            (&*finding.kind, &*finding.message, finding.stack[0].function.as_deref()),
            (kind, "Spooky", Some("f"))
        );
        assert!(report.complete);
    }
}

#[test]
fn sanitizer_frames_in_every_form() {
    let report = read(common::SANITIZER.as_bytes(), &[]);
    let finding = &report.findings[0];
    let frames = finding.stack.iter().chain(finding.related.iter().flat_map(|it| &it.stack));
    let show = |it: &Option<String>| it.clone().unwrap_or("-".into());
    let frames: Vec<_> = frames
        .map(|it| {
            format!(
                "{} {} {} {}",
                show(&it.function),
                show(&it.file),
                it.line.unwrap_or(0),
                show(&it.module)
            )
        })
        .collect();
    let expected = [
        "blur(float*, int) C:/My Work/blur.cu 31 -",
        "pixel(int) ./image.h 9 -",
        "step(float*) step.cu 4 -",
        "edge(int*) - 0 -",
        "cuLaunchKernel - 0 libcuda.so.1",
        "- - 0 filter",
        "launch(Image&) - 0 filter",
        "main main.cu 12 filter",
        "run - 0 libhost.so",
    ];
    assert_eq!(
        (frames, finding.address),
        (expected.map(String::from).into(), Some(0x7f00_0000_0400))
    );
}

#[test]
fn a_stored_report_of_version_1_opens_whole() {
    let stored = include_str!("version-1.json");
    let report = read(stored.as_bytes(), &[]);
    assert_eq!(
        serde_json::to_value(&report).unwrap(),
        serde_json::from_str::<serde_json::Value>(stored).unwrap()
    );
    let future = read(stored.replace("\"version\": 1", "\"version\": 2").as_bytes(), &[]);
    assert!(future.problems[0].contains("needs a newer release"));
}

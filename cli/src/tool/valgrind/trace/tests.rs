use super::*;

fn mark(text: &str, thread: u32) -> String {
    format!("<clientmsg>\n<tid>{thread}</tid>\n<text>{text}\n  </text>\n</clientmsg>\n")
}

/// Wraps `body` in the marks of a passing test on thread 2. `errors` is Valgrind's total when the test ends.
fn test(body: &str, errors: u64, helpers: u64) -> String {
    let end = format!("T end 9 {errors} {helpers} {helpers} 6f6b2074");
    [&mark("T begin 1 0 0", 2), body, &mark(&end, 1)].concat()
}

/// An error record whose stack trace has one program frame, followed by the hook frames named in `hooks`.
fn record(unique: u32, what: &str, thread: u32, hooks: &[&str]) -> String {
    let frame = |name: &&str| {
        format!("<frame><obj>/t/cargo-grind-hook-frames0</obj><fn>{name}</fn></frame>")
    };
    let frames: String = hooks.iter().map(frame).collect();
    format!(
        "<error>\n<unique>{unique:#x}</unique><tid>{thread}</tid><kind>K</kind>\n<what>{what}</what>\n\
         <stack><frame><ip>0x1</ip><fn>f</fn></frame>{frames}</stack>\n</error>\n"
    )
}

const LEAK: &str = "8 bytes in 1 blocks are definitely lost in loss record 1 of 1";

fn read(parts: &[String], counts: &[(u32, u64)]) -> Vec<(Source, u64)> {
    let pair = |(unique, count): &(u32, u64)| {
        format!("<pair><count>{count}</count><unique>{unique:#x}</unique></pair>\n")
    };
    let log = format!(
        "<valgrindoutput>\n{}<status><state>FINISHED</state></status>\n<errorcounts>\n{}</errorcounts>\n</valgrindoutput>\n",
        parts.concat(),
        counts.iter().map(pair).collect::<String>()
    );
    let mut messages = Messages { written: 0, file: Vec::new() };
    let mut reader = Reader::new("T", &mut messages, None);
    grindmark_report::read_events(log.as_bytes(), |event| reader.take(event));
    let trace = reader.finish();
    // A forked child's log may have a defect: it counts records that appear only in its parent's log.
    assert!(
        trace.is_complete && (trace.defects.is_empty() || trace.is_forked),
        "{:?}",
        trace.defects
    );
    assert!(trace.sightings.iter().all(|it| it.finding.stack.len() <= 1));
    trace.sightings.iter().map(|it| (it.source, it.finding.count)).collect()
}

#[test]
fn frames_spell_the_test() {
    let leaks = [
        record(0, LEAK, 1, &["grind_digit_2", "grind_digit_a", "grind_own_thread"]),
        record(1, LEAK, 1, &["grind_digit_1", "grind_helper_thread"]),
        record(2, LEAK, 1, &["grind_digit_2"]),
        record(3, LEAK, 1, &["grind_helper_thread"]),
    ];
    let sources = read(&[test("", 0, 1), test("", 0, 0), leaks.concat()], &[]);
    let helper = Source::Helper { starter: 0, outlives: true };
    let expected = [Source::OwnThread(0x29), helper, Source::Unknown, Source::NoTest];
    assert_eq!(sources, expected.map(|it| (it, 1)));
}

#[test]
fn an_error_that_merged_into_an_earlier_tests_is_noticed() {
    let log = [test(&record(0, "Invalid read", 2, &[]), 3, 0), test("", 3, 0), test("", 5, 0)];
    let hidden = Source::Count { during: 2, is_own: false };
    assert_eq!(read(&log, &[(0, 5)]), [(Source::OwnThread(0), 3), (hidden, 2)]);
}

#[test]
fn a_forked_childs_merged_error_is_noticed_after_its_parent_has_searched_for_leaks() {
    // The parent had counted four errors and two leaks.
    let log = [mark("T forked 77 6 2 1", 1)];
    assert_eq!(read(&log, &[(0, 4)]), []);
    assert_eq!(read(&log, &[(0, 6)]), [(Source::NoTest, 2)]);
}

#[test]
fn an_expected_error_is_no_finding_but_its_repeat_is() {
    let expected = [
        mark("grindmark:expecting", 2),
        record(0, "Invalid read", 2, &[]),
        mark("grindmark:expected 1", 2),
    ];
    assert_eq!(read(&[test(&expected.concat(), 1, 0)], &[(0, 1)]), []);
    let hidden = Source::Count { during: 0, is_own: true };
    assert_eq!(read(&[test(&expected.concat(), 2, 0)], &[(0, 2)]), [(hidden, 1)]);
}

#[test]
fn a_message_that_lacks_the_token_is_no_mark() {
    let body = mark("end 9 0 0 0 6f6b2074", 2) + &record(0, "Invalid read", 2, &[]);
    assert_eq!(read(&[test(&body, 1, 0)], &[(0, 1)]), [(Source::OwnThread(0), 1)]);
}

#[test]
fn after_a_crash_only_the_leaks_of_tests_that_ended_count() {
    let crash = "<fatal_signal>\n<tid>2</tid><signame>SIGABRT</signame>\n</fatal_signal>\n".into();
    let leak = |test: &str| record(0, LEAK, 1, &[test, "grind_own_thread"]);
    let log = [
        test("", 0, 0),
        mark("T begin 1 0 0", 2),
        crash,
        leak("grind_digit_1"),
        leak("grind_digit_2"),
    ];
    assert_eq!(read(&log, &[]), [(Source::AllocatedBy(0), 1)]);
}

#[test]
fn a_leak_is_a_tests_own_only_if_it_was_lost_before_the_next_test() {
    let leak = record(0, LEAK, 1, &["grind_digit_1", "grind_own_thread"]);
    let (clean, sample) =
        (test("", 0, 0), [&mark("T sample", 1)[..], &leak, &mark("T searched", 1)].concat());
    let source = |log: &[&String]| read(&Vec::from_iter(log.iter().copied().cloned()), &[])[0].0;
    assert_eq!(source(&[&clean, &leak]), Source::OwnThread(0));
    assert_eq!(source(&[&clean, &sample, &test("", 1, 0), &leak]), Source::OwnThread(0));
    assert_eq!(source(&[&clean, &clean, &sample, &leak]), Source::AllocatedBy(0));
    assert_eq!(source(&[&clean, &clean, &leak]), Source::AllocatedBy(0));
}

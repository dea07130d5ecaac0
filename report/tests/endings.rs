//! Logs that look clean and are not, or the reverse, and Valgrind's own trouble.

mod common;

use common::{compile, valgrind};
use grindmark_report::{Report, read};

const XML: [&str; 2] = ["--xml=yes", "--xml-fd=2"];

fn kinds(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|it| it.kind.as_str()).collect()
}

fn of_text(lines: &str) -> Report {
    let summary = "==7== ERROR SUMMARY: 0 errors from 0 contexts (suppressed: 0 from 0)\n";
    read([lines, summary].concat().as_bytes(), &[])
}

#[test]
fn a_parent_goes_on_after_its_childs_end_tag() {
    let program = compile(
        "#include <stdlib.h>\n#include <unistd.h>\n#include <sys/wait.h>\n\
         int main(void) { for (int i = 0; i < 2; i++) { if (!fork()) _exit(0); wait(0); }\n\
         char *it = malloc(1); it[1] = 0; free(it); }",
    );
    let log = String::from_utf8(valgrind(&XML, &program)).unwrap();
    let report = read(log.as_bytes(), &[]);
    assert_eq!((kinds(&report), &report.problems), (vec!["invalid-write"], &vec![]));

    let cut = read(&log.as_bytes()[..log.find("</error>").unwrap()], &[]);
    assert_eq!((kinds(&cut), cut.complete), (vec!["invalid-write"], false));
}

#[test]
fn a_leak_that_only_the_summary_counts_is_not_clean() {
    let program = compile("#include <stdlib.h>\nint main(void) { malloc(100); malloc(0); }");
    for option in ["--leak-check=summary", "--show-leak-kinds=reachable"] {
        let report = read(&valgrind(&[option, "--errors-for-leak-kinds=none"], &program)[..], &[]);
        assert!(report.problems[0].contains("definitely lost 100 bytes"), "{report:#?}");
    }
    let mended =
        "==7==    definitely lost: 8 bytes in 1 blocks\n==7== All heap blocks were freed\n";
    assert!(of_text(mended).complete);
}

#[test]
fn open_descriptors_are_errors_only_if_the_summary_counts_them() {
    let program = compile(
        "#include <stdlib.h>\n#include <unistd.h>\nint main(void) { free(malloc(1)); dup(2); }",
    );
    let report = read(&valgrind(&["--track-fds=all"], &program)[..], &[]);
    assert!(report.complete, "{report:#?}");
    assert_eq!(Some(report.findings.iter().map(|it| it.count).sum()), report.summary_count);
    assert!(report.findings.iter().chain(&report.warnings).any(|it| !it.stack.is_empty()));
}

#[test]
fn a_tracker_that_gave_up_is_not_clean() {
    for words in ["out of memory. Tracking has stopped", "not checked: a region"] {
        assert!(of_text(&format!("**7** grindmark: {words}\n")).problems[0].contains(words));
    }
    assert!(of_text("**7** grindmark: a remark\n").complete);
}

#[test]
fn valgrinds_reason_is_given_whole_and_with_a_remedy() {
    let stopped = |lines: &str| of_text(lines).problems.concat();
    let threads =
        stopped("valgrind: the 'impossible' happened:\n   Max number of threads is too low\n");
    assert!(threads.contains("happened: Max number") && threads.contains("--max-threads"));
    let dwarf = "### unhandled dwarf2 abbrev form code 0x25\n\
                 ==7== Valgrind: debuginfo reader: Possibly corrupted debuginfo file.\n";
    assert!(stopped(dwarf).contains("DWARF 5"));

    let cut = read(&b"valgrind: the 'impossible' happened:\n"[..], &[]);
    assert!(cut.problems[0].contains("happened\"."));
    assert!(!read(&b"### unhandled dwarf2 abbrev form code 0x25\n"[..], &[]).complete);
}

#[test]
fn a_system_call_that_valgrind_lacks_is_named() {
    for (call, name) in
        [("amd64-linux syscall: 317", "seccomp"), ("arm64-linux syscall: 434", "pidfd_open")]
    {
        let note = of_text(&format!("--7-- WARNING: unhandled {call}\n")).notes.concat();
        assert!(
            note.contains(call) && note.contains(&format!("the system call {name},")),
            "{note}"
        );
    }
    assert!(
        of_text("--7-- WARNING: unhandled amd64-linux syscall: 987\n").notes[0]
            .contains("a system call")
    );
    assert!(of_text("--7--    Compression type is unsupported\n").notes[0].contains("zstd"));
}

#[test]
fn a_log_must_show_that_its_program_ran() {
    let clean = valgrind(&[], &compile("#include <stdlib.h>\nint main(void) { free(malloc(1)); }"));
    assert!(read(&clean[..], &[]).complete);
    let problems = |rest: &[u8]| read(&[&clean[..], rest].concat()[..], &[]).problems.concat();

    let program = compile("int main(void) {}");
    assert!(problems(&valgrind(&[], &program)).contains("saw no allocation"));
    assert!(problems(&valgrind(&[], &program.with_file_name("missing"))).contains("No such file"));
    assert!(problems(&valgrind(&["--no-such-option"], &program)).contains("--no-such-option"));
    for (line, words) in [
        ("./t: error while loading shared libraries: libvm.so: cannot open", "libvm.so"),
        ("==9==ASan runtime does not come first in initial library list", "before it had run"),
        ("--9:0:libcfile Valgrind: FATAL: Private file creation failed.", "ulimit -n"),
    ] {
        assert!(problems(format!("{line}\n").as_bytes()).contains(words), "{line}");
    }
}

#[test]
fn a_sanitizer_that_doubts_its_own_results_is_not_clean() {
    let is_complete = |line: &str| {
        let log = format!(
            "========= COMPUTE-SANITIZER\n========= {line}\n========= ERROR SUMMARY: 0 errors\n"
        );
        read(log.as_bytes(), &[]).complete
    };
    assert!(!is_complete("Warning: too many barriers. Results might be incorrect."));
    assert!(is_complete("Warning: this option is deprecated"));
}

#[test]
fn a_comment_in_xml_is_passed_over() {
    let program = compile(
        "#include <stdlib.h>\nint main(void) { char *it = malloc(1); it[1] = 0; free(it); }",
    );
    let log = String::from_utf8(valgrind(&XML, &program)).unwrap();
    let edited = log
        .replace("</stack>", "<!--\n<frame><fn>old</fn></frame>\n  -->\n</stack>")
        .replace("<kind>", "<!-- <what> --><kind>");
    assert_eq!(read(edited.as_bytes(), &[]), read(log.as_bytes(), &[]));
}

#[test]
fn a_size_of_zero_is_one_kind_whichever_realloc_was_called() {
    for function in ["realloc", "reallocarray"] {
        let report =
            of_text(&format!("==7== {function}() with size 0\n==7==    at 0x1: main (a.c:1)\n"));
        assert_eq!(kinds(&report), ["realloc-size-zero"]);
    }
}

#[test]
fn descriptions_have_no_mangled_names() {
    let report = of_text(
        "==7== Invalid free() / delete / delete[] / realloc()\n\
         ==7==    at 0x1: free (vg_replace_malloc.c:1)\n\
         ==7==  Address 0x9000 is 0 bytes inside data symbol \"_ZN2vm4HEAP17h0123456789abcdefE\"\n",
    );
    assert!(report.findings[0].related[0].message.ends_with("data symbol \"vm::HEAP\""));
}

#[test]
fn frames_below_a_call_that_another_thread_finished_are_dropped() {
    let report = of_text(
        "==7== Invalid read of size 8\n\
         ==7==    at 0x1: read (vm.rs:1)\n\
         ==7==  Address 0x9000 is 0 bytes inside a block of size 8 client-defined\n\
         ==7==    at 0x2: grindmark::tracker::driver::finish_interrupted_call (driver.rs:1)\n\
         ==7==    by 0x3: another_thread (vm.rs:2)\n",
    );
    assert_eq!(report.findings[0].related[0].stack.len(), 1);
}

//! Our suppression parser and matcher, against real Valgrind's.

mod common;

use std::path::Path;

use common::{PROGRAM, compile, folder, valgrind};
use grindmark_report::suppress::{self, Rule};
use grindmark_report::{Finding, decode, read};

const XML: [&str; 3] = ["--xml=yes", "--xml-fd=2", "--demangle=no"];

fn findings(program: &Path, rules: &str) -> Vec<Finding> {
    let file = folder().join("rules.supp");
    std::fs::write(&file, rules).unwrap();
    let report = read(
        &valgrind(&[&XML[..], &[&format!("--suppressions={}", file.display())]].concat(), program)
            [..],
        &[],
    );
    assert!(report.complete, "{rules}\n{report:#?}");
    report.findings
}

fn valgrind_accepts(file: &Path) -> bool {
    let log = valgrind(&[&format!("--suppressions={}", file.display())], "/bin/true".as_ref());
    !String::from_utf8_lossy(&log).contains("in suppressions file")
}

fn random_rule(random: &mut fastrand::Rng, finding: &Finding) -> Rule {
    let mut rule = suppress::generate(std::slice::from_ref(finding), |_| true).remove(0);
    rule.frames.clear();
    for frame in finding.stack.iter().take(random.usize(1..5)) {
        let (function, file) =
            (frame.function.as_deref().unwrap(), frame.file.as_deref().unwrap_or("x"));
        let file = file.rsplit('/').next().unwrap();
        rule.frames.push(match random.u8(..14) {
            0 | 1 => "...".into(),
            2 => format!("fun:{}*", &function[..3]),
            3 => format!("fun:?{}", &function[1..]),
            4 => format!("fun:{}", &function[1..]),
            5 => "obj:*/bugs".into(),
            6 => format!("src:{file}"),
            7 => format!("src:{file}:{}", frame.line.unwrap_or(1) + random.u32(..2)),
            8 => "obj:bugs".into(),
            9 => continue,
            _ => format!("fun:{function}"),
        });
    }
    if rule.frames.iter().all(|it| it == "...") {
        rule.frames.push("fun:outer".into());
    }
    match random.u8(..8) {
        0 => (rule.kind, rule.extra) = ("Addr1".into(), None),
        1 if rule.kind == "Leak" => rule.extra = Some("match-leak-kinds: possible,indirect".into()),
        _ => {}
    }
    rule
}

#[test]
fn the_matcher_agrees_with_valgrind() {
    let (program, mut random) = (compile(PROGRAM), fastrand::Rng::with_seed(3));
    let (all, mut hidden) = (findings(&program, ""), 0);
    for _ in 0..20 {
        let text: String = all.iter().map(|it| random_rule(&mut random, it).to_string()).collect();
        let rules = suppress::parse(&text).unwrap();
        let ours: Vec<_> = all
            .iter()
            .filter(|it| !rules.iter().any(|rule| rule.matches(it)))
            .map(|it| &it.kind)
            .collect();
        assert_eq!(
            ours,
            findings(&program, &text).iter().map(|it| &it.kind).collect::<Vec<_>>(),
            "{text}"
        );
        hidden += all.len() - ours.len();
    }
    assert!((40..120).contains(&hidden), "too few cases of one outcome: {hidden} of 160 hidden");
}

#[test]
fn generated_rules_hide_just_their_findings() {
    let program = compile(PROGRAM);
    let all = findings(&program, "");
    let rules = suppress::generate(&all[1..], |frame| frame.module.as_deref() == Some("bugs"));
    assert!(rules.iter().all(|rule| rule.concerns().is_empty()));
    let left = findings(&program, &rules.iter().map(Rule::to_string).collect::<String>());
    assert_eq!(left.iter().map(|it| &it.kind).collect::<Vec<_>>(), [&all[0].kind]);
}

#[test]
fn the_parser_agrees_with_valgrind() {
    const GOOD: [&str; 7] =
        ["{", "name", "Memcheck:Leak", "match-leak-kinds: all", "...", "fun:f", "}"];
    const OTHERS: [&str; 16] = [
        "{",
        "}",
        "",
        "# note",
        "...",
        "obj:*",
        "src:a.c:1",
        "fun :f",
        "Memcheck:Param",
        "Memcheck:Cond",
        "Memcheck:Addr3",
        "Helgrind:Race",
        "Memcheck",
        "write(buf)",
        "match-leak-kinds: some",
        "Addrcheck,Memcheck:FishyValue",
    ];
    let (mut random, file, mut accepted) =
        (fastrand::Rng::with_seed(4), folder().join("rules.supp"), 0);
    for _ in 0..80 {
        let mut lines = GOOD.to_vec();
        for _ in 0..random.usize(1..3) {
            let (at, other) = (random.usize(..lines.len()), OTHERS[random.usize(..OTHERS.len())]);
            match random.u8(..3) {
                0 => drop(lines.remove(at)),
                1 => lines.insert(at, other),
                _ => lines[at] = other,
            }
        }
        let text = lines.join(if random.bool() { "\n  " } else { " \r\n" }) + "\n";
        std::fs::write(&file, &text).unwrap();
        let ours = suppress::parse(&decode(text.as_bytes()));
        assert_eq!(ours.is_ok(), valgrind_accepts(&file), "{ours:?}\n{text}");
        accepted += usize::from(ours.is_ok());
    }
    assert!((10..70).contains(&accepted), "too few cases of one outcome: {accepted}");
}

#[test]
fn errors_and_concerns_name_their_lines() {
    assert_eq!(
        suppress::parse("# a\n{\n n\n Memcheck:Cond\n fun:f\n func:g\n}").unwrap_err().line,
        6
    );
    let concerns = |body: &str| {
        suppress::parse(&format!("{{\nn\nMemcheck:{body}\n}}")).unwrap()[0].concerns().join("|")
    };
    assert!(concerns("Leak\nfun:malloc\n...").contains("every error of its kind"));
    assert!(concerns("Leak\n...\nobj:*libcuda*").contains("callbacks"));
    assert!(
        concerns("Cond\nobj:*/libcuda.so.570.1")
            .contains("uninitialised argument that the library was given|it has a library's exact")
    );
    assert!(concerns("Cond\nfun:_ZN1a1b17h0123456789abcdefE").contains("hash"));
    assert_eq!(concerns("Leak\nfun:malloc\nobj:*/libcuda.so*"), "");
}

/// Each Valgrind reports those of these mistakes that it knows.
#[test]
fn a_generated_rule_hides_each_of_the_rarer_kinds() {
    let program = compile(
        "#include <stdlib.h>\n#include <unistd.h>\n#include <string.h>\n\
         int main(void) { void *it; char text[9] = \"overlaps\"; strncpy(text, text + 1, 4);\n\
         free(realloc(malloc(8), 0)); free(aligned_alloc(16, 0)); free(aligned_alloc(16, 5));\n\
         posix_memalign(&it, 3, 8); malloc(-9); int file = dup(2); close(file); close(file); dup(file); dup(2); }",
    );
    let run = |rules: &str| {
        let file = folder().join("rules.supp");
        std::fs::write(&file, rules).unwrap();
        let options = ["--track-fds=yes", &format!("--suppressions={}", file.display())];
        let report = read(&valgrind(&[&XML[..], &options].concat(), &program)[..], &[]);
        assert!(report.complete, "{rules}\n{report:#?}");
        report.findings.into_iter().filter(|it| !it.stack.is_empty()).collect::<Vec<_>>()
    };
    let all = run("");
    assert!(all.len() >= if testkit::valgrind_version() >= (3, 26) { 7 } else { 2 }, "{all:#?}");
    let rules: String = suppress::generate(&all, |_| true).iter().map(Rule::to_string).collect();
    assert_eq!(run(&rules), [], "{rules}");
}

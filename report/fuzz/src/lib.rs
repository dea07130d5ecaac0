//! What the fuzz targets check, besides that nothing panics or hangs.

use std::io::Read;

use grindmark_report::{decode, read, suppress};

/// `start` steers the input to one parser.
pub fn read_after(start: &str, bytes: &[u8]) {
    let report = read(start.as_bytes().chain(bytes), &[]);
    assert_eq!(report.complete, report.problems.is_empty());
    for rule in suppress::generate(&report.findings, |_| true) {
        assert!(report.findings.iter().any(|finding| rule.matches(finding)));
    }
}

pub fn read_rules(bytes: &[u8]) {
    let Ok(rules) = suppress::parse(&decode(bytes)) else { return };
    let text: String = rules.iter().map(ToString::to_string).collect();
    let again = suppress::parse(&text).expect("what was read can be written");
    assert!(
        rules
            .iter()
            .map(|it| (&it.frames, it.concerns()))
            .eq(again.iter().map(|it| (&it.frames, it.concerns())))
    );
    let log = "==1== Invalid read of size 8\n==1==  at 0x1: a::b(int) (a.c:1)\n==1==  by 0x2: ??? (in /b.so)\n";
    assert!(read(log.as_bytes(), &rules).findings.len() <= 1);
}

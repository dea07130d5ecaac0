//! Valgrind's text log, cut into records.

use std::process::Output;

const HEADLINES: [&str; 12] = [
    "Invalid ",
    "Illegal ",
    "Conditional jump",
    "Use of uninitialised",
    "Syscall param",
    "Unaddressable byte",
    "Uninitialised byte",
    "Mismatched ",
    "Source and destination",
    "Possible data race",
    "Conflicting ",
    "Mempool chunk",
];

pub struct Log {
    /// Standard error, without the `==123== ` before each line.
    pub text: String,
    pub stdout: String,
}

/// One error or leak.
#[derive(Clone, Debug)]
pub struct Record(pub String);

impl Log {
    pub fn new(output: &Output) -> Self {
        let strip = |line: &str| {
            let prefix = line.split(' ').next().unwrap_or("");
            let pid = prefix.trim_matches(['=', '*']);
            let is_prefix = pid.len() + 4 == prefix.len() && pid.parse::<u32>().is_ok();
            format!(
                "{}\n",
                if is_prefix { line.get(prefix.len() + 1..).unwrap_or("") } else { line }
            )
        };
        let [stdout, text] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Self { text: text.lines().map(strip).collect(), stdout: stdout.into() }
    }

    pub fn records(&self) -> Vec<Record> {
        let is_headline = |line: &&str| {
            HEADLINES.iter().any(|it| line.starts_with(it)) || line.contains(" loss record ")
        };
        let lines: Vec<_> = self.text.lines().collect();
        let record = |start: usize| {
            let body = lines[start + 1..].iter().take_while(|line| line.starts_with(' ')).count();
            Record(lines[start..=start + body].join("\n"))
        };
        (0..lines.len()).filter(|&at| is_headline(&lines[at])).map(record).collect()
    }

    /// The records, of which there must be exactly `N`.
    #[track_caller]
    pub fn expect<const N: usize>(&self) -> [Record; N] {
        assert!(self.text.contains("ERROR SUMMARY"), "the log has no end:\n{}", self.text);
        self.records().try_into().unwrap_or_else(|_| panic!("expected {N} records:\n{}", self.text))
    }

    /// What each call of the tests' `describe` wrote. There must be exactly `N`.
    #[track_caller]
    pub fn descriptions<const N: usize>(&self) -> [Record; N] {
        let record = |text: &str| {
            let lines: Vec<_> = text.lines().take_while(|line| line.starts_with(' ')).collect();
            Record(lines.join("\n"))
        };
        let found: Vec<_> = self.text.split("DESCRIBE\n").skip(1).map(record).collect();
        found.try_into().unwrap_or_else(|_| panic!("expected {N} descriptions:\n{}", self.text))
    }

    /// No error, no leak and no warning.
    #[track_caller]
    pub fn assert_clean(&self) {
        self.expect::<0>();
        // mimalloc reserves 1 GB, which Valgrind remarks on.
        let text = self.text.replace("Warning: set address range perms", "");
        let is_clean = text.contains("ERROR SUMMARY: 0 errors")
            && !["Warning", "WARNING", "grindmark: "].iter().any(|it| text.contains(it));
        assert!(is_clean, "not clean:\n{}", self.text);
    }

    #[track_caller]
    pub fn assert_has(&self, text: &str) {
        assert!(self.text.contains(text), "expected {text:?} in:\n{}", self.text);
    }
}

impl Record {
    /// Asserts that each of `parts` is there, in this order.
    #[track_caller]
    pub fn has(&self, parts: &[&str]) -> &Self {
        let mut rest = self.0.as_str();
        for part in parts {
            let at = rest.find(part).unwrap_or_else(|| panic!("expected {part:?} in:\n{}", self.0));
            rest = &rest[at + part.len()..];
        }
        self
    }

    #[track_caller]
    pub fn lacks(&self, part: &str) -> &Self {
        assert!(!self.0.contains(part), "did not expect {part:?} in:\n{}", self.0);
        self
    }
}

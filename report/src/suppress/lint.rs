//! Detects suppression rules that are valid, but hide too much or will stop matching.

use super::{Rule, parse};
use crate::LeakKind;

const ALLOCATORS: [&str; 10] = [
    "malloc",
    "calloc",
    "realloc",
    "*alloc",
    "memalign",
    "posix_memalign",
    "_Znwm",
    "_Znam",
    "_Zn*",
    "free",
];

impl Rule {
    /// Returns one sentence for each reason why this rule may hide real bugs or stop matching.
    ///
    /// ```
    /// # use grindmark_report::suppress;
    /// let rules = suppress::parse("{\n all\n Memcheck:Cond\n ...\n obj:*\n}").unwrap();
    /// assert!(!rules[0].concerns().is_empty());
    /// ```
    #[must_use]
    pub fn concerns(&self) -> Vec<&'static str> {
        let is_wild = |frame: &str| {
            frame == "..."
                || frame.get(4..).is_some_and(|it| it.trim_matches(['*', '?', '/']).is_empty())
        };
        let is_allocator =
            |frame: &str| frame.strip_prefix("fun:").is_some_and(|it| ALLOCATORS.contains(&it));
        let frames = || self.frames.iter().map(String::as_str);
        let named: Vec<_> =
            frames().filter(|it| !is_wild(it) && !is_allocator(it) && *it != "fun:main").collect();
        let only_libraries = !named.is_empty() && named.iter().all(|it| it.starts_with("obj:"));
        let skips_to_name = frames().take_while(|it| !named.contains(it)).any(|it| it == "...");
        let leak_kinds =
            self.extra.as_deref().and_then(parse::leak_kinds).unwrap_or(LeakKind::ALL.into());
        let is_harmless =
            self.kind == "Leak" && leak_kinds.iter().all(|it| *it == LeakKind::Reachable);
        let is_access = ["Addr", "Value", "Cond"].iter().any(|it| self.kind.starts_with(it));

        let has_hash = |frame: &str| {
            let legacy = frame
                .rsplit_once("17h")
                .is_some_and(|it| it.1.bytes().take_while(u8::is_ascii_hexdigit).count() >= 16);
            let v0 = frame.split("Cs").skip(1).any(|it| {
                it.find('_').is_some_and(|len| {
                    len >= 8 && it[..len].bytes().all(|it| it.is_ascii_alphanumeric())
                })
            });
            legacy || frame.starts_with("fun:_R") && v0
        };
        let has_version = |frame: &str| {
            let version = frame.strip_prefix("obj:").and_then(|it| it.split_once(".so."));
            version.is_some_and(|(_, version)| version.contains('.') && !version.contains('*'))
        };
        [
            (named.is_empty() && !is_harmless, "too broad: it names no code of anyone's, so it hides every error of its kind"),
            (only_libraries && skips_to_name && !is_harmless, "too broad: `...` above a library also hides bugs in callbacks that the library runs"),
            (only_libraries && is_access, "too broad: it also hides a bad pointer or an uninitialised argument that the library was given"),
            (frames().any(has_hash), "it has a symbol's hash, which changes with the build"),
            (frames().any(has_version), "it has a library's exact version"),
            (self.is_for("core"), "Valgrind 3.19 refuses a file with a rule for `core`"),
        ]
        .into_iter()
        .filter_map(|(applies, concern)| applies.then_some(concern))
        .collect()
    }
}

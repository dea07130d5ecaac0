//! One frame of a stack.

use serde::{Deserialize, Serialize};

/// The module name of grindmark's stub frames, whose function names are the labels of tracked objects.
pub(crate) const NAMES_MODULE: &str = "grindmark-names";

/// One frame of a stack. Each part is `None` where the log does not give it.
///
/// ```
#[doc = example_report!()]
/// # let mut finding = report.findings[0].clone();
/// let top = &finding.stack[0];
/// assert_eq!((top.file.as_deref(), top.line), (Some("main.c"), Some(5)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Frame {
    /// The function's name, demangled and without a hash.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line number in `file`, starting at 1.
    pub line: Option<u32>,
    /// The file name of the executable or library.
    pub module: Option<String>,
    /// The module's path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module_path: Option<String>,
    /// The function's mangled name, if the log has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The instruction's address or offset. Inlined frames share their caller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
}

impl Frame {
    /// Returns whether this is a synthetic frame whose function name is the label of a tracked object.
    ///
    /// ```
    #[doc = example_report!()]
    /// # let mut finding = report.findings[0].clone();
    /// let code = finding.stack.iter().filter(|frame| !frame.is_object_name());
    /// ```
    #[must_use]
    pub fn is_object_name(&self) -> bool {
        self.module.as_deref() == Some(NAMES_MODULE)
    }

    /// Sets `function` from a name that may be mangled. If it is, also sets `symbol`.
    ///
    /// ```
    /// let mut frame = grindmark_report::Frame::default();
    /// frame.set_function("_ZN3app4mainE");
    /// assert_eq!(frame.function.as_deref(), Some("app::main"));
    /// ```
    pub fn set_function(&mut self, name: &str) {
        if name.is_empty() || name == "???" {
            return;
        }
        match demangle(name) {
            Some(function) => (self.function, self.symbol) = (Some(function), Some(name.into())),
            None => self.function = Some(name.into()),
        }
    }

    pub(crate) fn set_module(&mut self, path: &str) {
        let name = &path[memchr::memrchr2(b'/', b'\\', path.as_bytes()).map_or(0, |at| at + 1)..];
        if name.starts_with(NAMES_MODULE) {
            self.module = Some(NAMES_MODULE.into());
        } else if !name.is_empty() {
            (self.module, self.module_path) = (Some(name.into()), Some(path.into()));
        }
    }

    /// Sets `file` and `line` from `FILE:LINE`. Returns whether `place` had that form.
    pub(crate) fn set_place(&mut self, place: &str) -> bool {
        let Some((file, Ok(line))) = place.rsplit_once(':').map(|(it, line)| (it, line.parse()))
        else {
            return false;
        };
        (self.file, self.line) = (Some(file.into()), Some(line).filter(|&line| line != 0));
        true
    }
}

/// Demangles a Rust or C++ symbol. Returns `None` for anything else.
pub(crate) fn demangle(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") || symbol.len() > 1 << 16 {
        return None;
    }
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return Some(format!("{name:#}"));
    }
    // Limit the output, because a short C++ symbol can demangle to gigabytes.
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() < 1 << 16 { Ok(()) } else { Err(std::fmt::Error) }
        }
    }
    let (symbol, mut name) = (cpp_demangle::Symbol::new(symbol).ok()?, Bounded(String::new()));
    symbol.structured_demangle(&mut name, &cpp_demangle::DemangleOptions::new()).ok()?;
    Some(name.0)
}

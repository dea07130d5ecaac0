//! Parses Valgrind's XML output, protocol versions 4 to 6.

use std::collections::HashMap;

use quick_xml::Reader;
use quick_xml::events::Event as Xml;

use super::crash::{self, Latest};
use super::xml_repair::Repaired;
use super::{dangling, kinds, object};
use crate::event::{MOST_DISTINCT, Sink, Stop, grow};
use crate::lines::{LONGEST_LINE, Lines};
use crate::scan::{hex, number};
use crate::{Event, Finding, Frame, LeakKind};

const DEEPEST: usize = 32;

#[derive(Default)]
pub(crate) struct Document {
    depth: usize,
    text: String,
    /// The error or signal that is being read.
    record: Option<Finding>,
    /// Whether a client's message is being read. Its stack, if it has one, is gathered in `record`.
    in_message: bool,
    record_lines: usize,
    in_own_stack: bool,
    in_suppression: bool,
    frame: Frame,
    folder: String,
    unique: Option<u64>,
    thread: Option<u32>,
    /// The `<count>` and `<name>` of a `<pair>`. `name` also holds a client message's text, or an `<exe>`.
    count: u64,
    name: String,
    /// Maps each error's `<unique>` to its `Finding::identity` and the number of occurrences seen so far.
    shown: HashMap<u64, (u64, u64)>,
    latest: Latest,
    leak_kinds: Option<Vec<LeakKind>>,
    started: u64,
    finished: u64,
    /// Whether the log said `FINISHED`. An end tag is no proof: Valgrind also writes one when it can't start.
    has_run: bool,
}

impl Document {
    /// Returns whether `line`, which follows the end tag, continues this document. That happens when a forked
    /// child shares its parent's log: the child writes an end tag, and then the parent keeps writing.
    pub(crate) fn goes_on_with(line: &str) -> bool {
        ["<error>", "<fatal_signal>", "<status>", "<clientmsg>"].iter().any(|it| line.contains(it))
    }

    /// Continues reading after one process's end tag, up to the end tag of the next process.
    pub(crate) fn resume(&mut self, lines: &mut Lines<'_>, sink: Sink<'_>) -> Result<(), Stop> {
        (self.depth, self.started, self.has_run) = (1, self.finished + 1, false);
        self.read(lines, sink)
    }

    /// Reads from a line with `<valgrindoutput>` to the end of that document.
    pub(crate) fn read(&mut self, lines: &mut Lines<'_>, sink: Sink<'_>) -> Result<(), Stop> {
        let mut reader = Reader::from_reader(Repaired::new(lines));
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) =
            (false, true, true);
        let mut buffer = Vec::new();
        let result = loop {
            buffer.clear();
            let step = match reader.read_event_into(&mut buffer) {
                Ok(Xml::Start(tag)) => self.open(tag.name().as_ref()),
                Ok(Xml::End(tag)) => self.close(tag.name().as_ref(), sink),
                Ok(Xml::Text(text)) => self.text(&text),
                Ok(Xml::GeneralRef(name)) => {
                    let entity = format!("&{};", &*name);
                    self.text(
                        &quick_xml::escape::unescape(&entity).unwrap_or(entity.as_str().into()),
                    )
                }
                Ok(Xml::Eof) => break Ok(()),
                Ok(_) => Ok(()),
                Err(error) => break sink(Event::Problem(format!("the XML is malformed: {error}"))),
            };
            if step.is_err() {
                break step;
            }
        };
        self.finish(sink)?;
        reader.into_inner().stop.map_or(result, Err)
    }

    fn open(&mut self, tag: &str) -> Result<(), Stop> {
        self.text.clear();
        self.depth += 1;
        match tag {
            "valgrindoutput" => (self.depth, self.started) = (1, self.started + 1),
            "error" | "fatal_signal" if self.record.is_some() => {
                return Err(
                    "two processes' XML is mixed inside a record: use --xml-file=NAME.%p".into()
                );
            }
            "error" | "fatal_signal" => {
                self.record = Some(Finding::new("unknown", ""));
                (self.record_lines, self.unique, self.thread) = (0, None, None);
            }
            "clientmsg" => self.in_message = self.record.is_none(),
            "stack" if self.in_message => {
                (self.record, self.record_lines) = (Some(Finding::default()), 0);
                self.in_own_stack = true;
            }
            "stack" => {
                // The first `<stack>` is the error's main stack, even if related lines came before it.
                self.in_own_stack = self.record.as_ref().is_some_and(|it| it.stack.is_empty());
                if let Some(record) = self.record.as_mut().filter(|_| !self.in_own_stack)
                    && !record.last_stack().is_empty()
                {
                    record.add_related("");
                }
            }
            "frame" => {
                self.frame = Frame::default();
                self.folder.clear();
            }
            "suppression" => self.in_suppression = true,
            _ => {}
        }
        if self.depth > DEEPEST {
            return Err(format!("the XML is nested more than {DEEPEST} deep"));
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<(), Stop> {
        self.text.push_str(text);
        match self.text.len() > LONGEST_LINE {
            true => Err("an XML element has more than 1 MiB of text".into()),
            false => Ok(()),
        }
    }

    fn close(&mut self, tag: &str, sink: Sink<'_>) -> Result<(), Stop> {
        self.depth = self.depth.saturating_sub(1);
        let mut buffer = std::mem::take(&mut self.text);
        let mut result = Ok(());
        match tag {
            "suppression" => self.in_suppression = false,
            _ if self.in_suppression => {}
            "tid" => self.thread = buffer.trim().parse().ok(),
            "unique" => self.unique = hex(buffer.trim()),
            "error" | "fatal_signal" => result = self.end_record(sink),
            "clientmsg" if self.in_message => result = self.end_message(sink),
            _ if self.record.is_some() => result = self.close_in_record(tag, &buffer),
            _ => result = self.close_outside_record(tag, &buffer, sink),
        }
        buffer.clear();
        self.text = buffer;
        result
    }

    fn close_in_record(&mut self, tag: &str, untrimmed: &str) -> Result<(), Stop> {
        let (Some(record), text) = (&mut self.record, untrimmed.trim()) else { return Ok(()) };
        match tag {
            "ip" => self.frame.address = hex(text),
            "obj" => self.frame.set_module(text),
            "fn" => self.frame.set_function(untrimmed),
            "dir" => text.clone_into(&mut self.folder),
            "file" if self.folder.is_empty() || text.starts_with('/') => {
                self.frame.file = Some(text.into())
            }
            "file" => self.frame.file = Some([&self.folder, "/", text].concat()),
            "line" => self.frame.line = text.parse().ok().filter(|&line| line != 0),
            "frame" => {
                grow(&mut self.record_lines)?;
                let stack = if self.in_own_stack { &mut record.stack } else { record.last_stack() };
                stack.push(std::mem::take(&mut self.frame));
            }
            "kind" => record.kind = kinds::of_xml(text),
            "threadname" => record.thread = Some(text.into()),
            "what" | "text" if record.message.is_empty() => record.message = text.into(),
            "what" | "text" | "auxwhat" | "event" => {
                grow(&mut self.record_lines)?;
                record.add_related(text);
            }
            "signame" => *record = Finding { thread: record.thread.take(), ..crash::new(text) },
            "siaddr" => record.address = hex(text),
            _ => {}
        }
        Ok(())
    }

    fn close_outside_record(&mut self, tag: &str, text: &str, sink: Sink<'_>) -> Result<(), Stop> {
        match tag {
            "count" => self.count = number(text).unwrap_or(0),
            "name" => self.name = text.trim().into(),
            // Remove the message's final newline, and the indent that Valgrind puts before the closing tag.
            "text" => {
                self.name = text.strip_suffix("  ").unwrap_or(text).trim_end_matches('\n').into()
            }
            "pair" => self.end_pair(sink)?,
            // The first `<exe>` is Valgrind's own. The program's `<exe>`, inside `<argv>`, overwrites it.
            "exe" => self.name = text.trim().into(),
            "argv" => sink(Event::Started { program: std::mem::take(&mut self.name) })?,
            "arg" => {
                let kinds = text.trim().strip_prefix("--errors-for-leak-kinds=");
                self.leak_kinds = kinds.and_then(LeakKind::parse_set).or(self.leak_kinds.take());
            }
            "valgrindoutput" => {
                self.finished += 1;
                self.latest.flush(sink)?;
                let default = || vec![LeakKind::Definite, LeakKind::Possible];
                sink(Event::End {
                    errors: None,
                    leak_kinds: self.leak_kinds.clone().unwrap_or_else(default),
                })?;
            }
            "state" if text.trim() == "FINISHED" => self.has_run = true,
            _ => {}
        }
        if tag != "count" && tag != "name" {
            self.unique = None;
        }
        Ok(())
    }

    fn end_message(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        let stack = self.record.take().map_or(Vec::new(), |it| it.stack);
        self.in_message = false;
        self.latest.message(self.thread, std::mem::take(&mut self.name), stack, sink)
    }

    /// Handles a `<pair>`. One with a `<unique>` is from `<errorcounts>`, and any other from `<suppcounts>`.
    fn end_pair(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        self.latest.flush(sink)?;
        let Some(unique) = self.unique else {
            return sink(Event::Suppressed {
                rule: std::mem::take(&mut self.name),
                count: self.count,
            });
        };
        let Some((identity, known)) = self.shown.get_mut(&unique) else {
            sink(Event::Unshown { count: self.count })?;
            return sink(Event::Problem(format!(
                "the log counts an error, {unique:#x}, that it does not show"
            )));
        };
        let more = self.count.saturating_sub(*known);
        *known += more;
        sink(Event::Repeats { identity: *identity, more })
    }

    fn end_record(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        let Some(mut finding) = self.record.take().filter(|_| !self.in_message) else {
            return Ok(());
        };
        if finding.signal.is_some() {
            return self.latest.signal(finding, self.thread, sink);
        }
        if finding.message.is_empty() {
            finding.message = finding.kind.replace('-', " ");
        }
        object::describe(&mut finding);
        dangling::read(&mut finding);
        if let Some(unique) = self.unique.take().filter(|_| finding.leak.is_none()) {
            if self.shown.len() > MOST_DISTINCT {
                return Err(format!("there are more than {MOST_DISTINCT} distinct findings"));
            }
            self.shown.insert(unique, (finding.identity(), 1));
        }
        self.latest.record(finding, self.thread, sink)
    }

    fn finish(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        // If the log was cut off inside a record, report the part that was read.
        self.end_record(sink)?;
        self.latest.flush(sink)?;
        if self.finished < self.started || !self.has_run {
            sink(Event::Problem(
                "the XML log has no end: it was cut, or the run was stopped".into(),
            ))?;
        }
        Ok(())
    }
}

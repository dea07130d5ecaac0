//! Combines an error record with related entries in the same process's log, so that one fault gives one
//! finding. These are the history of its address, a dangling pointer's holder, and the fatal signal it caused.

use super::dangling;
use super::history::History;
use crate::event::{Sink, Stop};
use crate::{Event, Finding, Frame};

/// The signals that only a fault in the program raises.
const FAULTS: [&str; 4] = ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"];

/// Buffers a process's latest record until we know whether a signal or a holder's description follows it.
#[derive(Default)]
pub(super) struct Latest {
    held: Option<(Finding, Option<u32>)>,
    /// Whether Valgrind or the program has said that a stack overflowed.
    pub(super) has_overflowed: bool,
    history: History,
}

impl Latest {
    pub(super) fn record(
        &mut self,
        mut finding: Finding,
        thread: Option<u32>,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        self.flush(sink)?;
        self.history.add_to(&mut finding);
        self.held = Some((finding, thread));
        Ok(())
    }

    /// Handles a client request's message. One that locates a dangling pointer completes the buffered record.
    pub(super) fn message(
        &mut self,
        thread: Option<u32>,
        text: String,
        stack: Vec<Frame>,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        if let Some((address, offset)) = dangling::read_place_of_pointer(&text) {
            if let Some(holder) = self.held.as_mut().and_then(|(it, _)| it.holder.as_mut()) {
                (holder.address, holder.offset) = (Some(address), offset);
            }
            return Ok(());
        }
        self.flush(sink)?;
        self.history.take(&text, &stack);
        crate::event::send_message(thread, text, stack, sink)
    }

    /// Handles a monitor command's description of an address. A holder's description joins the buffered record.
    pub(super) fn description(&mut self, description: Finding, sink: Sink<'_>) -> Result<(), Stop> {
        let is_its_holder = |(held, _): &(Finding, _)| {
            held.holder.as_ref().is_some_and(|it| it.address == description.address)
        };
        let Some((mut finding, thread)) = self.held.take_if(|it| is_its_holder(it)) else {
            return sink(Event::Description(Box::new(description)));
        };
        finding.related.extend(description.related);
        sink(Event::Record { finding: Box::new(finding), thread })
    }

    pub(super) fn flush(&mut self, sink: Sink<'_>) -> Result<(), Stop> {
        let Some((finding, thread)) = self.held.take() else { return Ok(()) };
        sink(Event::Record { finding: Box::new(finding), thread })
    }

    /// Handles a fatal signal. `crash` has the signal, stack and address. If the buffered record is the invalid
    /// access that raised the signal, the two become one finding.
    pub(super) fn signal(
        &mut self,
        mut crash: Finding,
        thread: Option<u32>,
        sink: Sink<'_>,
    ) -> Result<(), Stop> {
        let signal = crash.signal.clone().unwrap_or_default();
        let is_fault = FAULTS.contains(&signal.as_str());
        let handler = crash.stack.iter().position(|frame| {
            let function = frame.function.as_deref().unwrap_or("");
            function.contains("stack_overflow") && function.ends_with("signal_handler")
        });
        let is_overflow =
            handler.is_some() || self.has_overflowed && (is_fault || signal == "SIGABRT");
        // Rust's stack overflow handler aborts. Drop its frames, so the trace starts at the overflowing code.
        crash.stack.drain(..handler.map_or(0, |at| at + 1));

        let top = |finding: &Finding| {
            finding.stack.iter().take(2).map(|it| it.address).collect::<Vec<_>>()
        };
        let mut struck: Vec<_> = top(&crash);
        // A handler may raise the signal again, as Catch2's does. Valgrind shows the faulting instruction as a caller.
        if crash.stack.iter().take(3).any(|it| it.function.as_deref() == Some("raise")) {
            struck.extend(crash.stack.iter().map(|it| it.address?.checked_add(1)));
        }
        let cause = self.held.take_if(|(held, _)| {
            let is_access = held.address.is_some() && held.kind != "invalid-free";
            is_access
                && (is_fault || is_overflow)
                && top(held).first().is_some_and(|it| struck.contains(it))
        });
        self.flush(sink)?;

        let is_finding = is_fault || is_overflow;
        let stack = if is_finding { Vec::new() } else { crash.stack.clone() };
        if is_finding {
            let mut finding = cause.map_or(crash, |(cause, _)| cause);
            finding.signal = Some(signal.clone());
            if is_overflow {
                (finding.kind, finding.message) =
                    ("stack-overflow".into(), "Stack overflow".into());
                (finding.related, finding.address, finding.block) = (Vec::new(), None, None);
            } else if signal == "SIGSEGV"
                && finding.address.is_some_and(|it| (1..4096).contains(&it))
            {
                finding.kind = "null-pointer".into();
            }
            sink(Event::Record { finding: Box::new(finding), thread })?;
        }
        sink(Event::Killed { signal, is_finding, stack })
    }
}

/// Creates the finding for a fatal signal. The parser adds the stack trace afterwards.
pub(super) fn new(signal: &str) -> Finding {
    let mut crash = Finding::new("fatal-signal", format!("Process terminated by {signal}"));
    crash.signal = Some(signal.into());
    crash
}

//! Finds the call that a stale pointer may have been held across.
//!
//! We compare the stack traces of the object's death and of its use, starting from the outermost frame. If they
//! diverge inside one function, that function made the call that killed the object, and then used the object:
//!
//! ```text
//! death                      use
//! collect                    slot
//! push_all
//! call, line 81   <- this    call, line 86
//! eval, line 65              eval, line 65
//! main                       main
//! ```

use grindmark_report::{Finding, Frame};

use super::frames;

/// The functions that can be the outermost frame of a complete stack trace.
const ROOTS: [&str; 8] = [
    "asan_thread_start",
    "main",
    "(below main)",
    "_start",
    "clone",
    "clone3",
    "__clone",
    "start_thread",
];
/// Name endings of dispatch loops. Such a loop runs unrelated operations, so it is not blamed for a pointer.
const DISPATCHERS: [&str; 10] = [
    "eval",
    "interp",
    "interpret",
    "interpreter",
    "dispatch",
    "exec",
    "execute",
    "run",
    "step",
    "loop",
];

/// Returns the stack trace of the object's death, if the finding is an access inside a dead object.
pub fn death_of(finding: &Finding) -> Option<&[Frame]> {
    let block = finding.block.as_ref().filter(|it| it.fate.is_some())?;
    u64::try_from(block.offset?).ok().filter(|&offset| Some(offset) < block.size)?;
    let death = finding.related.iter().find(|it| it.message.starts_with("Address 0x"))?;
    Some(&death.stack)
}

/// Returns the call during which the finding's object died. Returns `None` for a dangling pointer (no use).
pub fn held_across(finding: &Finding) -> Option<Frame> {
    call_before_use(finding, death_of(finding)?)
}

/// Returns the frame in `died` of the innermost function that is also on the finding's stack. Returns `None` if
/// a stack is incomplete, the use does not follow that call, or the function is a dispatcher or not own.
pub fn call_before_use(finding: &Finding, died: &[Frame]) -> Option<Frame> {
    let used = finding.holder.is_none().then_some(&finding.stack[..])?;
    let is_whole = |stack: &[Frame]| {
        stack
            .last()
            .and_then(|it| it.function.as_deref())
            .is_some_and(|it| ROOTS.contains(&it.trim_end_matches("(void*)")))
    };
    if !is_whole(used) || !is_whole(died) {
        return None;
    }
    // Frames with no line numbers are the same call only if their addresses are equal too.
    let is_same_call = |a: &Frame, b: &Frame| {
        (&a.function, &a.file, a.line) == (&b.function, &b.file, b.line)
            && (a.line.is_some() || a.address == b.address)
    };
    let pairs: Vec<_> = used.iter().rev().zip(died.iter().rev()).collect();
    let shared = pairs.iter().take_while(|(usage, call)| is_same_call(usage, call)).count();
    // If the first differing frames are in different functions, use the last shared frame: both calls are on
    // one line, as in a macro. The stacks could also be from two threads or one indirect call, but then the
    // shared frame has the same address in both, and `is_in_order` rejects it.
    let parting = pairs.get(shared).filter(|(usage, call)| usage.function == call.function);
    let &(usage, call) = parting.or(pairs[..shared].last())?;
    let function = call.function.as_deref()?;
    let name = function.split('<').next().filter(|it| !it.is_empty()).unwrap_or(function);
    let name = name.rsplit("::").next().unwrap_or(name).to_lowercase();
    // Require the use to come after the call. An earlier line means a later loop iteration, which may not have
    // kept the pointer. Accept a use with no line number, as happens in optimised code.
    let line = call.line?;
    let is_in_order = usage
        .line
        .is_none_or(|it| usage.file == call.file && (line, call.address) < (it, usage.address));
    // Valgrind 3.19 shows some inlined functions as `UnknownInlinedFun`. Such a function may be a dispatcher.
    let is_dispatcher = ["main", "unknowninlinedfun"].contains(&&*name) || is_dispatcher(&name);
    (is_in_order && !is_dispatcher && frames::own_frames(finding)(call)).then(|| call.clone())
}

/// Accepts names like `eval`, `run_loop` and `MVM_interp_run`, but not `eval_call`, which does one operation.
fn is_dispatcher(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|last| DISPATCHERS.contains(&last))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `held_across`. Each stack is a list of `FUNCTION:LINE` or `FUNCTION:LINE@ADDRESS`, innermost first.
    fn held(used: &str, died: &str) -> Option<String> {
        let stack = |words: &str| -> Vec<_> {
            let frame = |(name, place): (&str, &str)| {
                let (line, address) = place.split_once('@').unwrap_or((place, "0"));
                let [line, address] = [line, address].map(|it| it.parse::<u32>().unwrap());
                serde_json::json!({"function": name, "module": "vm", "file": "src/vm.rs", "line": line, "address": address})
            };
            words.split(' ').map(|it| frame(it.rsplit_once(':').unwrap())).collect()
        };
        let finding = serde_json::json!({
            "stack": stack(used), "block": {"size": 8, "offset": 0, "fate": "moved"},
            "related": [{"message": "Address 0x1 is", "stack": stack(died)}],
        });
        let frame = held_across(&serde_json::from_value(finding).unwrap())?;
        Some(format!("{}:{}", frame.function?, frame.line?))
    }

    #[test]
    fn it_is_the_call_in_the_activation_that_both_stacks_share() {
        let died = "collect:9 call:83 eval:65 push_all:72 call:81 eval:65 main:1";
        assert_eq!(held("slot:5 call:86 eval:65 main:1", died).unwrap(), "call:81");
    }

    #[test]
    fn within_one_line_addresses_tell_the_order() {
        let died = "collect:9 substring:7@20 main:1";
        assert_eq!(held("substring:7@30 main:1", died).unwrap(), "substring:7");
        assert_eq!(held("graphs:3 substring:7@30 main:1", died).unwrap(), "substring:7");
        assert_eq!(held("graphs:3 substring:7@10 main:1", died), None);
    }

    #[test]
    fn nothing_is_said_where_the_stacks_cant_support_it() {
        for (used, died) in [
            ("f:2 eval:65", "collect:9 f:1 eval:65"),
            ("f:2 main:1", "collect:9 f:1 clone:1"),
            ("f:2 vm::main:8 main:1", "collect:9 vm::main:7 main:1"),
            ("add:2 MVM_interp_run:900 main:1", "collect:9 MVM_interp_run:400 main:1"),
            ("add:2 turn:5 main:1", "collect:9 turn:5 main:1"),
            ("add:2 turn:4 main:1", "collect:9 turn:5 main:1"),
        ] {
            assert_eq!(held(used, died), None, "{used}");
        }
    }
}

//! Code and stacks that a program makes at run time: a JIT, and coroutines.

use grindmark::valgrind;
use testkit::{Run, read};

#[cfg(target_arch = "x86_64")]
#[test]
fn generated_code_announces_its_objects_and_is_translated_again() {
    // With no check for rewritten code, only the request can make Valgrind run the second version.
    let log = Run::new(&["--smc-check=none"]).program(testkit::example("jit"), &[]);
    assert!(log.stdout.starts_with("allocated 64 bytes"));
    log.expect::<1>()[0]
        .has(&["8 bytes inside a block of size 40 ", ": Point (reset; born at examples/jit.rs:"]);
}

#[cfg(target_env = "gnu")]
#[test]
fn a_registered_stack_keeps_a_switch_from_looking_like_a_frame() {
    use std::mem::MaybeUninit;
    extern "C" fn coroutine() {}
    let run = |registers: &str| {
        Run::new(&[]).env("REGISTERS", registers).closure(|| {
            let mut memory = vec![0u8; 1 << 18];
            let (stacks, between) = (memory.as_mut_ptr(), &raw const memory[1 << 17]);
            let spans =
                [0, 3 << 16].map(|at| grindmark::Span::new(stacks.wrapping_add(at), 1 << 16));
            let mut guards = spans.map(|_| valgrind::Stack::register(&0u8));
            if std::env::var("REGISTERS").unwrap() == "yes" {
                guards.iter_mut().zip(spans).for_each(|(guard, span)| guard.change(span));
            }
            let mut contexts = [MaybeUninit::<libc::ucontext_t>::zeroed(); 3];
            let [home, low, high] = contexts.each_mut().map(MaybeUninit::as_mut_ptr);
            // SAFETY: each context gets a stack of its own, and they end back here.
            unsafe {
                for (context, at, next) in [(low, 0, high), (high, 3 << 16, home)] {
                    libc::getcontext(context);
                    (*context).uc_stack = libc::stack_t {
                        ss_sp: stacks.add(at).cast(),
                        ss_flags: 0,
                        ss_size: 1 << 16,
                    };
                    (*context).uc_link = next;
                    libc::makecontext(context, coroutine, 0);
                }
                libc::swapcontext(home, low);
            }
            read(between);
        })
    };
    run("yes").expect::<0>();
    assert!(!run("no").records().is_empty());
}

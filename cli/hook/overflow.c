/* Makes a stack overflow recognisable in Valgrind's report.
 *
 * Rust's SIGSEGV handler runs on an alternate stack, prints a message and aborts. We recognise the overflow by
 * that handler's frame in the abort's stack trace. But Valgrind unwinds an unregistered stack only if it lies
 * below the thread's own (VG_(stack_limits) in m_stacks.c), so we register it when we see the message. */
#include "hook.h"

#include <signal.h>

void notice_overflow(const char *text, size_t length) {
    stack_t stack;
    if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_ONSTACK && ends_with(text, length, " has overflowed its stack\n"))
        request(STACK_REGISTER, (uintptr_t)stack.ss_sp, (uintptr_t)stack.ss_sp + stack.ss_size - 1, 0);
}

/* Lets Valgrind say that a thread's stack overflowed.
 *
 * Rust's handler runs on an alternate stack, says so on standard error, and aborts. The abort is
 * known for an overflow by the handler's frame. But Valgrind unwinds a stack that it was not told
 * of only if that happens to lie below the thread's own (VG_(stack_limits) in m_stacks.c). */
#include "hook.h"

#include <signal.h>

void notice_overflow(const char *text, size_t length) {
    stack_t stack;
    if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_ONSTACK && ends_with(text, length, " has overflowed its stack\n"))
        request(STACK_REGISTER, (uintptr_t)stack.ss_sp, (uintptr_t)stack.ss_sp + stack.ss_size - 1, 0);
}

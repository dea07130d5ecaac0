/* The one place where a client request is made. shim.rs declares these functions. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef NVALGRIND
#if !defined(GRINDMARK_OWN_HEADER) && defined(__has_include)
#if __has_include(<valgrind.h>)
#include <valgrind.h>
#elif __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif
#endif

/* valgrind.h defines NVALGRIND by itself on an architecture that is newer than it is. */
#if defined(VALGRIND_DO_CLIENT_REQUEST_EXPR) && !defined(NVALGRIND)
#define TRAP(unanswered, w) \
    VALGRIND_DO_CLIENT_REQUEST_EXPR(unanswered, (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5])
#else
#include "grindmark_trap.h"
#define TRAP grindmark_trap
#endif

uintptr_t grindmark_request(uintptr_t unanswered, const uintptr_t words[6]) {
    return TRAP(unanswered, words);
}

/* Rust can't make the va_list that the message requests take. */
uintptr_t grindmark_print(uintptr_t code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const uintptr_t words[6] = {code, (uintptr_t)format, (uintptr_t)&arguments};
    uintptr_t answer = TRAP(0, words);
    va_end(arguments);
    return answer;
}

/* A stub makes a request from a frame of its own, so its name heads the stack in a report.
 * The bodies differ by a constant, or the linker could fold them into one name. */
#define STUB(name) \
    uintptr_t name(const uintptr_t words[6]) { return TRAP(__LINE__, words); }

STUB(grindmark_object)
STUB(grindmark_no_object)
STUB(grindmark_error_no_live_object_starts_here)
STUB(grindmark_error_object_overlaps_a_live_object)
STUB(grindmark_error_outside_every_region)
STUB(grindmark_error_range_cuts_through_an_object)
STUB(grindmark_error_region_overlaps_another)
STUB(grindmark_error_no_region_starts_here)

struct planned {
    uintptr_t (*stub)(const uintptr_t words[6]);
    uintptr_t *answer;
    uintptr_t words[6];
};

struct job {
    uintptr_t (*plan_on_real_cpu)(uintptr_t thread, struct job *job);
    struct planned *next;
    struct planned *end;
};

/* Valgrind calls this on the real CPU. On x86 it keeps its stack aligned to 4 bytes only. */
#ifdef __i386__
__attribute__((force_align_arg_pointer))
#endif
static uintptr_t call_on_real_cpu(uintptr_t thread, struct job *job) {
    return job->plan_on_real_cpu(thread, job);
}

/* Lets the job plan_on_real_cpu on the real CPU, then makes the requests that it planned. */
uintptr_t grindmark_run(uintptr_t call_code, struct job *job) {
    const uintptr_t call[6] = {call_code, (uintptr_t)call_on_real_cpu, (uintptr_t)job};
    uintptr_t verdict = TRAP(0, call);
    for (struct planned *request = job->next, *end = job->end; request != end; request++) {
        uintptr_t answer = request->stub(request->words);
        if (request->answer) *request->answer = answer;
    }
    return verdict;
}

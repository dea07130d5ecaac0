/* The one place where a client request is made. shim.rs declares these functions. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "header.h"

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

struct request {
    uintptr_t words[6];
    volatile uintptr_t is_pending;
};

/* A stub makes a request from a frame of its own, so its name heads the stack in a report.
 * The bodies differ by a constant, or the linker could fold them into one name.
 *
 * Valgrind switches threads and delivers signals only between its blocks of translated code. A stub
 * has no branch, so it is one block, and `is_pending` is cleared exactly when the request is made. */
#define STUB(name) \
    uintptr_t name(struct request *request) { \
        request->is_pending = 0; \
        return TRAP(__LINE__, request->words); \
    }

STUB(grindmark_object)
STUB(grindmark_no_object)
STUB(grindmark_error_no_live_object_starts_here)
STUB(grindmark_error_object_overlaps_a_live_object)
STUB(grindmark_error_outside_every_region)
STUB(grindmark_error_range_cuts_through_an_object)
STUB(grindmark_error_range_spans_two_regions)
STUB(grindmark_error_region_overlaps_another)
STUB(grindmark_error_no_region_starts_here)
STUB(grindmark_error_region_was_freed_before_it_was_removed)

struct planned {
    uintptr_t (*stub)(struct request *request);
    uintptr_t *answer;
    struct request request;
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

/* Has the job plan on the real CPU, then makes the requests that it planned. */
uintptr_t grindmark_run(uintptr_t call_code, struct job *job) {
    const uintptr_t call[6] = {call_code, (uintptr_t)call_on_real_cpu, (uintptr_t)job};
    uintptr_t verdict = TRAP(0, call);
    struct planned *planned = job->next, *end = job->end;
    if (!planned) return verdict;
    for (; planned != end; planned++) {
        uintptr_t answer = planned->stub(&planned->request);
        if (planned->answer) *planned->answer = answer;
    }
    verdict = end->request.is_pending;
    end->request.is_pending = 0;
    return verdict;
}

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
STUB(grindmark_names_need_GRINDMARK_DETAIL_full)
STUB(grindmark_error_bad_argument)
STUB(grindmark_error_dangling_pointer)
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

/* The start of whatever is given to the real CPU. */
struct job {
    uintptr_t (*run_on_real_cpu)(uintptr_t thread, struct job *job);
};

/* Valgrind calls this on the real CPU. On x86 it keeps its stack aligned to 4 bytes only. */
#ifdef __i386__
__attribute__((force_align_arg_pointer))
#endif
static uintptr_t call_on_real_cpu(uintptr_t thread, struct job *job) {
    return job->run_on_real_cpu(thread, job);
}

enum { CLIENT_CALL1 = 0x1102, DONE = 1 };

uintptr_t grindmark_run_job(struct job *job) {
    const uintptr_t call[6] = {CLIENT_CALL1, (uintptr_t)call_on_real_cpu, (uintptr_t)job};
    return TRAP(0, call);
}

/* These two match `Task` and `Driver` in mod.rs, which describes them. */
struct task {
    struct job job;
    struct planned *next, *end;
    const void *owner;
    uintptr_t arguments[5];
    uintptr_t needs_ending;
    _Alignas(8) uint64_t progress[6];
    _Alignas(8) uint64_t spare[20];
};

struct driver {
    uintptr_t (*plan_on_real_cpu)(uintptr_t thread, struct job *job);
    _Bool (*attend)(struct task *task, uintptr_t verdict);
    _Bool (*is_memcheck)(void);
};

static _Bool is_memcheck;

/* Has the driver plan each step on the real CPU, and makes the requests that it planned.
 *
 * The allocator calls this directly, and it is a macro, so that a stack has only this frame between
 * a stub and the allocator. Valgrind keeps 12 frames, and merges errors whose top four are equal. */
#define RUN(...) \
    if (!is_memcheck) { \
        if (!driver->is_memcheck()) return; \
        is_memcheck = 1; \
    } \
    struct task task; \
    task.job.run_on_real_cpu = driver->plan_on_real_cpu, task.owner = owner; \
    task.next = task.end = NULL, task.needs_ending = 0; \
    for (int word = 0; word < 6; word++) task.progress[word] = 0; \
    __VA_ARGS__; \
    uintptr_t verdict; \
    do { \
        const uintptr_t call[6] = {CLIENT_CALL1, (uintptr_t)call_on_real_cpu, (uintptr_t)&task}; \
        verdict = TRAP(0, call); \
        struct planned *planned = task.next, *end = task.end; \
        if (!planned) continue; \
        for (; planned != end; planned++) { \
            uintptr_t answer = planned->stub(&planned->request); \
            if (planned->answer) *planned->answer = answer; \
        } \
        verdict = end->request.is_pending; \
        end->request.is_pending = 0; \
    } while ((verdict != DONE || task.needs_ending) && driver->attend(&task, verdict))

void grindmark_run(const struct driver *driver, const void *owner, uintptr_t argument) {
    RUN(task.arguments[0] = argument);
}

/* An allocation passes registers, to add little code to an allocator's fast path. */
void grindmark_run_alloc(const struct driver *driver, const void *owner, uintptr_t at, uintptr_t size,
                         uintptr_t name, uintptr_t name_len, uintptr_t site) {
    RUN(task.arguments[0] = at, task.arguments[1] = size, task.arguments[2] = name,
        task.arguments[3] = name_len, task.arguments[4] = site);
}

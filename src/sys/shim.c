/* The C functions that make client requests for the Rust code. shim.rs declares them. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "grindmark_trap.h"
#include "header.h"
#include "task.h"

/* Makes a four-word request straight from the caller's array. Valgrind's macro would first copy six words. */
#ifdef GRINDMARK_CODE
#define TRAP_IN_PLACE grindmark_trap
#else
#define TRAP_IN_PLACE(unanswered, w) TRAP(unanswered, ((const uintptr_t[6]){(w)[0], (w)[1], (w)[2], (w)[3]}))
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

struct request {
    uintptr_t words[6];
    volatile uintptr_t is_pending;
    uintptr_t *answer;
};

/* Defines a stub: a function that makes a request from its own frame, so that its name is the top frame in a
 * report. __LINE__ makes each body different, or the linker could merge the stubs under one name.
 *
 * Valgrind switches threads and delivers signals only between its blocks of translated code. A stub has no
 * branch before its trap, so it is one block, and `is_pending` is cleared exactly when the request is made. */
#define STUB(name) \
    uintptr_t name(struct request *request) { \
        request->is_pending = 0; \
        return TRAP(__LINE__, request->words); \
    }

/* The only stub that can store the request's answer, in `*request->answer`. */
uintptr_t grindmark_object(struct request *request) {
    request->is_pending = 0;
    uintptr_t answer = TRAP(__LINE__, request->words);
    return request->answer ? *request->answer = answer : answer;
}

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
    volatile uintptr_t verdict;
    struct request request;
};

/* Matches `Job` in task.rs: the first field of a struct that is passed to code on the real CPU. */
struct job {
    uintptr_t (*run_on_real_cpu)(uintptr_t thread, struct job *job);
};

/* The compiler may emit calls to these five functions anywhere. The loader's lazy binding uses thread-local
 * storage, so a first call on the real CPU would crash. We call each function once beforehand to bind it. */
void grindmark_bind_memory_functions(void) {
    char bytes[2] = {0};
    volatile size_t none = 0;
    volatile int result = memcmp(memcpy(bytes, bytes + 1, none), memset(bytes, 0, none), none);
    result = bcmp(memmove(bytes, bytes + 1, none), bytes + 1, none);
    (void)result;
}

ON_REAL_CPU uintptr_t call_on_real_cpu(uintptr_t thread, struct job *job) {
    return job->run_on_real_cpu(thread, job);
}

enum { CLIENT_CALL1 = 0x1102, CLIENT_CALL2, MAKE_MEM_DEFINED = 0x4d430002 };
/* `Verdict::Done` in task.rs. The shim passes all other verdicts on without interpreting them. */
enum { DONE = 0 };

uintptr_t grindmark_run_job(struct job *job) {
    const uintptr_t call[6] = {CLIENT_CALL1, (uintptr_t)call_on_real_cpu, (uintptr_t)job};
    return TRAP(0, call);
}

/* `task.call` is the request that runs the next step: its code, a function, the task and the driver. */
#define TASK(task) ((struct task *)(task).call[2])
#define DRIVER(task) ((const struct driver *)(task).call[3])

ON_REAL_CPU struct planned *take_later_step(uintptr_t thread, struct task *task, const struct driver *driver) {
    return driver->plan_on_real_cpu(thread, task);
}

ON_REAL_CPU struct planned *take_first_step(uintptr_t thread, struct task *task) {
    for (int word = 0; word < 8; word++) task->progress[word] = 0;
    return DRIVER(*task)->plan_on_real_cpu(thread, task);
}

/* Has the driver act on `verdict`. Returns the request for the task's next step, or null if there is none. */
__attribute__((noinline, cold)) static const uintptr_t *grindmark_attend(struct task *task, uintptr_t verdict) {
    /* Memcheck does not see writes made on the real CPU, so mark `progress` as defined. */
    const uintptr_t define[6] = {MAKE_MEM_DEFINED, (uintptr_t)task->progress, sizeof task->progress};
    (void)TRAP(0, define);
    task->call[0] = CLIENT_CALL2, task->call[1] = (uintptr_t)take_later_step;
    return DRIVER(*task)->attend(task, verdict) ? task->call : NULL;
}

static _Bool is_memcheck;

/* Returns the request for the task's first step, or null if the tool is not Memcheck. */
__attribute__((noinline, cold)) static const uintptr_t *if_memcheck(struct task *task) {
    if (!DRIVER(*task)->is_memcheck()) return NULL;
    is_memcheck = 1;
    return task->call;
}

/* Runs one tracker call: has the driver plan each step on the real CPU, then makes the planned requests.
 *
 * This is a macro in functions that the allocator calls directly, so only one frame lies between a stub and the
 * allocator. That matters because Valgrind keeps 12 frames, and merges errors whose top four are equal. Only
 * `planned` stays live across a call, as each register that must be saved costs a store. */
#define RUN(...) \
    struct task task; \
    task.call[0] = CLIENT_CALL1, task.call[1] = (uintptr_t)take_first_step, task.call[2] = (uintptr_t)&task; \
    task.call[3] = (uintptr_t)driver, task.owner = owner, __VA_ARGS__; \
    const uintptr_t *call = task.call; \
    if (!is_memcheck && !(call = if_memcheck(&task))) return; \
    uintptr_t verdict; \
    do { \
        struct planned *planned = (struct planned *)TRAP_IN_PLACE(0, call); \
        for (; planned->stub; planned++) planned->stub(&planned->request); \
        verdict = planned->verdict; \
        planned->request.is_pending = 0; \
    } while ((verdict != DONE || task.call[0] != CLIENT_CALL1) && (call = grindmark_attend(TASK(task), verdict)))

#define DEFINE(entry, parameters, names, ...) \
    void grindmark_##entry(const struct driver *driver, const void *owner, LIST parameters) { \
        if (__builtin_expect(!!__asan_poison_memory_region, 0)) { \
            grindmark_asan_##entry(driver, owner, LIST names); \
            return; \
        } \
        RUN(__VA_ARGS__); \
    }
ENTRY_POINTS(DEFINE)

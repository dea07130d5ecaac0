/* The hook is a library that `cargo grind` preloads into each program that it runs, and into their descendants.
 *
 * Under Valgrind, the hook writes marks (short messages) in Valgrind's log, so that tests which share a process
 * each get their own verdict. `src/tool/valgrind/hook/marks.rs` lists the marks and parses them.
 *
 * In every process, under Valgrind or not, the hook asks cargo-grind's supervisor how to start each new
 * program, and runs the project's programs under Valgrind. The supervisor is
 * `src/tool/valgrind/hook/supervisor.rs`.
 *
 * | Variable         | Holds |
 * |------------------|-------|
 * | GRIND_SUPERVISOR | the folder of the supervisor's socket |
 * | GRIND_TEST       | the number of the test that was running when the harness started this process
 * |                  | or its ancestor |
 * | GRIND_ADDED      | set if the parent left our variables out of the child's environment, so the child's hook
 * |                  | must hide them. The value is the parent's own "LD_PRELOAD=..." entry, or empty |
 * | GRIND_LAUNCH     | set from when we start Valgrind until the hook starts under it. The value is the
 * |                  | argv[0] to give the program, or empty to keep the argv[0] that Valgrind passes |
 * | GRIND_HIDDEN     | with GRIND_LAUNCH: a "NAME=value" entry for the program, hidden from Valgrind |
 * | GRIND_LOGS       | with GRIND_LAUNCH: the folder of this pass's logs, if the tool writes XML |
 * | GRIND_HARNESS    | set only for libtest: "+" and then a list of options, such as "check-heap".
 * |                  | `src/tool/valgrind/hook/mod.rs` describes them |
 * | GRIND_FRAMES     | the path of the frames image (harness/frames.c), without the final "0", "1" or "F" |
 * | GRIND_PROBE      | the offsets of __rust_alloc and __rust_dealloc, to test them instead of running main |
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "grindmark_trap.h"

/* Exports a function that overrides the libc function of the same name. All other symbols are hidden. */
#define INTERPOSED __attribute__((visibility("default")))
/* Defines `find_NAME()`, which returns the real function that our NAME overrides. We look it up at start-up,
 * since dlsym is unsafe after a fork, or on first use if another library's constructor is earlier. */
#define REAL(name) \
    static __typeof__(name) *find_##name(void) { \
        static __typeof__(name) *found; \
        return found ? found : (found = dlsym(RTLD_NEXT, #name)); \
    } \
    __attribute__((constructor)) static void find_##name##_at_start(void) { find_##name(); }

enum {
    RUNNING_ON_VALGRIND = 0x1001,
    COUNT_ERRORS = 0x1201,
    PRINT = 0x1403,
    STACK_REGISTER = 0x1501,
    MAP_IP_TO_SRCLOC = 0x1701,
    DO_LEAK_CHECK = 0x4d430006,
    GET_VBITS = 0x4d430008,
    CHECK_RANGE = 0x4d43000d,
    IGNORE_RANGE = 0x4d43000e,
};

static inline uintptr_t request(uintptr_t code, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t words[6] = {code, a, b, c};
    return grindmark_trap(0, words);
}

static inline unsigned count_errors(void) { return request(COUNT_ERRORS, 0, 0, 0); }

static inline int ends_with(const char *text, size_t length, const char *suffix) {
    return length >= strlen(suffix) && !memcmp(text + length - strlen(suffix), suffix, strlen(suffix));
}

/* Formats `number` at the end of `digits` and returns the text. printf is not safe after a fork. */
enum { DECIMAL_DIGITS = 24 };
static inline char *decimal(char digits[DECIMAL_DIGITS], unsigned long number) {
    char *first = digits + DECIMAL_DIGITS - 1;
    *first = 0;
    do *--first = '0' + number % 10;
    while (number /= 10);
    return first;
}

/* attach.c. `attach` returns whether this process has a supervisor. Every function that starts a program calls
 * it first, because another library's constructor may start a program before the hook's constructor has run. */
int attach(void);
/* The value of GRIND_LAUNCH, if this process runs under a Valgrind that we started. */
extern char *launched_as;

/* supervisor.c */
enum route {
    /* Run the program natively, without the hook. */
    LEAVE,
    /* Run the program natively, with the hook preloaded. */
    WATCH,
    /* Run the program under Valgrind. */
    CHECK,
    /* Fail with ENOENT, because the program's script interpreter or dynamic loader does not exist. */
    MISSING,
};
struct answer {
    enum route route;
    /* Only for CHECK: the supervisor's number for this start of Valgrind, the environment variables to add, and
     * Valgrind's command line up to and including the program's path. Both lists end with NULL. */
    const char *launch;
    char **variables, **command;
};
typedef int answer_taker(const struct answer *answer, void *context);
void find_supervisor(const char *folder);
struct start;
int ask_about_program(const struct start *start, const char *resolved, answer_taker *take, void *context);
int ask_about_self(char *const words[], answer_taker *take, void *context);
void report_launch(const char *launch, long process);
void report_libraries(const void *inside_newest);

/* environment.c */
enum { TEST_DIGITS = 10 };
extern char hook_path[256], supervisor[256], test_variable[];
void take_over_environment(void);
void set_test_variable(unsigned test);
const char *value_in(char *const variables[], const char *name);
int has_hook(char *const variables[]);
size_t count_words(char *const words[]);
typedef int environment_taker(char **variables, void *context);
int with_environment(const struct answer *answer, char *const variables[], const char *name,
                     environment_taker *take, void *context);

/* exec.c. `starter` makes the real exec or spawn call. It returns an errno value, or 0 and sets `*process`. */
struct start {
    /* "exec" or "spawn". */
    const char *verb;
    const char *path;
    char *const *words, *const *variables;
    int (*starter)(const struct start *start, long *process);
    void *context;
};
const char *real_program(const char *path, char resolved[PATH_MAX]);
int start_program(const struct start *start, const char *resolved);
int search_path(const char *file, int (*try_path)(const char *path, void *context), void *context);
void restart_if_project_program(char **words);
enum { DESCRIPTOR_PATH = sizeof "/proc/self/fd/" + DECIMAL_DIGITS };
char *path_of_descriptor(char path[DESCRIPTOR_PATH], int descriptor);

/* spawn.c */
void report_failed_spawn(void);

/* log.c. `logs` is the logs' folder. It is empty unless we run under our own Valgrind, with XML output. */
extern char logs[PATH_MAX];
void write_mark(const char *format, ...) __attribute__((format(printf, 1, 2)));
unsigned long long nanoseconds(void);
unsigned long milliseconds(void);

/* leaks.c. Valgrind counts leak records as errors. `leaks_counted` is how many our searches added. */
enum shown_leaks { ALL_LEAKS, ADDED_LEAKS };
extern unsigned leaks_counted;
void search_for_leaks(const char *mark, enum shown_leaks shown);
void prepare_for_last_search(void);

/* harness.c */
void start_harness(const char *options);
void notice_exit(void);

/* threads.c. Tests are numbered from 1, in the order that they run. */
void start_threads(void);
void set_running_test(unsigned test);
unsigned helpers_alive(void);
unsigned wait_for_helpers_of(unsigned test);

/* image.c */
struct thread_start;
void load_frames(void);
void *run_under_frames(const struct thread_start *start);
void unmerge_errors(void);
int map_forked_frames(void);

/* forks.c */
void start_forks(void);
void remember_own_stack(void);
void log_new_children(int folder);

/* overflow.c. Our `write` calls this with everything that is written to standard error. */
void notice_overflow(const char *text, size_t length);

/* heap.c */
/* Whether all `length` bytes are accessible. `length` is at most 4096. */
int is_addressable(const char *start, size_t length);
void check_heap_by_buffer(const char *text);
void probe_allocator(const char *offsets);

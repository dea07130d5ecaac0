/* The hook is preloaded into each program that `cargo grind` runs. It writes marks in Valgrind's
 * log, so that one process can give a verdict for each of its tests. `src/check/marks.rs` lists
 * the marks and reads them.
 *
 * | Variable      | Holds |
 * |---------------|-------|
 * | GRIND_LOGS    | the folder of this pass's logs |
 * | GRIND_HARNESS | only for libtest: "+", then "h" to check that Memcheck sees the heap, "s" to
 * |               | search for leaks after each test, "t" to do so from time to time, "u" to unmerge
 * |               | errors after each, and "w" to wait for the tests' names on standard input and
 * |               | exit after the last |
 * | GRIND_RESULTS | the file that libtest was given as --logfile |
 * | GRIND_FRAMES  | the path of the frames image, less the last character: "0", "1" or "F" |
 * | GRIND_PROBE   | the offsets of Rust's allocator, to try it out in place of running the program |
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "grindmark_trap.h"

/* A function that takes the place of libc's. Everything else is hidden. */
#define INTERPOSED __attribute__((visibility("default")))
/* Defines `find_NAME()`, which gives the function that NAME takes the place of. It is looked up at
 * the start, as that is not safe after a fork. Another library's constructor may ask even sooner. */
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
};

static inline uintptr_t request(uintptr_t code, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t words[6] = {code, a, b, c};
    return grindmark_trap(0, words);
}

static inline unsigned count_errors(void) { return request(COUNT_ERRORS, 0, 0, 0); }

static inline int ends_with(const char *text, size_t length, const char *suffix) {
    return length >= strlen(suffix) && !memcmp(text + length - strlen(suffix), suffix, strlen(suffix));
}

/* log.c. `logs` is empty outside Valgrind. */
extern char logs[PATH_MAX];
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
unsigned long long nanoseconds(void);
unsigned long milliseconds(void);

/* harness.c. `leaks_counted` is how many of Valgrind's errors the hook's own leak searches made. */
extern unsigned leaks_counted;
void start_harness(const char *options, char **words);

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

/* children.c */
void start_children(void);
void name_children(int folder);

/* overflow.c. It is shown each write to standard error. */
void notice_overflow(const char *text, size_t length);

/* heap.c */
void check_heap_by_buffer(const char *text);
void probe_allocator(const char *offsets);

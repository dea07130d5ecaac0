/* Gives each thread in a test harness the number of its test, and counts the helper threads that are alive.
 *
 * The thread that the harness starts for a test is that test's "own" thread. Every other thread is a "helper",
 * and inherits the test number of the thread that started it. */
#include "../hook.h"
#include "thread_start.h"

/* Counters are read and written atomically, so that Helgrind and DRD see no race in the hook. */
#define ADD(counter, amount) __atomic_add_fetch(&(counter), amount, __ATOMIC_SEQ_CST)
#define HELPERS_OF(test) helpers_by_test[(test) % 65536]

static long harness_thread;
/* Only the harness's thread uses this variable, so it need not be atomic. */
static unsigned running_test;
static unsigned helpers, helpers_by_test[65536];
static __thread unsigned own_test __attribute__((tls_model("initial-exec")));
/* This key's destructor counts a helper as ended, whether the thread returns, exits or is cancelled. */
static pthread_key_t helper_key;

REAL(pthread_create)

static void count_helper(unsigned test, int change) {
    ADD(helpers, change);
    ADD(HELPERS_OF(test), change);
}

static void helper_has_ended(void *unused) {
    (void)unused;
    count_helper(own_test, -1);
}

void start_threads(void) {
    if (pthread_key_create(&helper_key, helper_has_ended) == 0) harness_thread = getpid();
}

void set_running_test(unsigned test) {
    running_test = test;
    set_test_variable(test);
}

unsigned helpers_alive(void) { return ADD(helpers, 0); }

/* Returns how many of the test's helpers outlive it. A scoped or detached thread may still be exiting, so this
 * waits about 5 ms, and longer while the count keeps falling. */
unsigned wait_for_helpers_of(unsigned test) {
    unsigned alive = ADD(HELPERS_OF(test), 0);
    for (int patience = 5; alive && patience; patience--) {
        usleep(1000);
        unsigned now = ADD(HELPERS_OF(test), 0);
        if (now < alive) patience++;
        alive = now;
    }
    return alive;
}

static unsigned long size_of(const char *name) {
    char path[PATH_MAX + 16];
    struct stat file;
    return stat(strcat(strcpy(path, logs), name), &file) == 0 ? file.st_size : 0;
}

/* Tells cargo-grind which thread to stop at the time limit, so that Valgrind shows that thread's stack. */
static void record_own_thread(void) {
    char path[PATH_MAX + 16], id[12];
    long rest = syscall(SYS_gettid);
    for (int at = sizeof id; at--; rest /= 10) id[at] = '0' + rest % 10;
    int file = open(strcat(strcpy(path, logs), "/thread"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    syscall(SYS_write, file, id, sizeof id);
    close(file);
}

static void *begin_thread(void *boxed) {
    struct thread_start start = *(struct thread_start *)boxed;
    free(boxed);
    own_test = start.test;
    if (start.is_own) {
        record_own_thread();
        write_mark("begin %lu %lu %lu", milliseconds(), size_of("/stdout"), size_of("/stderr"));
    } else {
        pthread_setspecific(helper_key, &helper_key);
    }
    return run_under_frames(&start);
}

/* Used when the process is not a harness. The tail call keeps this function out of stack traces. */
static void *begin_plain_thread(void *boxed) {
    void *(*body)(void *) = ((struct thread_start *)boxed)->body, *argument = ((struct thread_start *)boxed)->argument;
    free(boxed);
    remember_own_stack();
    return body(argument);
}

INTERPOSED int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *), void *argument) {
    if (!*logs) return find_pthread_create()(thread, how, body, argument);

    struct thread_start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    int is_own = syscall(SYS_gettid) == harness_thread && running_test;
    unsigned test = is_own ? running_test : own_test;
    *start = (struct thread_start){body, argument, test, is_own};
    count_helper(test, !is_own);
    int error = find_pthread_create()(thread, how, harness_thread ? begin_thread : begin_plain_thread, start);
    if (error) {
        count_helper(test, -!is_own);
        free(start);
    }
    return error;
}

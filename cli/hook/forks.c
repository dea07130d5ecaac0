/* Logs each fork under Valgrind, and logs which test was running when each child process appeared. */
#include "hook.h"

#include <sys/mman.h>

#include <dirent.h>
#include <signal.h>

/* glibc 2.32 and later define this flag. If it is absent, we assume that the process has several threads. */
extern char __libc_single_threaded __attribute__((weak));
extern void __libc_freeres(void);

/* The key that pairs the parent's "forking" mark with the child's "forked" mark. It combines the time and the
 * thread id, because the id alone stays the same from fork to fork and across an exec. */
static __thread unsigned long long fork_key __attribute__((tls_model("initial-exec")));
static __thread int had_threads __attribute__((tls_model("initial-exec")));
/* The process that this program started in. */
static pid_t first_process;

REAL(fork)
REAL(__libc_freeres)

static void say_forking(void) {
    /* Linux's thread ids have at most 22 bits. */
    fork_key = nanoseconds() << 22 | syscall(SYS_gettid);
    had_threads = !&__libc_single_threaded || !__libc_single_threaded;
    write_mark("forking %llu", fork_key);
}

/* The stacks of the most recently started threads. Writes are atomic, so that Helgrind and DRD see no race. */
enum { MOST_STACKS = 256 };
static struct { uintptr_t inverted_start; size_t size; } stacks[MOST_STACKS];

/* Each new thread records its own stack. Its creator can't, because the thread may already have exited. */
void remember_own_stack(void) {
    static unsigned count;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes)) return;
    unsigned at = __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST) % MOST_STACKS;
    void *start;
    size_t size;
    pthread_attr_getstack(&attributes, &start, &size);
    /* Invert the address, so that this table does not keep a leaked, malloc'd stack reachable. */
    __atomic_exchange_n(&stacks[at].inverted_start, ~(uintptr_t)start, __ATOMIC_SEQ_CST);
    __atomic_exchange_n(&stacks[at].size, size, __ATOMIC_SEQ_CST);
    pthread_attr_destroy(&attributes);
}

/* Hides other threads' stacks from leak searches (`code` is IGNORE_RANGE) or unhides them (CHECK_RANGE). */
static void set_other_stacks(uintptr_t code) {
    for (unsigned at = 0; at < MOST_STACKS && stacks[at].size; at++) {
        uintptr_t start = ~stacks[at].inverted_start;
        if ((uintptr_t)&start - start >= stacks[at].size) request(code, start, stacks[at].size, 0);
    }
}

/* Runs in a forked child. The parent's other threads do not exist here, so blocks that only their registers
 * pointed to seem lost. So do blocks that only their stacks point to, once a new thread reuses such a stack. In
 * a test harness, the frames image shows which blocks were allocated before the fork. Any other process runs a
 * leak search now, and the log reader does not count what that search finds as the child's leaks. */
static void say_forked(void) {
    int has_frames = map_forked_frames();
    write_mark("forked %llu %u %u %d", fork_key, count_errors(), leaks_counted, has_frames);
    if (!had_threads || has_frames) return;
    set_other_stacks(IGNORE_RANGE);
    search_for_leaks("inherited", ALL_LEAKS);
    set_other_stacks(CHECK_RANGE);
}

/* posix_spawn and vfork do not run these handlers, but their children can only exec or exit. */
void start_forks(void) {
    first_process = getpid();
    pthread_atfork(say_forking, NULL, say_forked);
}

/* The log reader expects a child's log for each "forking" mark, so a failed fork must cancel its mark. */
INTERPOSED pid_t fork(void) {
    pid_t child = find_fork()();
    if (child < 0) write_mark("fork-failed %llu", fork_key);
    return child;
}

/* libc's __libc_freeres clears the environment. An array that the program stored in `environ`, and any string
 * that it gave to putenv, would then seem lost. So copy those pointers to where the leak search finds them. */
static void keep_environment(void) {
    size_t count = 0;
    while (environ && is_addressable((char *)&environ[count], sizeof *environ) && environ[count]) count++;
    void **kept = mmap(NULL, (count + 1) * sizeof *kept, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kept == MAP_FAILED) return;
    if (count) memcpy(kept, environ, count * sizeof *kept);
    kept[count] = environ;
}

/* Valgrind calls this before its last leak search. A forked child must skip libc's version, which would unmap
 * the stacks of the parent's other threads and so make all that they point to seem lost. It would also flush
 * the child's copy of the parent's stdio buffers, which _exit must not do. Trackers prepare for the search by
 * wrapping libc's version, so when we skip it we notify them directly. */
INTERPOSED void __libc_freeres(void) {
    keep_environment();
    if ((!first_process || getpid() == first_process) && find___libc_freeres()) find___libc_freeres()();
    else prepare_for_last_search();
}

/* Writes a "child" mark for each child that has an XML log in `folder`. Then moves that log to seen/, so that
 * the child is not reported again after the next test. */
void log_new_children(int folder) {
    char entries[4096] __attribute__((aligned(8))), seen[NAME_MAX + 8];
    for (long length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            char *name = ((struct dirent64 *)(entries + at))->d_name, *rest;
            long process = strtol(name, &rest, 10);
            if (!process || process == getpid() || !strstr(rest, ".xml")) continue;
            write_mark("child %ld %d", process, kill(process, 0) == 0);
            renameat(folder, name, folder, strcat(strcpy(seen, "seen/"), name));
        }
    }
}

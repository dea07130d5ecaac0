/* Follows forks under Valgrind, and says which test each child process appeared in. */
#include "hook.h"

#include <dirent.h>
#include <signal.h>

/* glibc has had this since 2.32. Without it, any process is taken to have threads. */
extern char __libc_single_threaded __attribute__((weak));
extern void __libc_freeres(void);

/* A number that the parent's mark and the child's have in common. It is made from the thread's id and
 * the time. The id alone would not do, as it stays the same from fork to fork and across an exec. */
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
    say("forking %llu", fork_key);
}

/* The stacks of the latest threads. They are written atomically, so that Helgrind and DRD see no race. */
enum { MOST_STACKS = 256 };
static struct { uintptr_t inverted_start; size_t size; } stacks[MOST_STACKS];

/* A new thread calls this itself, as its creator can't know that it is still alive. */
void remember_own_stack(void) {
    static unsigned count;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes)) return;
    unsigned at = __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST) % MOST_STACKS;
    void *start;
    size_t size;
    pthread_attr_getstack(&attributes, &start, &size);
    /* A stack from malloc must still be found if it leaks. */
    __atomic_exchange_n(&stacks[at].inverted_start, ~(uintptr_t)start, __ATOMIC_SEQ_CST);
    __atomic_exchange_n(&stacks[at].size, size, __ATOMIC_SEQ_CST);
    pthread_attr_destroy(&attributes);
}

/* `code` is IGNORE_RANGE or CHECK_RANGE. A leak search does not look in an ignored range. */
static void set_other_stacks(uintptr_t code) {
    for (unsigned at = 0; at < MOST_STACKS && stacks[at].size; at++) {
        uintptr_t start = ~stacks[at].inverted_start;
        if ((uintptr_t)&start - start >= stacks[at].size) request(code, start, stacks[at].size, 0);
    }
}

/* The parent's other threads do not exist in the child, so what their registers pointed at seems lost.
 * So does what their stacks point at, once a new thread reuses one.
 * A harness's frames tell the blocks from before the fork. Any other process searches once now, and
 * what that finds is no leak of its own. */
static void say_forked(void) {
    int has_frames = map_forked_frames();
    say("forked %llu %u %u %d", fork_key, count_errors(), leaks_counted, has_frames);
    if (!had_threads || has_frames) return;
    set_other_stacks(IGNORE_RANGE);
    search_for_leaks("inherited", ALL_LEAKS);
    set_other_stacks(CHECK_RANGE);
}

/* The child of posix_spawn or vfork does not call these, and can only go on to exec or exit. */
void start_forks(void) {
    first_process = getpid();
    pthread_atfork(say_forking, NULL, say_forked);
}

/* Each "forking" mark promises a child's log, unless it is taken back. */
INTERPOSED pid_t fork(void) {
    pid_t child = find_fork()();
    if (child < 0) say("fork-failed %llu", fork_key);
    return child;
}

/* Valgrind calls this before its last leak search. In a forked child it would unmap the stacks of the
 * parent's other threads, and all that they point at would then seem lost. It would also write out the
 * child's copy of what the parent has buffered, which _exit must not do. Trackers prepare for that
 * search in libc's function, so they are told in another way. */
INTERPOSED void __libc_freeres(void) {
    if ((!first_process || getpid() == first_process) && find___libc_freeres()) find___libc_freeres()();
    else prepare_for_last_search();
}

/* Names each process that has a new XML log, and moves that aside so that it is named once. */
void name_children(int folder) {
    char entries[4096] __attribute__((aligned(8))), seen[NAME_MAX + 8];
    for (long length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            char *name = ((struct dirent64 *)(entries + at))->d_name, *rest;
            long process = strtol(name, &rest, 10);
            if (!process || process == getpid() || !strstr(rest, ".xml")) continue;
            say("child %ld %d", process, kill(process, 0) == 0);
            renameat(folder, name, folder, strcat(strcpy(seen, "seen/"), name));
        }
    }
}

/* Follows forks under Valgrind, and says which test each child process appeared in. */
#include "hook.h"

#include <dirent.h>
#include <pthread.h>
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

/* The parent's other threads do not exist in the child, so what their registers pointed at seems lost.
 * A harness's frames tell the blocks from before the fork. Any other process searches once now, and
 * what that finds is no leak of its own. */
static void say_forked(void) {
    int has_frames = map_forked_frames();
    say("forked %llu %u %u %d", fork_key, count_errors(), leaks_counted, has_frames);
    if (had_threads && !has_frames) search_for_leaks("inherited", ALL_LEAKS);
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
 * child's copy of what the parent has buffered, which _exit must not do. */
INTERPOSED void __libc_freeres(void) {
    if ((!first_process || getpid() == first_process) && find___libc_freeres()) find___libc_freeres()();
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

/* Says which test each child process appeared in, and why a process's log may have no end. */
#include "hook.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>

/* A number that the parent's mark and the child's have in common. It is made from the thread's id and
 * the time. The id alone would not do, as it stays the same from fork to fork and across an exec. */
static __thread unsigned long long fork_key __attribute__((tls_model("initial-exec")));

static void say_forking(void) {
    /* Linux's thread ids have at most 22 bits. */
    fork_key = nanoseconds() << 22 | syscall(SYS_gettid);
    say("forking %llu", fork_key);
}

static void say_forked(void) {
    say("forked %llu %u %u %d", fork_key, count_errors(), leaks_counted, map_forked_frames());
}

/* The child of posix_spawn or vfork does not call these, and can only go on to exec or exit. */
void start_children(void) { pthread_atfork(say_forking, NULL, say_forked); }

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

/* A log ends without a word at an exec, as it does when its process is killed. */
#define ANNOUNCED(name, parameters, arguments) \
    REAL(name) \
    INTERPOSED int name parameters { \
        if (*logs) say("exec %u", count_errors()); \
        return find_##name() arguments; \
    }
ANNOUNCED(execve, (const char *file, char *const words[], char *const variables[]), (file, words, variables))
ANNOUNCED(execvpe, (const char *file, char *const words[], char *const variables[]), (file, words, variables))
ANNOUNCED(fexecve, (int file, char *const words[], char *const variables[]), (file, words, variables))
ANNOUNCED(execv, (const char *file, char *const words[]), (file, words))
ANNOUNCED(execvp, (const char *file, char *const words[]), (file, words))

#define WITH_LISTED_WORDS(name, call) \
    INTERPOSED int name(const char *file, const char *first, ...) { \
        va_list rest; \
        size_t count = 2; \
        for (va_start(rest, first); va_arg(rest, char *);) count++; \
        va_end(rest); \
        char *words[count]; \
        words[0] = (char *)first; \
        va_start(rest, first); \
        for (size_t at = 1; at < count; at++) words[at] = va_arg(rest, char *); \
        int failure = call; \
        va_end(rest); \
        return failure; \
    }
WITH_LISTED_WORDS(execl, execv(file, words))
WITH_LISTED_WORDS(execlp, execvp(file, words))
WITH_LISTED_WORDS(execle, execve(file, words, va_arg(rest, char **)))

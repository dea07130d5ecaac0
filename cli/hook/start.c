/* The hook's start and end in each process. */
#include "hook.h"

/* Whether the hook's constructor has run in a process that our Valgrind does not check. */
static int watches_libraries;

/* Valgrind passes the program's path as argv[0], whatever the parent gave. The name goes at the end of
 * that text if it fits, as programs that set their title expect the arguments to lie side by side. */
static void restore_name(char **words, char *name) {
    size_t room = strlen(words[0]), length = strlen(name);
    words[0] = length <= room ? strcpy(words[0] + room - length, name) : name;
    char *slash = strrchr(program_invocation_name = words[0], '/');
    program_invocation_short_name = slash ? slash + 1 : words[0];
}

__attribute__((constructor)) static void start_hook(int count, char **words) {
    (void)count;
    int saved_errno = errno;
    if (!attach()) return;
    if (!launched_as) {
        restart_if_project_program(words);
        watches_libraries = 1;
    } else if (*launched_as) {
        restore_name(words, launched_as);
    }
    if (*logs) {
        say("started");
        if (getenv("GRIND_PROBE")) probe_allocator(getenv("GRIND_PROBE"));
        start_forks();
        char *harness = getenv("GRIND_HARNESS");
        if (harness && *harness == '+') {
            start_harness(harness);
            *harness = '-'; /* A child is no harness, even if it is a copy of this program. */
        }
    }
    errno = saved_errno;
}

/* The start-up code that the linker puts in each library calls this function if anything defines it.
 * So the hook learns of each library that is loaded, without taking the place of dlopen, whose search
 * path depends on who calls it. */
INTERPOSED void __gmon_start__(void) {
    if (watches_libraries) report_libraries(__builtin_return_address(0));
}

/* A library that was linked without that code is noticed here. */
__attribute__((destructor)) static void end_hook(void) {
    if (watches_libraries) report_libraries(NULL);
}

/* Valgrind runs this in place of libc's _exit, because of its name (pub_tool_redir.h). Unlike a
 * preloaded _exit, it also gets the calls that libc makes itself. */
INTERPOSED void _vgr00000ZU_libcZdsoZa__exit(int status) {
    report_failed_spawn();
    notice_exit();
    for (;;) syscall(SYS_exit_group, status);
}

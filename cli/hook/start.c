/* The hook's initialisation and shutdown in each process. */
#include "hook.h"

/* Whether to report loaded libraries. The constructor sets this in a process that is not under our Valgrind. */
static int watches_libraries;

/* Sets argv[0] to `name`, as the parent chose; Valgrind always passes the program's path. If `name` fits, it
 * overwrites the end of the old string, because programs that set their title expect contiguous arguments. */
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
    if (*logs) write_mark("started");
    probe_allocator(getenv("GRIND_PROBE"));
    if (*logs) {
        start_forks();
        char *harness = getenv("GRIND_HARNESS");
        if (harness && *harness == '+') {
            start_harness(harness);
            *harness = '-'; /* Children must not act as harnesses, even if they run this same program. */
        }
    }
    errno = saved_errno;
}

/* The start-up code that the linker puts in each shared library calls this function, if it is defined. That
 * tells the hook of each library that is loaded. Overriding dlopen instead would change its behaviour, because
 * its search path depends on which library calls it. */
INTERPOSED void __gmon_start__(void) {
    if (watches_libraries) report_libraries(__builtin_return_address(0));
}

/* Reports libraries once more at exit, to catch any that were linked without the call to __gmon_start__. */
__attribute__((destructor)) static void end_hook(void) {
    if (watches_libraries) report_libraries(NULL);
}

/* This encoded name makes Valgrind run the function in place of libc's _exit (pub_tool_redir.h). Unlike an
 * _exit that is overridden by preloading, it also receives libc's internal calls. */
INTERPOSED void _vgr00000ZU_libcZdsoZa__exit(int status) {
    report_failed_spawn();
    notice_exit();
    for (;;) syscall(SYS_exit_group, status);
}

/* The hook's start in each process. */
#include "hook.h"

/* Renames a log that the next Valgrind to start would write over. */
static void keep_log(const char *name, const char *extension) {
    char from[PATH_MAX + 64], to[PATH_MAX + 64];
    sprintf(from, "%s/%s", logs, name);
    sprintf(to, "%s/%d.1.%020lu.%s", logs, getpid(), milliseconds(), extension);
    rename(from, to);
}

/* Adds this program's path to the list of those that ran outside Valgrind. */
static void note_outside(const char *folder) {
    char list[PATH_MAX + 64], program[PATH_MAX] = "";
    sprintf(list, "%s/outside", folder);
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    int file = open(list, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return;
    syscall(SYS_write, file, program, length + 1);
    close(file);
}

__attribute__((constructor)) static void start_hook(int count, char **words) {
    (void)count;
    char *folder = getenv("GRIND_LOGS"), *harness = getenv("GRIND_HARNESS"), own_xml[32];
    if (!folder || *folder != '/' || strlen(folder) >= sizeof logs) return;
    if (!request(RUNNING_ON_VALGRIND, 0, 0, 0)) {
        note_outside(folder);
        return;
    }
    strcpy(logs, folder);
    sprintf(own_xml, "%d.1.xml", getpid());
    keep_log(own_xml, "xml");
    keep_log("0.log", "log");

    if (getenv("GRIND_PROBE")) probe_allocator(getenv("GRIND_PROBE"));
    start_children();
    if (harness && *harness == '+') {
        start_harness(harness, words);
        *harness = '-'; /* A child is no harness, even if it is a copy of this program. */
    }
}

/* The hook's start in each process. */
#include "hook.h"

/* Appends `number` in at least `width` digits, and then `rest`. With printf, translating the hook's
 * start would take twice as long. */
static char *append(char *text, unsigned long number, int width, const char *rest) {
    char digits[24], *first = digits + sizeof digits - 1;
    for (*first = 0; number || width > 0; number /= 10, width--) *--first = '0' + number % 10;
    return strcat(strcat(text, first), rest);
}

/* Renames a log that the next Valgrind to start would write over. */
static void keep_log(unsigned long number, const char *rest, const char *extension) {
    char from[PATH_MAX + 64], to[PATH_MAX + 64];
    strcpy(to, strcat(strcpy(from, logs), "/"));
    strcat(append(from, number, 1, rest), extension);
    append(append(to, getpid(), 1, ".1."), milliseconds(), 20, extension);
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
    char *folder = getenv("GRIND_LOGS"), *harness = getenv("GRIND_HARNESS");
    if (!folder || *folder != '/' || strlen(folder) >= sizeof logs) return;
    if (!request(RUNNING_ON_VALGRIND, 0, 0, 0)) {
        note_outside(folder);
        return;
    }
    strcpy(logs, folder);
    keep_log(getpid(), ".1", ".xml");
    keep_log(0, "", ".log");

    if (getenv("GRIND_PROBE")) probe_allocator(getenv("GRIND_PROBE"));
    start_children();
    if (harness && *harness == '+') {
        start_harness(harness, words);
        *harness = '-'; /* A child is no harness, even if it is a copy of this program. */
    }
}

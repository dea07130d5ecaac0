/* Writes marks in Valgrind's log. */
#include "hook.h"

#include <stdarg.h>
#include <time.h>

char logs[PATH_MAX];

/* Each mark starts with the log folder's random name, so a program's own message can't be taken for a mark. */
void write_mark(const char *format, ...) {
    if (!*logs) return;
    const char *folder = strrchr(logs, '/') + 1;
    char line[NAME_MAX + 128];
    strcat(strcat(strcat(strcpy(line, folder), " "), format), "\n");
    va_list arguments;
    va_start(arguments, format);
    request(PRINT, (uintptr_t)line, (uintptr_t)&arguments, 0);
    va_end(arguments);
}

/* Makes the system call directly, because a test may have replaced libc's clock_gettime. The kernel writes two
 * longs, so we can't use libc's timespec, which may be wider on a 32-bit machine. */
unsigned long long nanoseconds(void) {
    struct { long seconds, nanoseconds; } time = {0};
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return time.seconds * 1000000000ull + time.nanoseconds;
}

unsigned long milliseconds(void) { return nanoseconds() / 1000000; }

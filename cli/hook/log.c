/* Writes marks in Valgrind's log. */
#include "hook.h"

#include <stdarg.h>
#include <time.h>

char logs[PATH_MAX];

/* A mark starts with the random name of the logs' folder, so no message can be taken for one. */
void say(const char *format, ...) {
    const char *folder = strrchr(logs, '/') + 1;
    char line[NAME_MAX + 128];
    strcat(strcat(strcat(strcpy(line, folder), " "), format), "\n");
    va_list arguments;
    va_start(arguments, format);
    request(PRINT, (uintptr_t)line, (uintptr_t)&arguments, 0);
    va_end(arguments);
}

unsigned long milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000ul + time.tv_nsec / 1000000;
}

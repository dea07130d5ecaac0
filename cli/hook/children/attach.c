/* Connects this process to the supervisor of its `cargo grind` run. */
#include "../hook.h"

char *launched_as;

int attach(void) {
    static int has_tried;
    if (has_tried) return *supervisor;
    has_tried = 1;

    const char *folder = value_in(environ, "GRIND_SUPERVISOR"), *log_folder = value_in(environ, "GRIND_LOGS");
    launched_as = (char *)value_in(environ, "GRIND_LAUNCH");
    /* Stay inactive in Valgrind's launcher or a script that wraps it, so that they start the tool unchanged. */
    if (!folder || (launched_as && !request(RUNNING_ON_VALGRIND, 0, 0, 0))) return 0;
    if (launched_as && log_folder && *log_folder == '/' && strlen(log_folder) < sizeof logs) strcpy(logs, log_folder);
    find_supervisor(folder);
    take_over_environment();
    return *supervisor;
}

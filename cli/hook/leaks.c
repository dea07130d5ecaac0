/* The hook's own leak searches. */
#include "hook.h"

unsigned leaks_counted;

/* Valgrind writes the search's records between `mark` and "searched". */
void search_for_leaks(const char *mark, enum shown_leaks shown) {
    enum { IN_FULL = 0 };
    say("%s", mark);
    unsigned before = count_errors();
    request(DO_LEAK_CHECK, IN_FULL, shown, 0);
    leaks_counted += count_errors() - before;
    say("searched");
}

/* The hook's own leak searches. */
#include "hook.h"

#include <sys/mman.h>

unsigned leaks_counted;

/* A zero-length mprotect with this flag tells the program's trackers, if it has any, to prepare for a leak
 * search. The grindmark library intercepts the call in `src/sys/mappings.c`. */
enum { TELL_TRACKERS = 0x40000000 };

struct search {
    void (*run)(struct search *search);
    enum shown_leaks shown;
    int has_run;
};

static void run_search(struct search *search) {
    enum { IN_FULL = 0 };
    request(DO_LEAK_CHECK, IN_FULL, search->shown, 0);
    search->has_run = 1;
}

static void tell_trackers(struct search *search) {
    int saved_errno = errno;
    mprotect(search, 0, TELL_TRACKERS);
    errno = saved_errno;
}

/* Runs a leak search. In the log, its leak records appear between the marks `mark` and "searched". */
void search_for_leaks(const char *mark, enum shown_leaks shown) {
    struct search search = {run_search, shown, 0};
    write_mark("%s", mark);
    unsigned before = count_errors();
    tell_trackers(&search);
    if (!search.has_run) run_search(&search);
    leaks_counted += count_errors() - before;
    write_mark("searched");
}

void prepare_for_last_search(void) { tell_trackers(NULL); }

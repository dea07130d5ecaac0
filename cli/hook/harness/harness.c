/* Detects when each test ends in libtest, Rust's test harness, which we make run one test at a time.
 *
 * We intercept the results that the harness's thread writes to its --logfile, /dev/null. No test runs on that
 * thread. Results on standard output can't be trusted, because all threads share its buffer. */
#include "../hook.h"

/* Keep this equal to BATCH in `src/suite/selection.rs`. */
enum { MOST_SLOW_STEPS = 1000 };

static long harness_thread;
static struct stat results_file;
static int checks_heap, searches, samples, always_samples, always_unmerges;
/* How many tests have ended, and how many errors Valgrind had counted by then. */
static unsigned ended, errors;
/* How many tests were followed by a remapping or a leak search. Both get slower as more tests run. */
static unsigned slow_steps;

REAL(write)

void start_harness(const char *options) {
    if (stat("/dev/null", &results_file)) return;
    checks_heap = strstr(options, "check-heap") != NULL;
    searches = strstr(options, "search-after-each") != NULL;
    samples = strstr(options, "sample-sometimes") != NULL;
    always_samples = strstr(options, "sample-after-each") != NULL;
    always_unmerges = strstr(options, "unmerge-after-each") != NULL;
    harness_thread = getpid();
    load_frames();
    start_threads();
}

/* What the harness's thread is expected to print next. */
static enum { BANNER, NAME, TESTS_OWN, RESULT } printing;

static int is_results_file(int descriptor) {
    struct stat file;
    return fstat(descriptor, &file) == 0 && file.st_dev == results_file.st_dev &&
           file.st_ino == results_file.st_ino;
}

/* Runs a leak search after a test, if one is due. Optional samples get 50 ms plus 5% of the elapsed time. */
static void search_if_due(void) {
    static unsigned long first, spent;
    unsigned long now = milliseconds();
    if (!first) first = now;
    if (!searches && !always_samples && !(samples && spent <= 50 + (now - first) / 20)) return;
    search_for_leaks(searches ? "search" : "sample", ADDED_LEAKS);
    errors = count_errors();
    spent += milliseconds() - now;
}

/* Logs when the harness's own thread, and not a test, calls _exit. The last test must then be over, whether or
 * not the harness wrote its result. */
void notice_exit(void) {
    if (harness_thread && syscall(SYS_gettid) == harness_thread) write_mark("harness-exit");
}

/* `result` is a log line such as "ok NAME" or "failed: WHY NAME". Only its first and last 2 KiB are kept. */
static void end_test(const char *result, size_t length) {
    enum { HALF = 2048 };
    char hex[4 * HALF + 1], *next = hex;
    for (size_t at = 0; at < length; at++) {
        if (at == HALF && length > 2 * HALF) at = length - HALF;
        *next++ = "0123456789abcdef"[(unsigned char)result[at] >> 4];
        *next++ = "0123456789abcdef"[result[at] & 15];
    }
    *next = 0;

    unsigned outliving = wait_for_helpers_of(++ended), before = errors;
    int folder = open(logs, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    log_new_children(folder);
    errors = count_errors();
    write_mark("end %lu %u %u %u %s", milliseconds(), errors, helpers_alive(), outliving, hex);
    int unmerges = errors != before || always_unmerges;
    if (unmerges) unmerge_errors();

    /* Append one byte per test. cargo-grind polls the file's size for the progress bar and the time limit. */
    int progress = openat(folder, "progress", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    find_write()(progress, ".", 1);
    close(progress);
    close(folder);

    /* Unmerging scans every stored stack trace, and a search visits every leaked block. Exit after many such
     * steps, so that the remaining tests get a fresh process and the cost of a whole suite stays linear. */
    slow_steps += unmerges || searches || always_samples;
    if (slow_steps == MOST_SLOW_STEPS) {
        write_mark("handover");
        exit(0);
    }
    if (*result != 'i') search_if_due();
    set_running_test(ended + 1);
}

/* Returns how many leading bytes of this write to stdout are the tests' output. The rest is the harness's own
 * text, which is dropped. Also detects the "running N tests" banner, after which the first test begins. */
static size_t part_to_keep(const char *text, size_t length) {
    switch (printing) {
    case BANNER:
        if (!memmem(text, length, "\nrunning ", 9)) return length;
        printing = NAME;
        set_running_test(1);
        return 0;
    case NAME: {
        const char *name = memmem(text, length, "test ", 5);
        if (!name || !ends_with(text, length, " ... ")) return 0;
        if (checks_heap) check_heap_by_buffer(text);
        checks_heap = 0, printing = TESTS_OWN;
        return name - text;
    }
    case RESULT:
        /* "ok" or "FAILED" comes after any unfinished line that the test left in the stdout buffer. */
        printing = NAME;
        return ends_with(text, length, "ok") ? length - 2 : ends_with(text, length, "FAILED") ? length - 6 : 0;
    default:
        return length;
    }
}

INTERPOSED ssize_t write(int descriptor, const void *text, size_t length) {
    static int is_mid_result;
    if (descriptor == 2 && *logs) notice_overflow(text, length);
    if (!harness_thread || syscall(SYS_gettid) != harness_thread || !length)
        return find_write()(descriptor, text, length);

    if (descriptor == 1) {
        size_t kept = part_to_keep(text, length);
        if (kept == length) return find_write()(1, text, length);
        if (kept) find_write()(1, text, kept);
        return length;
    }
    /* libtest writes each result in one call, then perhaps the duration, and then a newline by itself. */
    if (descriptor > 2 && printing != BANNER && is_results_file(descriptor)) {
        if (!is_mid_result) end_test(text, length);
        is_mid_result = length > 1, printing = RESULT;
    }
    return find_write()(descriptor, text, length);
}

/* Preloaded into each program under Valgrind. In a test harness, it marks in Valgrind's log where
 * each test begins and ends, so that one process can give a verdict for every test.
 *
 * Run with one test thread, libtest's main thread writes "test NAME ... " before a test, and the
 * result after joining it. Those writes become the messages that trace.rs reads:
 *
 *   grind:begin STDOUT_SIZE STDERR_SIZE ERRORS MILLISECONDS NAME_IN_HEX
 *   grind:end   STDOUT_SIZE STDERR_SIZE ERRORS MILLISECONDS ok|FAILED|ignored
 *   grind:child PID        a process that had started by the next end
 *   grind:search           a leak search's records follow, up to grind:searched
 *   grind:blind            Rust's heap is not Memcheck's
 *
 * GRIND_LOGS is the folder of Valgrind's logs. GRIND_SEARCH is set for a harness: to "each", or
 * to "thrifty" to search only as often as keeps that a small part of the run, or to "never". */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "grindmark_trap.h"

enum {
    RUNNING_ON_VALGRIND = 0x1001,
    COUNT_ERRORS = 0x1201,
    PRINT = 0x1403,
    DO_LEAK_CHECK = 0x4d430006,
    GET_VBITS = 0x4d430008,
    UNADDRESSABLE = 3,
    /* A thrifty search waits until tests have run this many times as long as the last one took. */
    THRIFT = 12,
};

static ssize_t (*real_write)(int, const void *, size_t);
static char logs[PATH_MAX];
static long harness_thread;
static int searches, searches_each, in_test, has_begun;
static double next_search;

static uintptr_t request(uintptr_t code, uintptr_t a, uintptr_t b, uintptr_t c) {
    const uintptr_t words[6] = {code, a, b, c};
    return grindmark_trap(0, words);
}

static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    request(PRINT, (uintptr_t)format, (uintptr_t)&arguments, 0);
    va_end(arguments);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static unsigned long size_of(int descriptor) {
    struct stat file;
    return fstat(descriptor, &file) == 0 ? file.st_size : 0;
}

static void mark(const char *what, const char *detail) {
    say("grind:%s %lu %lu %lu %lu %s\n", what, size_of(1), size_of(2),
        (unsigned long)(unsigned)request(COUNT_ERRORS, 0, 0, 0), (unsigned long)(now() * 1e3), detail);
}

static void keep_log(const char *name, const char *extension) {
    char from[PATH_MAX + 64], to[PATH_MAX + 64];
    sprintf(from, "%s/%s", logs, name);
    sprintf(to, "%s/%d.%020.0f.%s", logs, getpid(), now() * 1e9, extension);
    rename(from, to);
}

__attribute__((constructor)) static void start(void) {
    char *folder = getenv("GRIND_LOGS"), *search = getenv("GRIND_SEARCH");
    if (!folder || strlen(folder) >= sizeof logs - 64 || !request(RUNNING_ON_VALGRIND, 0, 0, 0)) return;
    strcpy(logs, folder);

    /* The next Valgrind to start would write over these. */
    char own_xml[32];
    sprintf(own_xml, "%d.xml", getpid());
    keep_log(own_xml, "xml");
    keep_log("0.log", "log");

    if (!search || *search == '-') return;
    harness_thread = getpid();
    searches = *search != 'n';
    searches_each = *search == 'e';
    *search = '-'; /* A child is no harness, even if it is a copy of this program. */
}

/* `text` is in the buffer of Rust's standard output, which is from the global allocator. If
 * Memcheck sees that allocator, a red zone comes soon before it. */
static void check_allocator(const char *text) {
    char bits[128];
    if (searches && request(GET_VBITS, (uintptr_t)text - sizeof bits, (uintptr_t)bits, sizeof bits) != UNADDRESSABLE)
        say("grind:blind\n");
}

static void begin(const char *name, size_t length) {
    char hex[2 * length + 1];
    for (size_t at = 0; at < length; at++) {
        hex[2 * at] = "0123456789abcdef"[(unsigned char)name[at] >> 4];
        hex[2 * at + 1] = "0123456789abcdef"[name[at] & 15];
    }
    hex[2 * length] = 0;
    mark("begin", hex);
    in_test = 1;
}

/* Names each process whose XML log is new, and renames that so that it is named once. */
static void name_children(int folder) {
    char entries[4096] __attribute__((aligned(8))), seen[NAME_MAX + 8];
    for (long length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            char *name = ((struct dirent64 *)(entries + at))->d_name, *rest;
            long process = strtol(name, &rest, 10);
            if (process == harness_thread || !strstr(rest, ".xml") || strstr(rest, ".seen")) continue;
            say("grind:child %ld\n", process);
            sprintf(seen, "%s.seen.xml", name);
            renameat(folder, name, folder, seen);
        }
    }
}

static void end(const char *outcome) {
    int folder = open(logs, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    name_children(folder);
    mark("end", outcome);
    in_test = 0;

    /* A byte for each test, for the progress bar and the time limit. */
    int progress = openat(folder, "progress", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    real_write(progress, ".", 1);
    close(progress);
    close(folder);

    double started = now();
    if (searches && *outcome != 'i' && (searches_each || started >= next_search)) {
        say("grind:search\n");
        request(DO_LEAK_CHECK, 0, 0, 0);
        say("grind:searched\n");
        next_search = now() + THRIFT * (now() - started);
    }
}

static int ends_with(const char *text, size_t length, const char *suffix) {
    return length >= strlen(suffix) && !memcmp(text + length - strlen(suffix), suffix, strlen(suffix));
}

/* Returns how much of the write is not libtest's own, and so should be made. */
static size_t observe(const char *text, size_t length) {
    if (!in_test) {
        const char *line = memmem(text, length, "test ", 5);
        if (!line || !ends_with(text, length, " ... ") || line + 10 > text + length) return length;
        if (!has_begun++) check_allocator(text);
        real_write(1, text, line - text);
        begin(line + 5, text + length - line - 10);
        return 0;
    }
    if (length >= 7 && !memcmp(text, "ignored", 7) && (length == 7 || text[7] == ',')) {
        end("ignored");
        return 0;
    }
    /* The result comes after whatever the test printed with no line end. */
    const char *outcome = ends_with(text, length, "ok") ? "ok" : "FAILED";
    if (!ends_with(text, length, outcome)) return length;
    real_write(1, text, length - strlen(outcome));
    end(outcome);
    return 0;
}

ssize_t write(int descriptor, const void *text, size_t length) {
    if (!real_write) real_write = dlsym(RTLD_NEXT, "write");
    if (descriptor == 1 && harness_thread && syscall(SYS_gettid) == harness_thread && length && !observe(text, length))
        return length;
    return real_write(descriptor, text, length);
}

/* The calls to AddressSanitizer. asan.rs declares and documents them.
 *
 * They are in C because stable Rust has no weak symbols, and because this file is never instrumented, and so may
 * read shadow memory and other functions' frames. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "task.h"

#define WEAK __attribute__((weak))
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t len);
WEAK void __asan_get_shadow_mapping(size_t *scale, size_t *offset);
WEAK int __asan_address_is_poisoned(const volatile void *at);
WEAK const char *__asan_locate_address(void *at, char *name, size_t name_len, void **start, size_t *len);
WEAK void __asan_set_error_report_callback(void (*callback)(const char *report));
WEAK void *__asan_get_report_address(void);
WEAK void __asan_report_error(void *pc, void *frame, void *sp, void *at, int is_write, size_t size, int unused);
WEAK int __sanitizer_get_ownership(const volatile void *start);
WEAK size_t __sanitizer_get_allocated_size(const volatile void *start);
WEAK void __sanitizer_symbolize_pc(void *pc, const char *format, char *text, size_t len);
WEAK void __sanitizer_report_error_summary(const char *line);
WEAK void __lsan_register_root_region(const void *start, size_t len);
WEAK void __lsan_unregister_root_region(const void *start, size_t len);
WEAK size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

_Bool grindmark_asan_is_present(void) { return __asan_poison_memory_region != NULL; }

/* The shim jumps here, so the frame is that of a function which the allocator has called itself. */
#define DEFINE(entry, parameters, names, ...) \
    void grindmark_asan_##entry(const struct driver *driver, const void *owner, LIST parameters) { \
        struct task task; \
        task.owner = owner, __VA_ARGS__; \
        driver->run_under_asan(&task, __builtin_frame_address(0)); \
    }
ENTRY_POINTS(DEFINE)

/* Each granule of 8 bytes has a shadow byte: 0 if all of it is accessible, 1 to 7 if that many of its first bytes
 * are, and a negative number if none is. */
enum { GRANULE = 8, POISONED_BY_USER = 0xf7, LONG_RANGE = 64 * GRANULE };

static signed char *shadow_of(uintptr_t at) {
    static size_t scale, offset;
    if (!scale) __asan_get_shadow_mapping(&scale, &offset);
    return (signed char *)((at >> 3) + offset);
}

static unsigned accessible_count(signed char shadow) { return shadow < 0 ? 0 : shadow ? shadow : GRANULE; }

void grindmark_asan_open(uintptr_t lo, uintptr_t hi) {
    if (lo >= hi) return;
    uintptr_t first = lo / GRANULE, last = hi / GRANULE;
    volatile signed char *shadow = shadow_of(lo);
    if (hi - lo > LONG_RANGE) __asan_unpoison_memory_region((void *)(first * GRANULE), (last - first) * GRANULE);
    else for (uintptr_t at = 0; at < last - first; at++) shadow[at] = 0;
    if (hi % GRANULE && accessible_count(shadow[last - first]) < hi % GRANULE) shadow[last - first] = hi % GRANULE;
}

/* Closes the bytes from `lo` to `hi` of one granule, unless an accessible byte comes after them. */
static void close_part(uintptr_t granule, unsigned lo, unsigned hi) {
    signed char *shadow = shadow_of(granule);
    unsigned count = accessible_count(*shadow);
    if (lo < count && count <= hi) *shadow = lo ? lo : POISONED_BY_USER;
}

void grindmark_asan_close(uintptr_t lo, uintptr_t hi) {
    if (lo >= hi) return;
    uintptr_t first = lo - lo % GRANULE, last = hi - hi % GRANULE;
    if (first == last) return close_part(first, lo % GRANULE, hi % GRANULE);
    if (lo % GRANULE) close_part(first, lo % GRANULE, GRANULE), first += GRANULE;
    if (hi % GRANULE) close_part(last, 0, hi % GRANULE);
    volatile signed char *shadow = shadow_of(first);
    if (last - first > LONG_RANGE) __asan_poison_memory_region((void *)first, last - first);
    else for (uintptr_t at = 0; at < (last - first) / GRANULE; at++) shadow[at] = POISONED_BY_USER;
}

_Bool grindmark_asan_is_addressable(uintptr_t at) { return !__asan_address_is_poisoned((void *)at); }

void grindmark_asan_overwrite_pointers(uintptr_t lo, uintptr_t hi, uintptr_t lowest, uintptr_t highest) {
    for (lo += -lo % sizeof lo; lo + sizeof lo <= hi; lo += sizeof lo) {
        volatile uintptr_t *word = (uintptr_t *)lo;
        if (*word - lowest < highest - lowest) *word = (uintptr_t)0xbebebebebebebebe;
    }
}

size_t grindmark_asan_block_size(uintptr_t start) {
    return __sanitizer_get_ownership((void *)start) ? __sanitizer_get_allocated_size((void *)start) : 0;
}

/* The numbers match `Place` in asan.rs. */
int grindmark_asan_locate(uintptr_t at, uintptr_t *block) {
    enum { OTHER, HEAP, STACK };
    char name[1];
    size_t len;
    const char *kind = __asan_locate_address((void *)at, name, sizeof name, (void **)block, &len);
    return !strcmp(kind, "heap") ? HEAP : !strcmp(kind, "stack") ? STACK : OTHER;
}

void grindmark_asan_set_root(uintptr_t start, size_t len, _Bool is_root) {
    if (len && __lsan_register_root_region) (is_root ? __lsan_register_root_region : __lsan_unregister_root_region)((void *)start, len);
}

/* Code that keeps no frame pointer leaves any value in its place. Asking libc where this thread's stack ends would
 * call malloc, which a signal handler must not. So we stop at a frame that is not close above the last. */
size_t grindmark_asan_walk(const uintptr_t *frame, uintptr_t *addresses, size_t most) {
    enum { LARGEST_FRAME = 1 << 20 };
    extern WEAK void *__libc_stack_end;
    uintptr_t top = (uintptr_t)pthread_self();
    if (top < (uintptr_t)frame && &__libc_stack_end) top = (uintptr_t)__libc_stack_end;
    size_t count = 0;
    while (count < most && frame[1] > 4096) {
        addresses[count++] = frame[1];
        uintptr_t next = frame[0];
        if (next - (uintptr_t)frame - 1 >= LARGEST_FRAME || next % sizeof next || next + 2 * sizeof next > top) break;
        frame = (uintptr_t *)next;
    }
    return count;
}

void grindmark_asan_say(const char *line) { __sanitizer_report_error_summary(line); }

void grindmark_asan_say_stack(const uintptr_t *addresses, size_t count) {
    char text[4096], line[sizeof text + 64];
    for (size_t at = 0, number = 0; at < count; at++) {
        /* Each inlined function gets a string of its own, and an empty string follows the last. */
        memset(text, 0, sizeof text);
        __sanitizer_symbolize_pc((void *)addresses[at], "%F %L", text, sizeof text - 2);
        for (const char *frame = text; *frame; frame += strlen(frame) + 1) {
            snprintf(line, sizeof line, "    #%zu %p %s", number++, (void *)(addresses[at] - 1), frame);
            grindmark_asan_say(line);
        }
    }
}

void grindmark_asan_report(const uintptr_t *frame, uintptr_t at) {
    if (!frame) frame = __builtin_frame_address(0);
    __asan_report_error((void *)frame[1], (void *)frame[0], (void *)frame, (void *)at, 0, 1, 0);
    /* This prevents a tail call, which would end our own frame. */
    __asm__ volatile("");
}

static void (*describe)(uintptr_t at);

void grindmark_asan_describe_with(void (*new)(uintptr_t at)) { __atomic_store_n(&describe, new, __ATOMIC_RELEASE); }

static void on_report(const char *report) {
    (void)report;
    void (*known)(uintptr_t) = __atomic_load_n(&describe, __ATOMIC_ACQUIRE);
    if (known) known((uintptr_t)__asan_get_report_address());
}

/* ASan has room for one callback. Taking it before `main` lets a program's own callback replace ours. */
__attribute__((constructor)) static void take_callback(void) {
    if (__asan_set_error_report_callback) __asan_set_error_report_callback(on_report);
}

/* Whether a handler of this signal may be a timer's or a collector's. */
static int may_interrupt(int signal) {
    switch (signal) {
    case SIGSEGV: case SIGBUS: case SIGFPE: case SIGILL: case SIGTRAP: case SIGSYS: case SIGABRT:
    case SIGINT: case SIGTERM: case SIGPIPE: case SIGCHLD:
        return 0;
    case SIGALRM: case SIGUSR1: case SIGUSR2: case SIGXFSZ:
        /* libFuzzer's handlers only end the process. */
        return !LLVMFuzzerMutate;
    default:
        return 1;
    }
}

_Bool grindmark_asan_has_handlers(void) {
    enum { LONGEST_INTERVAL = 4096 };
    static __thread unsigned calls_left, interval;
    static _Bool has_handlers;
    if (__atomic_load_n(&has_handlers, __ATOMIC_RELAXED)) return 1;
    if (calls_left--) return 0;
    calls_left = interval, interval = interval < LONGEST_INTERVAL ? 2 * interval + 1 : interval;
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        int is_reserved = signal > SIGSYS && signal < SIGRTMIN;
        if (is_reserved || !may_interrupt(signal) || sigaction(signal, NULL, &action)) continue;
        if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return __atomic_store_n(&has_handlers, 1, __ATOMIC_RELAXED), 1;
    }
    return 0;
}

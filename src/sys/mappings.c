/* Wrappers for libc's mapping calls, which change Memcheck's marks, and for __libc_freeres, which runs at exit.
 * They report each call to a callback function: `MappingHook` in mod.rs.
 *
 * Valgrind redirects a function to any symbol that is named as WRAPPER names it (`m_redir.c`). So no preloaded
 * library is needed, and no wrapper runs outside Valgrind. A wrapper can be entered as soon as its library is
 * mapped, so until a callback is installed it must use nothing that the loader has to relocate. */
#define _GNU_SOURCE
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define GRINDMARK_DEFINES_WRAPPERS
#include "header.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* Matches `MappingEvent` in mod.rs. */
enum event { BEGIN, END, PROTECTED, REPLACED, PLACED_BY_KERNEL, UNMAPPED, SEARCH = 10, EXITING, DESTRUCTORS_RUN };

typedef uintptr_t hook_function(uintptr_t event, uintptr_t start, uintptr_t len);

/* NO_HOOK is not 0, so that `installed_hook` is in the mapped file. The loader sets up .bss only later. */
#define NO_HOOK 1
static volatile uintptr_t installed_hook = NO_HOOK;

/* Valgrind uses only the wrappers of the first copy of this library that it loads, and that copy may never
 * install a callback. So another copy lends its own callback, by a zero-length mprotect with one of these flags. */
#define LEND_HOOK 0x10000000
#define RECLAIM_HOOK 0x20000000
static volatile int has_borrowed_hook, has_been_called;
/* A zero-length mprotect with this flag passes its address to the callback as a SEARCH job, or sends EXITING if the
 * address is null. The library that `cargo grind` preloads makes these calls. */
#define TELL_HOOK 0x40000000

static hook_function *own_hook;
static int has_left, is_exiting;

/* Distinguishes exit from dlclose. At exit, our atexit handler has set `has_left` before any destructor runs.
 * In dlclose, that handler runs only after this destructor. */
__attribute__((destructor)) static void notice_exit(void) { is_exiting = own_hook && has_left; }

/* Priority 101 makes this the last destructor to run in the executable or library that contains it. */
__attribute__((destructor(101))) static void after_destructors(void) {
    if (is_exiting) own_hook(DESTRUCTORS_RUN, 0, 0);
}

static void call_wrapper(hook_function *hook, int request) {
    int error = errno;
    mprotect((void *)(uintptr_t)hook, 0, request);
    errno = error;
}

#ifdef CALL_ORIGINAL

#define WRAPPER(tag, function) _vgw##tag##ZU_libcZdZa_##function

/* Sends BEGIN to the installed callback and evaluates to that callback, or evaluates to null if there is none. */
#define BEGIN_CALL() \
    __extension__({ \
        uintptr_t address = installed_hook; \
        if (address != NO_HOOK) ((hook_function *)address)(BEGIN, 0, 0); \
        address == NO_HOOK ? NULL : (hook_function *)address; \
    })

static inline __attribute__((always_inline)) uintptr_t
protect(ORIGINAL original, uintptr_t start, uintptr_t len, uintptr_t access, uintptr_t key) {
    hook_function *hook = BEGIN_CALL();
    uintptr_t result;
    CALL_ORIGINAL(result, original, start, len, access, key, 0, 0, 0, 0);
    if (hook) {
        if ((int)result == 0 && (int)access != PROT_NONE) hook(PROTECTED, start, len);
        hook(END, 0, 0);
    }
    return result;
}

/* `a`, `b` and `c` carry the file offset, however the calling convention lays out a 64-bit argument. */
static inline __attribute__((always_inline)) uintptr_t
map(ORIGINAL original, uintptr_t hint, uintptr_t len, uintptr_t access, uintptr_t flags,
    uintptr_t file, uintptr_t a, uintptr_t b, uintptr_t c) {
    hook_function *hook = BEGIN_CALL();
    uintptr_t start;
    CALL_ORIGINAL(start, original, hint, len, access, flags, file, a, b, c);
    if (hook) {
        if ((void *)start != MAP_FAILED) hook(start == hint ? REPLACED : PLACED_BY_KERNEL, start, len);
        hook(END, 0, 0);
    }
    return start;
}

/* The number is the wrapper's equivalence class in Valgrind. A second copy of this library has the same
 * numbers, so Valgrind treats its wrappers as equivalent, and keeps the first copy's without a warning. */
uintptr_t WRAPPER(77010, mprotect)(uintptr_t start, uintptr_t len, uintptr_t access) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    if (len == 0 && (int)access == TELL_HOOK) {
        if (installed_hook != NO_HOOK) ((hook_function *)installed_hook)(start ? SEARCH : EXITING, start, 0);
        return 0;
    }
    if (len == 0 && (int)access == LEND_HOOK) {
        has_been_called = 1;
        if (installed_hook == NO_HOOK) installed_hook = start, has_borrowed_hook = 1;
        return 0;
    }
    if (len == 0 && (int)access == RECLAIM_HOOK) {
        if (has_borrowed_hook && installed_hook == start) installed_hook = NO_HOOK;
        return 0;
    }
    return protect(original, start, len, access, 0);
}

uintptr_t WRAPPER(77020, pkey_mprotect)(uintptr_t start, uintptr_t len, uintptr_t access, uintptr_t key) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    return protect(original, start, len, access, key);
}

uintptr_t WRAPPER(77030, mmap)(uintptr_t hint, uintptr_t len, uintptr_t access, uintptr_t flags,
                               uintptr_t file, uintptr_t offset) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    return map(original, hint, len, access, flags, file, offset, 0, 0);
}

#if UINTPTR_MAX == UINT32_MAX
/* Only 32-bit targets need this wrapper. On 64-bit targets, mmap64 is an alias of mmap. */
uintptr_t WRAPPER(77040, mmap64)(uintptr_t hint, uintptr_t len, uintptr_t access, uintptr_t flags,
                                 uintptr_t file, uintptr_t a, uintptr_t b, uintptr_t c) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    return map(original, hint, len, access, flags, file, a, b, c);
}
#endif

uintptr_t WRAPPER(77050, munmap)(uintptr_t start, uintptr_t len) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    hook_function *hook = BEGIN_CALL();
    uintptr_t result;
    /* Report before unmapping. Afterwards, another thread may already have a region at these addresses. */
    if (hook) hook(UNMAPPED, start, len);
    CALL_ORIGINAL(result, original, start, len, 0, 0, 0, 0, 0, 0);
    if (hook) {
        if ((int)result != 0) hook(REPLACED, start, len);
        hook(END, 0, 0);
    }
    return result;
}

uintptr_t WRAPPER(77060, mremap)(uintptr_t old, uintptr_t old_len, uintptr_t len, uintptr_t flags,
                                 uintptr_t target) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    hook_function *hook = BEGIN_CALL();
    uintptr_t start;
    /* Report first, as in munmap. Any range that turns out to stay mapped is then reported as REPLACED. */
    if (hook) hook(UNMAPPED, old, old_len);
    CALL_ORIGINAL(start, original, old, old_len, len, flags, target, 0, 0, 0);
    if (!hook) return start;
    if ((void *)start == MAP_FAILED) {
        hook(REPLACED, old, old_len);
    } else if (start == old) {
        hook(REPLACED, old, len);
    } else {
        if ((int)flags & MREMAP_DONTUNMAP) hook(REPLACED, old, old_len);
        hook((int)flags & MREMAP_FIXED ? REPLACED : PLACED_BY_KERNEL, start, len);
    }
    hook(END, 0, 0);
    return start;
}

/* Valgrind calls __libc_freeres just before its last leak search, when only one thread is left. It does so
 * after _exit too, but not after a fatal signal (`final_tidyup` in m_main.c). */
uintptr_t WRAPPER(77070, __libc_freeres)(void) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    if (installed_hook != NO_HOOK) ((hook_function *)installed_hook)(EXITING, 0, 0);
    uintptr_t result;
    CALL_ORIGINAL(result, original, 0, 0, 0, 0, 0, 0, 0, 0);
    return result;
}

/* References a wrapper so that the linker keeps it. No code calls a wrapper directly. */
#define KEEP(wrapper) __asm__ volatile("" : : "r"(wrapper))

#endif

void grindmark_watch_mappings(hook_function *hook) {
#ifdef CALL_ORIGINAL
    KEEP(WRAPPER(77010, mprotect));
    KEEP(WRAPPER(77020, pkey_mprotect));
    KEEP(WRAPPER(77030, mmap));
#if UINTPTR_MAX == UINT32_MAX
    KEEP(WRAPPER(77040, mmap64));
#endif
    KEEP(WRAPPER(77050, munmap));
    KEEP(WRAPPER(77060, mremap));
    KEEP(WRAPPER(77070, __libc_freeres));
#endif
    own_hook = hook;
    installed_hook = (uintptr_t)hook;
    has_borrowed_hook = 0;
    call_wrapper(hook, LEND_HOOK);
}

void grindmark_reclaim_hook(hook_function *hook) {
    has_left = 1;
    call_wrapper(hook, RECLAIM_HOOK);
}

_Bool grindmark_wraps_freeres(void) {
#ifdef __GLIBC__
    return has_been_called;
#else
    return 0;
#endif
}

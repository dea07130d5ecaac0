/* Wrappers for libc's mapping calls, which change Memcheck's marks, and for its last call at exit. shim.rs declares the hook.
 *
 * Valgrind redirects a function to any symbol with a name of this form (`m_redir.c`), so there is
 * no preload, and outside Valgrind none of this runs. A wrapper can be entered as soon as its
 * library is mapped. So until there is a hook, it uses nothing that the loader must relocate. */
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

/* It starts as 1, to lie in the mapped file, and not in the zeroed memory that is set up later. */
#define NO_HOOK 1
static volatile uintptr_t installed_hook = NO_HOOK;

/* Valgrind uses the wrappers of the first copy of this library that it loaded, which may never
 * install a hook. So another copy lends it one, by an mprotect of no bytes with these flags. */
#define LEND_HOOK 0x10000000
#define RECLAIM_HOOK 0x20000000
static volatile int has_borrowed_hook, has_been_called;
/* With this flag, such a call passes a SEARCH job to the hook, or EXITING if it has none. The hook that
 * `cargo grind` preloads does that. */
#define TELL_HOOK 0x40000000

static hook_function *own_hook;
static int has_left, is_exiting;

/* Exit handlers run before any destructor. In dlclose they run after this one. */
__attribute__((destructor)) static void notice_exit(void) { is_exiting = own_hook && has_left; }

/* Of the destructors in this file's executable or library, it runs last. */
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

/* Evaluates to the hook, which has been told that a call begins, or to null. */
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

/* The last three words hold the offset, however the C convention lays out one of 64 bits. */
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

/* The digits put a wrapper in a class of its own, so Valgrind takes that of a second copy of this
 * library for an equal, and keeps the first without a warning. */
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
/* With 64-bit addresses, this is another name for mmap. */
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
    /* Afterwards would be too late: another thread may already have a region at these addresses. */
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
    /* As in munmap. Whatever turns out to stay is announced again. */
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

/* Valgrind calls this just before its last leak search, when only one thread is left. It does so after
 * _exit too, but not after a fatal signal (`final_tidyup` in m_main.c). */
uintptr_t WRAPPER(77070, __libc_freeres)(void) {
    ORIGINAL original;
    GET_ORIGINAL(original);
    if (installed_hook != NO_HOOK) ((hook_function *)installed_hook)(EXITING, 0, 0);
    uintptr_t result;
    CALL_ORIGINAL(result, original, 0, 0, 0, 0, 0, 0, 0, 0);
    return result;
}

/* Nothing calls a wrapper, so the linker would drop it without a use such as this. */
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

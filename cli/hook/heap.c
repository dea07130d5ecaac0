/* Finds out whether Memcheck sees the blocks of Rust's global allocator. */
#include "hook.h"

#include <link.h>
#include <stdio.h>

__attribute__((weak, visibility("default"))) void *__asan_region_is_poisoned(const void *start, size_t length);

int is_addressable(const char *start, size_t length) {
    if (__asan_region_is_poisoned) return !__asan_region_is_poisoned(start, length);
    enum { UNADDRESSABLE = 3 };
    static char bits[4096];
    return request(GET_VBITS, (uintptr_t)start, (uintptr_t)bits, length) != UNADDRESSABLE;
}

/* `text` points into Rust's stdout buffer, which comes from the global allocator. If Memcheck sees that
 * allocator's blocks, the 128 bytes before `text` include an inaccessible red zone. If not, we log "blind". */
void check_heap_by_buffer(const char *text) {
    if (is_addressable(text - 128, 128)) write_mark("blind");
}

static int take_first_base(struct dl_phdr_info *module, size_t size, void *base) {
    (void)size;
    *(uintptr_t *)base = module->dlpi_addr;
    return 1;
}

/* Allocates and frees blocks of many sizes, says whether the checker saw the frees, and exits before `main` runs.
 * This covers the calls that the compiler has inlined, which allocators/global.c can't see. */
void probe_allocator(const char *offsets) {
    if (!offsets || !(*logs || __asan_region_is_poisoned)) return;
    uintptr_t base;
    dl_iterate_phdr(take_first_base, &base);
    char *rest, *(*allocate)(size_t, size_t) = (void *)(base + strtoul(offsets, &rest, 10));
    void (*release)(char *, size_t, size_t) = (void *)(base + strtoul(rest, NULL, 10));

    /* One usual alignment: link-time optimisation removes the code for any that the program never asks for. */
    int is_seen = 1;
    for (size_t size = 1; is_seen && size <= 32 << 20; size += size < 1024 ? 1 : size / 8) {
        char *block = allocate(size, 8);
        if (block) release(block, size, 8);
        is_seen = !block || !is_addressable(block, 1);
        /* Don't wait for the end, as an allocator that has a limit may abort. */
        if (size > 1 && is_seen) continue;
        if (__asan_region_is_poisoned) dprintf(1, is_seen ? "seen\n" : "blind\n");
        else write_mark(is_seen ? "seen" : "blind");
    }
    _exit(0);
}

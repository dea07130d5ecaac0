/* Checks that Memcheck sees each block of a Rust program's own global allocator.
 *
 * Valgrind applies these wrappers only if it is given the soname synonym "grindglobal". */
#include "allocators.h"

#ifdef CALL_ORIGINAL
/* How many allocations have begun and ended. A freed block is accessible again once another thread gets it. */
static word begun, ended;

static void report_unseen(void) {
    static int is_reported;
    if (!is_reported++) write_mark("blind");
}

/* A block from malloc has a red zone after it. If a wrapper has added a header and a trailer, the red zone is
 * a little before the block. The mimalloc crate rounds sizes up to words, which would hide a small overrun. */
static void check_new(word block, word size) {
    if (!block || !is_addressable((char *)block + size, 1) || trim_padding(block, size)) return;
    if (is_addressable((char *)block - 128, 128) && is_addressable((char *)block - 4096, 4096)) report_unseen();
}

static void check_freed(word block, word ended_before) {
    if (is_addressable((char *)block, 1) && __atomic_load_n(&begun, __ATOMIC_SEQ_CST) == ended_before) report_unseen();
}

static inline __attribute__((always_inline)) word allocate(ORIGINAL original, word a, word b, word c, word d) {
    word block;
    __atomic_add_fetch(&begun, 1, __ATOMIC_SEQ_CST);
    CALL_ORIGINAL(block, original, a, b, c, d, 0, 0, 0, 0);
    __atomic_add_fetch(&ended, 1, __ATOMIC_SEQ_CST);
    return block;
}

/* Newer compilers mangle these names, and link-time optimisation may add a suffix. */
#define GLOBAL(name, mangled_length, ...) \
    INTERPOSED word _vgw00000ZZ_VgSoSyngrindglobal_Za##mangled_length##___rust_##name##Za(word a, word b, word c, word d) { \
        ORIGINAL original; \
        GET_ORIGINAL(original); \
        __VA_ARGS__; \
    } \
    INTERPOSED word _vgw00000ZZ_VgSoSyngrindglobal___rust_##name(word, word, word, word) \
        __attribute__((alias("_vgw00000ZZ_VgSoSyngrindglobal_Za" #mangled_length "___rust_" #name "Za")));

GLOBAL(alloc, 12, word block = allocate(original, a, b, c, d); check_new(block, a); return block)
GLOBAL(alloc_zeroed, 19, word block = allocate(original, a, b, c, d); check_new(block, a); return block)
/* An optimised build may drop unused arguments, so the new size may not be the fourth. */
GLOBAL(realloc, 14, word before = ended, block = allocate(original, a, b, c, d); if (block && block != a) check_freed(a, before + 1); return block)
GLOBAL(dealloc, 14, word before = ended, unused; CALL_ORIGINAL(unused, original, a, b, c, d, 0, 0, 0, 0); check_freed(a, before); return unused)
#endif

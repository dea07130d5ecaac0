/* Logs each failed mmap of 1 GiB or more. Valgrind has little address space, and refuses them silently. */
#include "hook.h"

#include <sys/mman.h>

/* Not for 32-bit machines, where failures of large mappings are normal, or s390x, whose mmap call takes other arguments. */
#if defined __LP64__ && !defined __s390x__
enum { GIB = 1 << 30 };

REAL(mmap)

INTERPOSED void *mmap(void *at, size_t length, int access, int flags, int file, off_t offset) {
    /* Before the hook has started, our caller may be an allocator that is initialising. find_mmap may allocate,
     * so make the system call directly. */
    if (!*logs) return (void *)syscall(SYS_mmap, at, length, (long)access, (long)flags, (long)file, offset);
    void *mapped = find_mmap()(at, length, access, flags, file, offset);
    if (mapped == MAP_FAILED && length >= GIB) write_mark("refused %lu", length / GIB);
    return mapped;
}

INTERPOSED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
#endif

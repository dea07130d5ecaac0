/* Says when a very large mapping fails. Valgrind has little address space, and refuses silently. */
#include "hook.h"

#include <sys/mman.h>

/* On 32-bit machines such a failure is no surprise. s390x has another form of the system call. */
#if defined __LP64__ && !defined __s390x__
enum { GIB = 1 << 30 };

REAL(mmap)

INTERPOSED void *mmap(void *at, size_t length, int access, int flags, int file, off_t offset) {
    /* Looking libc's function up may allocate, and an allocator that is starting calls this. */
    if (!*logs) return (void *)syscall(SYS_mmap, at, length, (long)access, (long)flags, (long)file, offset);
    void *mapped = find_mmap()(at, length, access, flags, file, offset);
    if (mapped == MAP_FAILED && length >= GIB) say("refused %lu", length / GIB);
    return mapped;
}

INTERPOSED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
#endif

/* Plants a bug in svn or nginx, through LD_PRELOAD. It keeps a pointer that the program passed to a library, and
 * reads it during the next such call. By then the program has reset the pool that the pointer came from. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/uio.h>

static void read_the_last_and_keep(const void *pointer) {
    static const volatile char *last;
    static volatile char value __attribute__((unused));
    if (last) value = *last;
    last = pointer;
}

/* svn builds the paths of its files in pools. */
int apr_file_open(void **file, const char *path, int flags, int permissions, void *pool) {
    read_the_last_and_keep(path);
    return ((__typeof__(apr_file_open) *)dlsym(RTLD_NEXT, __func__))(file, path, flags, permissions, pool);
}

/* nginx builds the header of a response in its request's pool. */
ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    read_the_last_and_keep(parts->iov_base);
    return ((__typeof__(writev) *)dlsym(RTLD_NEXT, __func__))(descriptor, parts, count);
}

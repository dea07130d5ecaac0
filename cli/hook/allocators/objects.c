/* The table of the objects that serve.c has handed out.
 *
 * Each operation runs on the real CPU, where Valgrind lets no other thread or signal handler run. So the table
 * needs no lock, and a fork can't find it half changed. Code there must not make a system call or a request. */
#include "allocators.h"

#include <sys/mman.h>

enum { BUCKET_BITS = 19, SLAB = 4096 };
enum { CALL_ON_REAL_CPU = 0x1102, MAKE_MEM_NOACCESS = 0x4d430000 };

word next_serial;
static struct buckets {
    struct object *by_block[1 << BUCKET_BITS], *by_pool[1 << BUCKET_BITS];
} *buckets;
static struct object *unused;

static word on_real_cpu(word (*operation)(word thread, word argument), word argument) {
    return request(CALL_ON_REAL_CPU, (word)operation, argument, 0);
}

static unsigned bucket_of(word address) { return (uint64_t)address * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS); }

static struct object **link_to(word block) {
    struct object **link = &buckets->by_block[bucket_of(block)];
    while (*link && (*link)->hidden_block != ~block) link = &(*link)->next;
    return link;
}

static void leave_pool(struct object *object) {
    if (!object->link_in_pool) return;
    if ((*object->link_in_pool = object->next_in_pool)) object->next_in_pool->link_in_pool = object->link_in_pool;
    object->link_in_pool = NULL;
}

static void recycle(struct object *object) { object->root = 0, object->next = unused, unused = object; }

ON_REAL_CPU word find_now(word thread, word block) {
    (void)thread;
    return buckets ? (word)*link_to(block) : 0;
}

ON_REAL_CPU word remove_now(word thread, word argument) {
    struct object *copy = (struct object *)argument, *object = (struct object *)find_now(thread, ~copy->hidden_block);
    if (!object) return 0;
    *link_to(~copy->hidden_block) = object->next;
    *copy = *object;
    leave_pool(object), recycle(object);
    return 1;
}

/* Returns 0 if the table needs more memory first. */
ON_REAL_CPU word add_now(word thread, word new) {
    struct object *object = unused;
    if (!object || !buckets) return 0;
    unused = object->next;
    *object = *(struct object *)new;
    object->thread = thread, object->serial = next_serial++;
    /* An older object at this address went to a function that Valgrind itself replaces, such as free. */
    remove_now(thread, new);
    *link_to(~object->hidden_block) = object;
    if (!object->has_pool) return 1;
    struct object **first = &buckets->by_pool[bucket_of(~object->hidden_pool)];
    if ((object->next_in_pool = *first)) (*first)->link_in_pool = &object->next_in_pool;
    object->link_in_pool = first, *first = object;
    return 1;
}

ON_REAL_CPU word add_slab_now(word thread, word slab) {
    (void)thread;
    for (int at = 0; at < SLAB; at++) recycle((struct object *)slab + at);
    return 0;
}

ON_REAL_CPU word set_buckets_now(word thread, word new) {
    (void)thread;
    if (!buckets) buckets = (struct buckets *)new;
    return 0;
}

static word map_or_abort(size_t size) {
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) abort();
    return (word)mapped;
}

void add_object(struct object *object) {
    while (!on_real_cpu(add_now, (word)object)) {
        on_real_cpu(add_slab_now, map_or_abort(SLAB * sizeof *object));
        if (buckets) continue;
        word new = map_or_abort(sizeof *buckets);
        /* Each leak search would otherwise read all the buckets. */
        request(MAKE_MEM_NOACCESS, new, sizeof *buckets, 0);
        on_real_cpu(set_buckets_now, new);
    }
}

struct object *find_object(word block) { return (struct object *)on_real_cpu(find_now, block); }

int remove_object(struct object *object) { return on_real_cpu(remove_now, (word)object); }

ON_REAL_CPU word is_inside_now(word thread, word address) {
    for (word start = address & ~(word)7; address - start < 4096; start -= 8) {
        const struct object *object = (struct object *)find_now(thread, start);
        if (object) return address - start <= object->size;
    }
    return 0;
}

int is_inside_object(word address) { return on_real_cpu(is_inside_now, address); }

struct pool_change {
    word allocator, pool, serial;
    int removes;
};

ON_REAL_CPU word change_pool_now(word thread, word argument) {
    const struct pool_change *change = (struct pool_change *)argument;
    struct object *removed = NULL, *next = buckets ? buckets->by_pool[bucket_of(change->pool)] : NULL;
    for (struct object *object; (object = next);) {
        next = object->next_in_pool;
        if (object->hidden_pool != ~change->pool || object->allocator != change->allocator) continue;
        if (object->serial >= change->serial && object->thread != thread) continue;
        leave_pool(object);
        if (change->removes) *link_to(~object->hidden_block) = object->next, object->next = removed, removed = object;
        else object->has_pool = 0;
    }
    return (word)removed;
}

struct object *remove_pool(unsigned allocator, word pool, word serial) {
    return (struct object *)on_real_cpu(change_pool_now, (word)&(struct pool_change){allocator, pool, serial, 1});
}

void detach_pool(unsigned allocator, word pool) {
    on_real_cpu(change_pool_now, (word)&(struct pool_change){allocator, pool, next_serial, 0});
}

ON_REAL_CPU word recycle_now(word thread, word list) {
    (void)thread;
    for (struct object *object, *next = (struct object *)list; (object = next);) next = object->next, recycle(object);
    return 0;
}

void recycle_objects(struct object *list) { on_real_cpu(recycle_now, (word)list); }

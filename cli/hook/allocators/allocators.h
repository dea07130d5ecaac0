/* Serves the objects of a custom allocator from Memcheck's own heap.
 *
 * Valgrind redirects each described function to a wrapper in serve.c. The wrapper calls the real function
 * first, so the allocator's statistics, failures and side effects are what they are natively. It keeps the
 * real block as the object's *twin*, which the program never sees, and returns a block from malloc instead.
 * When the program passes that block back, the wrapper gives the twin to the real function.
 *
 * objects.c keeps the table from each object to its twin. */
#include "../hook.h"

/* Our own instructions for calling a wrapped function need no valgrind.h. */
#if defined __x86_64__ || defined __aarch64__
#define GRINDMARK_OWN_HEADER
#endif
#include "header.h"

typedef uintptr_t word;

/* A wrapped function's first six arguments are in a[1] to a[6]. a[0] is 0, and stands for any argument that
 * the function lacks. */
enum { ARGUMENTS = 7 };

struct object {
    /* The next object in the same bucket of the table, or in a list of removed objects. */
    struct object *next;
    /* The list of the objects whose pools share a bucket. Both are NULL for an object with no pool. */
    struct object *next_in_pool, **link_in_pool;
    /* These three are inverted, so that the leak search does not take them for pointers. */
    word hidden_block, hidden_twin, hidden_pool;
    /* An address to keep reachable, or 0. */
    word root;
    /* `capacity` is how far the block can grow in place. */
    word size, capacity;
    /* Objects are numbered in the order of their allocation. */
    word serial;
    unsigned short thread;
    unsigned char allocator, is_zeroed, has_pool, align_bits;
    /* Whether the program may pass the block to the C library's free. */
    unsigned char suits_free;
};

/* The number that the next object will get. */
extern word next_serial;

void add_object(struct object *object);
/* Returns the object that starts at `block`, or NULL. */
struct object *find_object(word block);
/* Whether `address` is in the first page of some object, after its start. */
int is_inside_object(word address);
/* Forgets the object that has this `hidden_block`, and copies it to `object`. Returns 0 if there is none. */
int remove_object(struct object *object);
/* Takes a pool's objects out of the table, and returns them as a list. It leaves any object that another
 * thread has allocated from `serial` on: that thread has made a new pool at the same address. */
struct object *remove_pool(unsigned allocator, word pool, word serial);
void recycle_objects(struct object *list);
/* Makes a pool's objects outlive it. */
void detach_pool(unsigned allocator, word pool);

/* In serve.c. Cuts the object at `block` down to `size`, if that was rounded up to a word. Returns 0 if there is
 * no such object. */
int trim_padding(word block, word size);

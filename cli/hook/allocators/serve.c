/* The wrappers of the functions that descriptions of allocators name.
 *
 * Valgrind finds a wrapper by its symbol, which spells the name of the function to wrap. So this file has a
 * fixed number of wrappers with placeholder symbols. `src/tool/valgrind/hook/wrappers.rs` renames them in its
 * copy of the library, and fills in `grind_functions`. The log reader knows the functions called `grind_…`. */
#define GRINDMARK_DEFINES_WRAPPERS
#include "allocators.h"

#ifdef CALL_ORIGINAL
#include <malloc.h>

/* The same order as `Action` in `src/instrument/allocators/description.rs`. */
enum action { ALLOC, ALLOC_ZEROED, ALLOC_STRING, REALLOC, REALLOC_ZEROED, FREE, TRY_FREE, RESET, DETACH, SIZE, EXPAND, OTHER, UNSUPPORTED, MALLCTL };
enum { USUAL_ALIGN = 2 * sizeof(word) };
enum { MOST_ALLOCATORS = 16, MOST_FUNCTIONS = 256 };
enum { RESIZE_IN_PLACE = 0x130b };

struct function {
    unsigned char action, allocator;
    /* Which argument each is, or 0. */
    unsigned char size, count, align, pool, pointer, flags, out;
    unsigned char size_is_in_words;
    /* These describe the allocator as a whole. */
    unsigned char is_shipped, owns_objects, tells_sizes;
};

/* The initial value keeps the table in the file, where it can be filled in. */
__attribute__((used, visibility("default"))) struct function grind_functions[MOST_FUNCTIONS] = {{.action = OTHER}};

/* An allocator may define malloc as another name for a wrapped function, so we can't call malloc. Valgrind
 * replaces any global function of that name, and wrappers.rs takes `grind_own_` off these functions' names. */
#define OWN __attribute__((visibility("default"), noinline))
OWN void *grind_own_malloc(size_t size) { return malloc(size); }
OWN void *grind_own_memalign(size_t align, size_t size) { return memalign(align, size); }
OWN void grind_own_free(void *block) { free(block); }
OWN size_t grind_own_malloc_usable_size(void *block) { return malloc_usable_size(block); }

/* Where it would be a bug to pass an object to free, the object comes from C++'s new[]. Memcheck then reports it. */
#if __SIZEOF_SIZE_T__ == 8
#define NEW_ARRAY(rest) grind_own__Znam##rest##RKSt9nothrow_t
#else
#define NEW_ARRAY(rest) grind_own__Znaj##rest##RKSt9nothrow_t
#endif
OWN void *NEW_ARRAY()(size_t size, void *tag) { return calloc(size, 1 + !tag); }
OWN void *NEW_ARRAY(St11align_val_t)(size_t size, size_t align, void *tag) { return memalign(align, size + !tag); }
OWN void grind_own__ZdaPv(void *block) { free(realloc(block, 1)); }
OWN void grind_own__ZdaPvSt11align_val_t(void *block, size_t align) { free(realloc(block, align)); }

#define INLINE static inline __attribute__((always_inline))
#define FRAME static __attribute__((noinline))

/* While the real function runs, the calls that it makes to its own allocator must get real blocks. For each
 * allocator, this points at a word on the stack of the wrapper that has called the real function. */
static __thread volatile word *inside[MOST_ALLOCATORS] __attribute__((tls_model("initial-exec")));

/* An exception or a longjmp may have left that wrapper. Its word is then gone, undefined or overwritten. */
INLINE int is_inside(unsigned allocator) {
    volatile word *cookie = inside[allocator];
    if (!cookie) return 0;
    word undefined_bits = 0;
    if (request(GET_VBITS, (word)cookie, (word)&undefined_bits, sizeof *cookie) == 1 && !undefined_bits && *cookie == ~(word)cookie)
        return 1;
    inside[allocator] = NULL;
    return 0;
}

INLINE word call(ORIGINAL original, const word *a) {
    word result;
    CALL_ORIGINAL(result, original, a[1], a[2], a[3], a[4], a[5], a[6], 0, 0);
    return result;
}

INLINE word call_inside(const struct function *function, ORIGINAL original, const word *a) {
    volatile word cookie = ~(word)&cookie;
    inside[function->allocator] = &cookie;
    word result = call(original, a);
    inside[function->allocator] = NULL;
    return result;
}

/* Says once that the run can't be clean, because this function could not be followed. */
static void report_unserved(const struct function *function) {
    static char is_reported[MOST_FUNCTIONS];
    if (!is_reported[function - grind_functions]++) write_mark("unserved %d", (int)(function - grind_functions));
}

/* Says once which file a user's allocator is in, so that cargo-grind can look for its other functions there. */
static void report_file(const struct function *function, const void *code) {
    static char is_reported[MOST_ALLOCATORS];
    Dl_info file;
    if (is_reported[function->allocator] || !*logs) return;
    is_reported[function->allocator] = 1;
    if (dladdr(code, &file)) write_mark("allocator-file %s", file.dli_fname);
}

static void resize_block(word block, word old_size, word new_size) {
    grindmark_trap(0, (const word[6]){RESIZE_IN_PLACE, block, old_size, new_size});
}

/* Whether each allocator is also the process's malloc, as the C libraries of jemalloc and mimalloc can be. */
static enum { NOT_KNOWN, IS_MALLOC, IS_SEPARATE } roles[MOST_ALLOCATORS];

static void find_role(const struct function *function, const void *code) {
    Dl_info own, of_malloc;
    /* Looking may allocate. */
    roles[function->allocator] = IS_MALLOC;
    if (!dladdr(code, &own) || !dladdr(dlsym(RTLD_DEFAULT, "malloc"), &of_malloc) || own.dli_fbase != of_malloc.dli_fbase)
        roles[function->allocator] = IS_SEPARATE;
}

INLINE word new_block(const struct object *object) {
    word align = (word)1 << object->align_bits, size = object->capacity;
    if (align <= USUAL_ALIGN) return (word)(object->suits_free ? grind_own_malloc(size) : NEW_ARRAY()(size, roles));
    /* Newer Valgrinds report an aligned block of no size. */
    size += !size;
    return (word)(object->suits_free ? grind_own_memalign(align, size) : NEW_ARRAY(St11align_val_t)(size, align, roles));
}

INLINE void delete_block(const struct object *object) {
    void *block = (void *)~object->hidden_block;
    word align = (word)1 << object->align_bits;
    if (object->suits_free) grind_own_free(block);
    else if (align <= USUAL_ALIGN) grind_own__ZdaPv(block);
    else grind_own__ZdaPvSt11align_val_t(block, align);
}

/* For a pointer that is not one of our objects. Memcheck reports it, unless the allocator is malloc and made it. */
INLINE void delete_unknown(const struct function *function, word pointer) {
    if (roles[function->allocator] == IS_MALLOC) grind_own_free((void *)pointer);
    else grind_own__ZdaPv((void *)pointer);
}

/* The log reader drops the leaks of objects that were allocated under this frame. Such an object lives as long
 * as its pool, so only the pool itself can leak. */
FRAME word grind_alloc_in_pool(const struct object *object) {
    volatile word block = new_block(object);
    return block;
}

/* Returns the block that the program gets in place of `twin`, or 0 if Memcheck has no memory. `old` is the
 * object that is being reallocated, or NULL. */
INLINE word new_object(const struct function *function, const word *a, word twin, word size, const struct object *old) {
    enum { JEMALLOC_ALIGN = 0x3f, JEMALLOC_ZERO = 0x40 };
    word align = a[function->align] | (word)!!function->flags << (a[function->flags] & JEMALLOC_ALIGN);
    /* An allocator may promise more than it is asked for, such as whole cache lines or pages. So the block gets
     * its twin's alignment, where that costs little. */
    word twins_align = (twin | 4096) & -(twin | 4096);
    if (twins_align > align && (twins_align <= 128 || twins_align <= size)) align = twins_align;
    else if (twins_align > align && align < 128) align = 128;
    /* A program that asks for a block's size may use all of it, so leave room for the next size class. */
    word capacity = function->tells_sizes && size ? size + size / 4 + 64 + align : size;
    int keeps_pool = old && !function->pool;
    struct object object = {
        .hidden_twin = ~twin, .size = size, .capacity = capacity,
        .align_bits = align > 1 ? 64 - __builtin_clzll(align - 1) : 0,
        .hidden_pool = keeps_pool ? old->hidden_pool : ~a[function->pool],
        .has_pool = keeps_pool ? old->has_pool : function->pool || function->owns_objects,
        .allocator = function->allocator,
        .is_zeroed = function->action == ALLOC_ZEROED || function->action == REALLOC_ZEROED || a[function->flags] & JEMALLOC_ZERO,
        /* A user's allocator may only pass on a block from malloc. */
        .suits_free = function->is_shipped ? roles[function->allocator] == IS_MALLOC : !!grind_own_malloc_usable_size((void *)twin),
        /* The twin may be a block from malloc that nothing else points at. */
        .root = twin,
    };
    word block = function->owns_objects ? grind_alloc_in_pool(&object) : new_block(&object);
    if (!block) return 0;
    object.hidden_block = ~block;
    if (capacity > size) resize_block(block, capacity, size);
    if (object.is_zeroed) memset((void *)block, 0, size);
    if (function->owns_objects) {
        /* The twin points at the block, so the block is reachable for just as long as the pool's memory is. */
        int twin_can_point = size >= sizeof(word) && twin % sizeof(word) == 0;
        if (twin_can_point) *(word *)twin = block;
        object.root = twin_can_point ? 0 : block;
    }
    add_object(&object);
    return block;
}

/* Lets the program use the first `size` bytes of the block, as far as it has room. Returns its new size. */
static word grow(struct object *object, word size) {
    word block = ~object->hidden_block, old_size = object->size;
    if (size > object->capacity) size = object->capacity;
    if (size <= old_size) return size;
    resize_block(block, old_size, object->size = size);
    if (object->is_zeroed) memset((char *)block + old_size, 0, size - old_size);
    return size;
}

int trim_padding(word block, word size) {
    struct object *object = find_object(block);
    if (!object) return 0;
    if (!size || object->size - size >= sizeof(word)) return 1;
    /* If a wrapper has put a trailer there, it is no padding. */
    unsigned char *after = (unsigned char *)block + size, undefined_bits = 0;
    request(GET_VBITS, (word)after, (word)&undefined_bits, 1);
    if (undefined_bits || (object->is_zeroed && !*after)) resize_block(block, object->size, size), object->size = size;
    return 1;
}

/* Decides about a pointer that is not one of our objects. Returns 1 if `delete_unknown` is to take it, and 0
 * if it is a block of the real allocator. */
static int is_for_memcheck(const struct function *function, word pointer) {
    enum { UNADDRESSABLE = 3 };
    char bits;
    if (function->action == TRY_FREE) return 0;
    if (request(GET_VBITS, pointer, (word)&bits, 1) == UNADDRESSABLE || is_inside_object(pointer)) return 1;
    if (function->is_shipped) return !function->owns_objects && grind_own_malloc_usable_size((void *)pointer);
    report_unserved(function);
    return 0;
}

/* The log reader shows a block that was freed under this frame as reset. */
FRAME void grind_reset_pool(const struct function *function, word pool, word serial) {
    struct object *list = remove_pool(function->allocator, pool, serial);
    for (struct object *object = list; object; object = object->next) delete_block(object);
    if (list) recycle_objects(list);
}

INLINE word bytes_wanted(const struct function *function, const word *a) {
    return a[function->size] * (function->count ? a[function->count] : 1) * (function->size_is_in_words ? sizeof(word) : 1);
}

INLINE word allocate(const struct function *function, ORIGINAL original, word *a) {
    word result = call_inside(function, original, a), *out = (word *)a[function->out];
    word twin = !out ? result : (int)result ? 0 : *out;
    if (!twin) return result;
    int is_string = function->action == ALLOC_STRING;
    word size = is_string ? strlen((char *)twin) + 1 : bytes_wanted(function, a);
    /* new_object may write in the twin's first word. */
    char start[sizeof(word)];
    if (is_string) memcpy(start, (void *)twin, size < sizeof start ? size : sizeof start);
    word block = new_object(function, a, twin, size, NULL);
    if (is_string && block) memcpy((void *)block, (void *)twin, size), memcpy((void *)block, start, size < sizeof start ? size : sizeof start);
    return !out ? block : (*out = block) ? 0 : ENOMEM;
}

INLINE word reallocate(const struct function *function, ORIGINAL original, word *a) {
    word old_block = a[function->pointer], size = bytes_wanted(function, a);
    const struct object *old = old_block ? find_object(old_block) : NULL;
    if (old_block && !old && !is_for_memcheck(function, old_block)) return call_inside(function, original, a);
    word old_size = old ? old->size : grind_own_malloc_usable_size((void *)old_block);
    a[function->pointer] = old ? ~old->hidden_twin : 0;
    word twin = call_inside(function, original, a);
    if (!twin && size) return 0;
    word block = twin ? new_object(function, a, twin, size, old) : 0;
    if (block) memcpy((void *)block, (void *)old_block, old_size < size ? old_size : size);
    struct object removed = {.hidden_block = ~old_block};
    if (old && remove_object(&removed)) delete_block(&removed);
    else if (old_block) delete_unknown(function, old_block);
    return block;
}

INLINE word release(const struct function *function, ORIGINAL original, word *a) {
    word block = a[function->pointer], result = 0;
    const struct object *tried = function->action == TRY_FREE ? find_object(block) : NULL;
    struct object removed = {.hidden_block = ~block};
    word twin = tried ? ~tried->hidden_twin : function->action == FREE && remove_object(&removed) ? ~removed.hidden_twin : 0;
    if (!twin && (!block || !is_for_memcheck(function, block))) return call_inside(function, original, a);
    if ((a[function->pointer] = twin)) result = call_inside(function, original, a);
    if (tried && (int)result) return result;
    if (tried) remove_object(&removed);
    if (twin) delete_block(&removed);
    else delete_unknown(function, block);
    return result;
}

/* Whether a call of jemalloc's mallctl ends objects, or is given one. */
static int controls_objects(const char *name) {
    const char *last = name ? strrchr(name, '.') : NULL;
    return last && !strncmp(name, "arena", 5) && (!strcmp(last, ".reset") || !strcmp(last, ".destroy") || !strcmp(last, ".lookup"));
}

/* For the functions that take an object and leave it where it is. */
INLINE word inspect(const struct function *function, ORIGINAL original, word *a) {
    word block = a[function->pointer], wanted = a[function->size];
    struct object *object = block ? find_object(block) : NULL;
    int is_size = function->action == SIZE, is_expand = function->action == EXPAND;
    if (!object && block && (is_size || is_expand) && is_for_memcheck(function, block)) {
        /* Reading the block reports it if it has been freed. */
        word size = grind_own_malloc_usable_size((void *)block);
        if (!size) (void)*(volatile char *)block;
        return is_size ? size : wanted <= size ? block : 0;
    }
    if (!object) return call_inside(function, original, a);
    if (wanted > object->capacity) return is_size ? object->size : 0;
    a[function->pointer] = ~object->hidden_twin;
    word result = call_inside(function, original, a);
    if (is_expand && result) return grow(object, wanted), block;
    return is_size ? grow(object, result) : result;
}

FRAME word grind_serve(const struct function *function, ORIGINAL original, word *a) {
    if (is_inside(function->allocator)) return call(original, a);
    if (!function->is_shipped) report_file(function, *(void **)&original);
    if (!roles[function->allocator]) find_role(function, *(void **)&original);
    word serial = next_serial, result;
    switch (function->action) {
    case ALLOC: case ALLOC_ZEROED: case ALLOC_STRING:
        return allocate(function, original, a);
    case REALLOC: case REALLOC_ZEROED:
        return reallocate(function, original, a);
    case FREE: case TRY_FREE:
        return release(function, original, a);
    case RESET:
        /* The pool's cleanup handlers still use its objects, and may allocate more. */
        result = call(original, a);
        grind_reset_pool(function, a[function->pool], serial);
        return result;
    case DETACH:
        detach_pool(function->allocator, a[function->pool]);
        return call_inside(function, original, a);
    case MALLCTL:
        if (controls_objects((char *)a[1])) report_unserved(function);
        return call_inside(function, original, a);
    case UNSUPPORTED:
        report_unserved(function);
        return inspect(function, original, a);
    default:
        return inspect(function, original, a);
    }
}

#define ROOM_25 "_________________________"
#define ROOM ROOM_25 ROOM_25 ROOM_25 ROOM_25 ROOM_25 ROOM_25 ROOM_25 ROOM_25
#define WRAPPER(number) \
    static word wrapper_##number(word, word, word, word, word, word) __asm__("grind_wrapper" ROOM #number); \
    __attribute__((used)) static word wrapper_##number(word a, word b, word c, word d, word e, word f) { \
        ORIGINAL original; \
        GET_ORIGINAL(original); \
        return grind_serve(&grind_functions[number], original, (word[ARGUMENTS]){0, a, b, c, d, e, f}); \
    }
#define FOUR(high, a, b, c, d) WRAPPER(high##a) WRAPPER(high##b) WRAPPER(high##c) WRAPPER(high##d)
#define SIXTEEN(high) FOUR(high, 0, 1, 2, 3) FOUR(high, 4, 5, 6, 7) FOUR(high, 8, 9, a, b) FOUR(high, c, d, e, f)
SIXTEEN(0x0) SIXTEEN(0x1) SIXTEEN(0x2) SIXTEEN(0x3) SIXTEEN(0x4) SIXTEEN(0x5) SIXTEEN(0x6) SIXTEEN(0x7)
SIXTEEN(0x8) SIXTEEN(0x9) SIXTEEN(0xa) SIXTEEN(0xb) SIXTEEN(0xc) SIXTEEN(0xd) SIXTEEN(0xe) SIXTEEN(0xf)
#endif

/* grindmark makes Valgrind's Memcheck see inside a custom allocator, and name the object in every
 * report. This header is C99 and C++11, for GCC and Clang.
 *
 *     grindmark_tracker *tracker = grindmark_new(0);
 *     grindmark_name pair = grindmark_intern("Pair");
 *     grindmark_add_region(tracker, nursery, sizeof nursery, GRINDMARK_GARBAGE);
 *     grindmark_alloc(tracker, nursery, 24, pair);
 *     grindmark_reset(tracker);
 *     // A read of nursery[8] is now 8 bytes inside "Pair (reset; born at vm.c:4)".
 *
 * Outside Memcheck a call is one load and one branch. With GRINDMARK_OFF defined it is nothing, and
 * no library is needed. Arguments are evaluated once in every case.
 *
 * No call uses malloc, changes errno or writes the allocator's memory. Any thread may make them, also
 * from a signal handler. The allocator's own mistakes, such as a double free, are Memcheck errors. So
 * is a null, deleted or unknown handle, except that a move or an access may end after its tracker has. */
#ifndef GRINDMARK_H
#define GRINDMARK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define GRINDMARK_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))
#else
#define GRINDMARK_INLINE_ static inline
#endif

/* GCC would take a const pointer to unwritten bytes for a read of them. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define GRINDMARK_UNREAD_(argument) __attribute__((__access__(__none__, argument)))
#else
#define GRINDMARK_UNREAD_(argument)
#endif

#define GRINDMARK_QUOTE_(text) #text
#define GRINDMARK_LINE_(line) GRINDMARK_QUOTE_(line)

/* Whether the program is running under Memcheck. */
GRINDMARK_INLINE_ int grindmark_is_running(void);

/* ---- Names ---- */

/* What reports call an object. It is one word, and lasts until the program ends. */
typedef const struct grindmark_name_ *grindmark_name;

/* The name for a text in UTF-8, which is copied. Under Memcheck equal texts give equal names, and
 * other texts other names. This takes longer than tracking an object, so keep the result. */
GRINDMARK_INLINE_ grindmark_name grindmark_intern(const char *text);
GRINDMARK_INLINE_ grindmark_name grindmark_intern_bytes(const char *text, size_t len);

/* The bytes of an object from `start` up to `end`, which may be SIZE_MAX. */
typedef struct grindmark_part {
    const char *name;
    size_t start, end;
} grindmark_part;

/* The same name, for objects with named parts, of which the first 128 are kept. A report then says
 * "Pair.cdr". */
GRINDMARK_INLINE_ grindmark_name grindmark_with_parts(grindmark_name name, const grindmark_part *parts,
                                                      size_t count);

/* The same name, for objects born at a line of a script. Reports give that in place of the C line. */
GRINDMARK_INLINE_ grindmark_name grindmark_born_at(grindmark_name name, const char *file, uint32_t line);

/* ---- Trackers and their regions ---- */

typedef struct grindmark_tracker grindmark_tracker;

/* A tracker with no regions. Each of its objects owns `red_zone` more bytes on both sides, at most
 * 65535, which are off limits. With none, an overrun into a live neighbour goes unseen. */
GRINDMARK_INLINE_ grindmark_tracker *grindmark_new(size_t red_zone);

/* Hands every region back, so call it before their memory is freed, and while no other thread uses
 * the tracker. Null is allowed. */
GRINDMARK_INLINE_ void grindmark_delete(grindmark_tracker *tracker);

/* How many bytes to leave before each object, and again after it. It is 0 outside Memcheck. */
GRINDMARK_INLINE_ size_t grindmark_red_zone(grindmark_tracker *tracker);

/* What an object is when nothing points at it. */
enum { GRINDMARK_LEAK = 0, GRINDMARK_GARBAGE = 1 };

/* Takes charge of `len` bytes, which are off limits until they are allocated. They must not move. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_add_region(grindmark_tracker *tracker, const void *start, size_t len,
                                            int unreachable);

/* The region grows or shrinks in place. Call it after getting memory, and before releasing any. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_resize_region(grindmark_tracker *tracker, const void *start, size_t new_len);

/* Hands a region back, before its memory is freed. Its objects are forgotten, and are no leaks. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_remove_region(grindmark_tracker *tracker, const void *start);

/* Passes a region, with its objects, to another tracker. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_give_region(grindmark_tracker *tracker, const void *start,
                                             grindmark_tracker *to);

/* Put these around a raw mmap or mprotect system call on a region, which would open its dead bytes.
 * Calls through libc need nothing. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_begin_remap(grindmark_tracker *tracker, const void *start, size_t len);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_end_remap(grindmark_tracker *tracker, const void *start, size_t len);

/* ---- Births ---- */

/* The place where this stands, as "FILE:LINE". */
#define GRINDMARK_HERE __FILE__ ":" GRINDMARK_LINE_(__LINE__)

/* A new object, whose bytes are undefined. */
#define grindmark_alloc(tracker, at, size, name) grindmark_alloc_from(tracker, at, size, name, GRINDMARK_HERE)

/* A new object whose bytes are defined: they are zeros already, or were loaded from an image. */
#define grindmark_alloc_zeroed(tracker, at, size, name) \
    grindmark_alloc_zeroed_from(tracker, at, size, name, GRINDMARK_HERE)

/* A new object that was written first, in bytes that grindmark_reserve has opened. */
#define grindmark_adopt(tracker, at, size, name) grindmark_adopt_from(tracker, at, size, name, GRINDMARK_HERE)

/* The same three, born at `site`. An allocator's own macro can pass its GRINDMARK_HERE down to them,
 * and generated code can call them by address. `site` is "FILE:LINE", and is read only during the call. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_alloc_from(grindmark_tracker *tracker, const void *at, size_t size,
                                            grindmark_name name, const char *site);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_alloc_zeroed_from(grindmark_tracker *tracker, const void *at, size_t size,
                                                   grindmark_name name, const char *site);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_adopt_from(grindmark_tracker *tracker, const void *at, size_t size,
                                            grindmark_name name, const char *site);

/* Gives a live object another name, for when its type is known only after its allocation. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_rename(grindmark_tracker *tracker, const void *at, grindmark_name name);

/* ---- Moves ---- */

/* A move in progress. It is usually a local variable. */
typedef struct grindmark_move {
    uintptr_t private_[24];
} grindmark_move;

/* Copy the object between one of these and grindmark_end_move, while both places are open. They may
 * overlap, or be in different regions. The name, the birth and which bytes are defined go along. */
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_move(grindmark_tracker *tracker, grindmark_move *move,
                                            const void *from, const void *to);
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_reallocate(grindmark_tracker *tracker, grindmark_move *move,
                                                  const void *from, const void *to, size_t new_size);

/* The same, where `to` is a live object that the collector has allocated for the copy. The moved object
 * replaces it, and gets its size. Bytes that were written there stay defined. */
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_move_into(grindmark_tracker *tracker, grindmark_move *move,
                                                 const void *from, const void *to);

/* The old place is now a dead object, which was "moved". */
GRINDMARK_INLINE_ void grindmark_end_move(grindmark_tracker *tracker, grindmark_move *move);

/* Grows or shrinks an object where it stands. New bytes are undefined. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_resize(grindmark_tracker *tracker, const void *at, size_t new_size);

/* ---- Deaths ---- */

/* One object, or each in a range of one region, dies as "freed". */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_free(grindmark_tracker *tracker, const void *at);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_free_range(grindmark_tracker *tracker, const void *start, size_t len);

/* Each object in a range, in the region that starts at `start`, or in every region dies as "reset". */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reset_range(grindmark_tracker *tracker, const void *start, size_t len);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reset_region(grindmark_tracker *tracker, const void *start);
GRINDMARK_INLINE_ void grindmark_reset(grindmark_tracker *tracker);

/* grindmark_reset, for an allocator that then frees or reuses the regions' memory with no further call. */
GRINDMARK_INLINE_ void grindmark_retire(grindmark_tracker *tracker);

/* ---- Opening dead bytes for the allocator ---- */

/* Opens bytes, such as a forwarding word, until they are allocated or their range is reset. Those of
 * a live object stay open when it moves away or is freed. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_expose(grindmark_tracker *tracker, const void *at, size_t len);

/* The same, but as undefined, for objects that will be written and then adopted. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reserve(grindmark_tracker *tracker, const void *at, size_t len);

/* An access in progress. It is usually a local variable. */
typedef struct grindmark_access {
    uintptr_t private_[24];
} grindmark_access;

/* Opens bytes until grindmark_end_access: to follow a free list's link, or to clear a space. */
GRINDMARK_UNREAD_(3)
GRINDMARK_INLINE_ void grindmark_begin_access(grindmark_tracker *tracker, grindmark_access *access,
                                              const void *at, size_t len);

/* Opens all of the tracker's regions, for every thread, in a time that does not depend on their
 * objects. */
GRINDMARK_INLINE_ void grindmark_begin_access_all(grindmark_tracker *tracker, grindmark_access *access);
GRINDMARK_INLINE_ void grindmark_end_access(grindmark_tracker *tracker, grindmark_access *access);

/* Returns `word`, which then counts as defined while the original stays as it is. A conservative scan
 * passes each word of a stack through this, as some were never written. */
GRINDMARK_INLINE_ uintptr_t grindmark_defined_copy(uintptr_t word);

/* ---- Questions. Each returns -1 outside Memcheck, or if it could not look. ---- */

/* Reports each aligned, defined word of a live object that points into a dead one, and returns how many
 * it has not reported before. A tag in the low three bits needs no setting. Call it after a collection,
 * while no other thread frees or moves objects. */
GRINDMARK_INLINE_ long grindmark_verify(grindmark_tracker *tracker);

/* A pointer to where a live object ends and a dead one starts counts as dangling, unless a field near it
 * points into the live one. Call this if the program keeps such end pointers with nothing beside them. */
GRINDMARK_INLINE_ void grindmark_allow_end_pointers(grindmark_tracker *tracker);

/* Verifies memory that is no object, such as a value stack. Reports call it `name`. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ long grindmark_verify_roots(grindmark_tracker *tracker, const void *start, size_t len,
                                              grindmark_name name);

typedef struct grindmark_field {
    grindmark_name name; /* what grindmark_intern gives for the text of its object's name */
    const void *start;   /* of that object */
    size_t offset;
    uint64_t value; /* It may be text, a number or garbage, so don't follow it. */
} grindmark_field;

/* Returns the address that a field must keep alive, or null if it is no pointer or is weak. */
typedef const void *grindmark_decoder(const grindmark_field *field, void *context);

/* The same two, for boxed, compressed or weak pointers. Each field has `width` bytes, 4 or 8. */
GRINDMARK_INLINE_ long grindmark_verify_with(grindmark_tracker *tracker, size_t width,
                                             grindmark_decoder *decode, void *context);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ long grindmark_verify_roots_with(grindmark_tracker *tracker, const void *start, size_t len,
                                                   grindmark_name name, size_t width,
                                                   grindmark_decoder *decode, void *context);

enum { GRINDMARK_LIVE = 0, GRINDMARK_FREED = 1, GRINDMARK_RESET = 2, GRINDMARK_MOVED = 3 };

typedef struct grindmark_description {
    grindmark_name name; /* as in grindmark_field */
    const void *start;
    size_t size;
    ptrdiff_t offset; /* In a red zone it is negative, or at least `size`. */
    int state;
    char text[256]; /* "8 bytes inside Closure (24 bytes), which was moved; born at vm.c:56" */
} grindmark_description;

/* Returns 1 and fills `out` if a live or dead object is at `at`, and 0 if none is. It reports nothing,
 * and is for assertions and crash handlers. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ int grindmark_describe(grindmark_tracker *tracker, const void *at,
                                         grindmark_description *out);

typedef void grindmark_visitor(const char *name, size_t objects, size_t bytes, void *context);

/* Calls `visit` for each name that has live objects, and returns how many names that is. */
GRINDMARK_INLINE_ long grindmark_census(grindmark_tracker *tracker, grindmark_visitor *visit, void *context);

/* Makes each live object in a GRINDMARK_LEAK region a leak, whatever points at it, and returns how many
 * there are. Call it as a pool is destroyed. */
GRINDMARK_INLINE_ long grindmark_report_leaks(grindmark_tracker *tracker);

/* Searches for leaks now, reports those that are new, and returns how many blocks are lost in all. Use it
 * in place of Valgrind's own macros, whose search the trackers can't prepare for. */
GRINDMARK_INLINE_ long grindmark_search_leaks(void);

/* ---- Keeping dead memory dead ---- */

/* A queue of spaces or cells that are not to be reused yet. It takes one call at a time. */
typedef struct grindmark_quarantine grindmark_quarantine;

GRINDMARK_INLINE_ grindmark_quarantine *grindmark_quarantine_new(size_t max_bytes);

/* Holds `item`, which counts as `bytes`. Returns what may be reused now: the oldest item if more than
 * `max_bytes` are held, or else null. Outside Memcheck it returns `item` itself. */
GRINDMARK_INLINE_ void *grindmark_quarantine_hold(grindmark_quarantine *quarantine, void *item, size_t bytes);

/* The oldest item if too much is still held, as can be when items differ in size. Or else null. */
GRINDMARK_INLINE_ void *grindmark_quarantine_release_excess(grindmark_quarantine *quarantine);

/* The oldest item, or null if there is none. */
GRINDMARK_INLINE_ void *grindmark_quarantine_release(grindmark_quarantine *quarantine);

/* Forgets the items that it still holds, so release those first. Null is allowed. */
GRINDMARK_INLINE_ void grindmark_quarantine_delete(grindmark_quarantine *quarantine);

/* ---- Suppressions ---- */

/* The shipped sets: Rust's standard library and glibc; the leaks and ioctls of NVIDIA's libraries; and
 * all errors inside those, which also hides bad arguments that a caller passes. */
enum { GRINDMARK_SUPPRESS_RUST = 0, GRINDMARK_SUPPRESS_CUDA = 1, GRINDMARK_SUPPRESS_CUDA_BROAD = 2 };

/* Adds a set to the running Memcheck. Returns 0, or -1 outside it or if it could not. */
GRINDMARK_INLINE_ int grindmark_load_suppressions(int set);

/* ---- The definitions. Nothing below is for use by name. ---- */

/* GRINDMARK_CALL_ declares the library's function, and defines the inline one that calls it. */
#if defined(GRINDMARK_OFF) || !defined(__linux__)

GRINDMARK_INLINE_ int grindmark_is_running(void) { return 0; }

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif
#define GRINDMARK_CALL_(type, name, parameters, arguments, otherwise) \
    GRINDMARK_INLINE_ type grindmark_##name parameters { return otherwise; }
#define GRINDMARK_TELL_(name, parameters, arguments) \
    GRINDMARK_INLINE_ void grindmark_##name parameters {}

#else

int grindmark_call_is_running(void);

/* Each source file keeps its own copy, so that reading it is one load also in a shared object. It is 0
 * until it is known, 1 outside Memcheck and 2 under it. */
static int grindmark_host_;

static __attribute__((__cold__, __noinline__, __unused__)) int grindmark_find_host_(void) {
    int is_running = grindmark_call_is_running();
    __atomic_exchange_n(&grindmark_host_, 1 + is_running, __ATOMIC_RELAXED);
    return is_running;
}

GRINDMARK_INLINE_ int grindmark_is_running(void) {
    int host = __atomic_load_n(&grindmark_host_, __ATOMIC_RELAXED);
    return __builtin_expect(host != 1, 0) && (host == 2 || grindmark_find_host_());
}

#pragma GCC diagnostic push
#if __GNUC__ >= 11 && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#define GRINDMARK_CALL_(type, name, parameters, arguments, otherwise) \
    type grindmark_call_##name parameters; \
    GRINDMARK_INLINE_ type grindmark_##name parameters { \
        return grindmark_is_running() ? grindmark_call_##name arguments : otherwise; \
    }
#define GRINDMARK_TELL_(name, parameters, arguments) \
    void grindmark_call_##name parameters; \
    GRINDMARK_INLINE_ void grindmark_##name parameters { \
        if (grindmark_is_running()) grindmark_call_##name arguments; \
    }

#endif

/* Outside Memcheck a handle is never followed. It is not null, which would look like a failure. */
#ifdef __cplusplus
#define GRINDMARK_UNUSED_(type) reinterpret_cast<type>(16)
#define GRINDMARK_NULL_ nullptr
#else
#define GRINDMARK_UNUSED_(type) ((type)16)
#define GRINDMARK_NULL_ NULL
#endif

/* clang-format off */
GRINDMARK_CALL_(grindmark_name, intern, (const char *text), (text), GRINDMARK_UNUSED_(grindmark_name))
GRINDMARK_CALL_(grindmark_name, intern_bytes, (const char *text, size_t len), (text, len), GRINDMARK_UNUSED_(grindmark_name))
GRINDMARK_CALL_(grindmark_name, with_parts, (grindmark_name name, const grindmark_part *parts, size_t count), (name, parts, count), name)
GRINDMARK_CALL_(grindmark_name, born_at, (grindmark_name name, const char *file, uint32_t line), (name, file, line), name)
GRINDMARK_CALL_(grindmark_tracker *, new, (size_t red_zone), (red_zone), GRINDMARK_UNUSED_(grindmark_tracker *))
GRINDMARK_TELL_(delete, (grindmark_tracker *tracker), (tracker))
GRINDMARK_CALL_(size_t, red_zone, (grindmark_tracker *tracker), (tracker), 0)
GRINDMARK_TELL_(add_region, (grindmark_tracker *tracker, const void *start, size_t len, int unreachable), (tracker, start, len, unreachable))
GRINDMARK_TELL_(resize_region, (grindmark_tracker *tracker, const void *start, size_t new_len), (tracker, start, new_len))
GRINDMARK_TELL_(remove_region, (grindmark_tracker *tracker, const void *start), (tracker, start))
GRINDMARK_TELL_(give_region, (grindmark_tracker *tracker, const void *start, grindmark_tracker *to), (tracker, start, to))
GRINDMARK_TELL_(begin_remap, (grindmark_tracker *tracker, const void *start, size_t len), (tracker, start, len))
GRINDMARK_TELL_(end_remap, (grindmark_tracker *tracker, const void *start, size_t len), (tracker, start, len))
GRINDMARK_TELL_(alloc_from, (grindmark_tracker *tracker, const void *at, size_t size, grindmark_name name, const char *site), (tracker, at, size, name, site))
GRINDMARK_TELL_(alloc_zeroed_from, (grindmark_tracker *tracker, const void *at, size_t size, grindmark_name name, const char *site), (tracker, at, size, name, site))
GRINDMARK_TELL_(adopt_from, (grindmark_tracker *tracker, const void *at, size_t size, grindmark_name name, const char *site), (tracker, at, size, name, site))
GRINDMARK_TELL_(rename, (grindmark_tracker *tracker, const void *at, grindmark_name name), (tracker, at, name))
GRINDMARK_TELL_(begin_move, (grindmark_tracker *tracker, grindmark_move *move, const void *from, const void *to), (tracker, move, from, to))
GRINDMARK_TELL_(begin_reallocate, (grindmark_tracker *tracker, grindmark_move *move, const void *from, const void *to, size_t new_size), (tracker, move, from, to, new_size))
GRINDMARK_TELL_(begin_move_into, (grindmark_tracker *tracker, grindmark_move *move, const void *from, const void *to), (tracker, move, from, to))
GRINDMARK_TELL_(end_move, (grindmark_tracker *tracker, grindmark_move *move), (tracker, move))
GRINDMARK_TELL_(resize, (grindmark_tracker *tracker, const void *at, size_t new_size), (tracker, at, new_size))
GRINDMARK_TELL_(free, (grindmark_tracker *tracker, const void *at), (tracker, at))
GRINDMARK_TELL_(free_range, (grindmark_tracker *tracker, const void *start, size_t len), (tracker, start, len))
GRINDMARK_TELL_(reset_range, (grindmark_tracker *tracker, const void *start, size_t len), (tracker, start, len))
GRINDMARK_TELL_(reset_region, (grindmark_tracker *tracker, const void *start), (tracker, start))
GRINDMARK_TELL_(reset, (grindmark_tracker *tracker), (tracker))
GRINDMARK_TELL_(retire, (grindmark_tracker *tracker), (tracker))
GRINDMARK_TELL_(expose, (grindmark_tracker *tracker, const void *at, size_t len), (tracker, at, len))
GRINDMARK_TELL_(reserve, (grindmark_tracker *tracker, const void *at, size_t len), (tracker, at, len))
GRINDMARK_TELL_(begin_access, (grindmark_tracker *tracker, grindmark_access *access, const void *at, size_t len), (tracker, access, at, len))
GRINDMARK_TELL_(begin_access_all, (grindmark_tracker *tracker, grindmark_access *access), (tracker, access))
GRINDMARK_TELL_(end_access, (grindmark_tracker *tracker, grindmark_access *access), (tracker, access))
GRINDMARK_CALL_(uintptr_t, defined_copy, (uintptr_t word), (word), word)
GRINDMARK_TELL_(allow_end_pointers, (grindmark_tracker *tracker), (tracker))
GRINDMARK_CALL_(long, verify, (grindmark_tracker *tracker), (tracker), -1)
GRINDMARK_CALL_(long, verify_roots, (grindmark_tracker *tracker, const void *start, size_t len, grindmark_name name), (tracker, start, len, name), -1)
GRINDMARK_CALL_(long, verify_with, (grindmark_tracker *tracker, size_t width, grindmark_decoder *decode, void *context), (tracker, width, decode, context), -1)
GRINDMARK_CALL_(long, verify_roots_with, (grindmark_tracker *tracker, const void *start, size_t len, grindmark_name name, size_t width, grindmark_decoder *decode, void *context), (tracker, start, len, name, width, decode, context), -1)
GRINDMARK_CALL_(int, describe, (grindmark_tracker *tracker, const void *at, grindmark_description *out), (tracker, at, out), -1)
GRINDMARK_CALL_(long, census, (grindmark_tracker *tracker, grindmark_visitor *visit, void *context), (tracker, visit, context), -1)
GRINDMARK_CALL_(long, report_leaks, (grindmark_tracker *tracker), (tracker), -1)
GRINDMARK_CALL_(long, search_leaks, (void), (), -1)
GRINDMARK_CALL_(grindmark_quarantine *, quarantine_new, (size_t max_bytes), (max_bytes), GRINDMARK_UNUSED_(grindmark_quarantine *))
GRINDMARK_CALL_(void *, quarantine_hold, (grindmark_quarantine *quarantine, void *item, size_t bytes), (quarantine, item, bytes), item)
GRINDMARK_CALL_(void *, quarantine_release_excess, (grindmark_quarantine *quarantine), (quarantine), GRINDMARK_NULL_)
GRINDMARK_CALL_(void *, quarantine_release, (grindmark_quarantine *quarantine), (quarantine), GRINDMARK_NULL_)
GRINDMARK_TELL_(quarantine_delete, (grindmark_quarantine *quarantine), (quarantine))
GRINDMARK_CALL_(int, load_suppressions, (int set), (set), -1)
/* clang-format on */

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
#undef GRINDMARK_CALL_
#undef GRINDMARK_TELL_

#ifdef __cplusplus
}
#endif

#endif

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
 * Outside a checker a call costs one load and one branch. With GRINDMARK_OFF defined, calls compile to nothing
 * and no library is needed. Arguments are always evaluated exactly once.
 *
 * No call uses malloc, changes errno or writes the allocator's memory. Any thread may call, even from a signal
 * handler. The allocator's mistakes, such as a double free, become Memcheck errors. A null, deleted or unknown
 * handle is also an error, but a move or an access may end after its tracker is deleted. */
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

/* Marks a pointer argument as never read. GCC would otherwise warn if it points at uninitialised bytes. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define GRINDMARK_UNREAD_(argument) __attribute__((__access__(__none__, argument)))
#else
#define GRINDMARK_UNREAD_(argument)
#endif

#define GRINDMARK_QUOTE_(text) #text
#define GRINDMARK_LINE_(line) GRINDMARK_QUOTE_(line)

/* Whether the program is running under a checker: Memcheck or AddressSanitizer. */
GRINDMARK_INLINE_ int grindmark_is_running(void);

/* ---- Names ---- */

/* An object's name in reports. The handle is one word, and stays valid until the program ends. */
typedef const struct grindmark_name_ *grindmark_name;

/* Returns the name for a UTF-8 text, which is copied. Under a checker, two names are equal exactly if their
 * texts are equal. The lookup takes longer than tracking an object, so keep the result. */
GRINDMARK_INLINE_ grindmark_name grindmark_intern(const char *text);
GRINDMARK_INLINE_ grindmark_name grindmark_intern_bytes(const char *text, size_t len);

/* A named field of an object: the bytes from offset `start` up to `end`, which may be SIZE_MAX. */
typedef struct grindmark_part {
    const char *name;
    size_t start, end;
} grindmark_part;

/* Returns `name` with named fields, so that a report can say "Pair.cdr". Only the first 128 are kept. */
GRINDMARK_INLINE_ grindmark_name grindmark_with_parts(grindmark_name name, const grindmark_part *parts,
                                                      size_t count);

/* Returns `name` with an allocation site, such as a script's line. Reports show that instead of the C line. */
GRINDMARK_INLINE_ grindmark_name grindmark_born_at(grindmark_name name, const char *file, uint32_t line);

/* ---- Trackers and their regions ---- */

typedef struct grindmark_tracker grindmark_tracker;

/* Creates a tracker with no regions. Each object has `red_zone` inaccessible bytes on both sides, at most
 * 65535. Without red zones, an overrun into a live neighbour is not detected. */
GRINDMARK_INLINE_ grindmark_tracker *grindmark_new(size_t red_zone);

/* Unregisters every region and deletes the tracker. Call this before the regions' memory is freed, and while no
 * other thread uses the tracker. A null tracker is ignored. */
GRINDMARK_INLINE_ void grindmark_delete(grindmark_tracker *tracker);

/* Returns how many bytes to leave before each object, and again after it. Returns 0 outside a checker. */
GRINDMARK_INLINE_ size_t grindmark_red_zone(grindmark_tracker *tracker);

/* Whether an unreachable object in a region is a leak, or is garbage that is never reported. */
enum { GRINDMARK_LEAK = 0, GRINDMARK_GARBAGE = 1 };

/* Registers `len` bytes as a region. They are inaccessible until allocated, and must not move. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_add_region(grindmark_tracker *tracker, const void *start, size_t len,
                                            int unreachable);

/* Grows or shrinks a region in place. Call this after getting more memory, and before releasing any. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_resize_region(grindmark_tracker *tracker, const void *start, size_t new_len);

/* Unregisters a region. Call this before freeing its memory. Its objects are not reported as leaks. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_remove_region(grindmark_tracker *tracker, const void *start);

/* Transfers a region and its objects to another tracker. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_give_region(grindmark_tracker *tracker, const void *start,
                                             grindmark_tracker *to);

/* Put these around a raw mmap or mprotect system call on a region, as Memcheck would otherwise leave the
 * region's dead bytes accessible. The tracker sees calls through libc by itself. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_begin_remap(grindmark_tracker *tracker, const void *start, size_t len);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_end_remap(grindmark_tracker *tracker, const void *start, size_t len);

/* ---- Allocating objects ---- */

/* The current source location, as a "FILE:LINE" string. */
#define GRINDMARK_HERE __FILE__ ":" GRINDMARK_LINE_(__LINE__)

/* Records a new object, whose bytes are undefined. */
#define grindmark_alloc(tracker, at, size, name) grindmark_alloc_from(tracker, at, size, name, GRINDMARK_HERE)

/* Records a new object whose bytes are defined: they are already zeroed, or were loaded from an image. */
#define grindmark_alloc_zeroed(tracker, at, size, name) \
    grindmark_alloc_zeroed_from(tracker, at, size, name, GRINDMARK_HERE)

/* Records a new object that has already been written, in bytes that grindmark_reserve made accessible. */
#define grindmark_adopt(tracker, at, size, name) grindmark_adopt_from(tracker, at, size, name, GRINDMARK_HERE)

/* Like the three macros above, with an explicit allocation site: a "FILE:LINE" string that is read only during
 * the call. An allocator's own macro can pass GRINDMARK_HERE, and generated code can call these by address. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_alloc_from(grindmark_tracker *tracker, const void *at, size_t size,
                                            grindmark_name name, const char *site);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_alloc_zeroed_from(grindmark_tracker *tracker, const void *at, size_t size,
                                                   grindmark_name name, const char *site);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_adopt_from(grindmark_tracker *tracker, const void *at, size_t size,
                                            grindmark_name name, const char *site);

/* Renames a live object. Use this when an object's type is known only after its allocation. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_rename(grindmark_tracker *tracker, const void *at, grindmark_name name);

/* ---- Moves ---- */

/* A move in progress. It is usually a local variable. */
typedef struct grindmark_move {
    uintptr_t private_[24];
} grindmark_move;

/* Begin moving an object; copy it, then call grindmark_end_move. Meanwhile `from` and `to` are both accessible.
 * They may overlap, or be in different regions. The object keeps its name, its allocation's stack trace, and
 * which of its bytes are defined. grindmark_begin_reallocate also changes its size. */
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_move(grindmark_tracker *tracker, grindmark_move *move,
                                            const void *from, const void *to);
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_reallocate(grindmark_tracker *tracker, grindmark_move *move,
                                                  const void *from, const void *to, size_t new_size);

/* Like grindmark_begin_move, but `to` is a live object that the collector has allocated for the copy. The moved
 * object replaces that object and takes its size. Bytes already written at `to` stay defined. */
GRINDMARK_UNREAD_(3) GRINDMARK_UNREAD_(4)
GRINDMARK_INLINE_ void grindmark_begin_move_into(grindmark_tracker *tracker, grindmark_move *move,
                                                 const void *from, const void *to);

/* Ends a move. The old location becomes a dead object, which reports describe as "moved". */
GRINDMARK_INLINE_ void grindmark_end_move(grindmark_tracker *tracker, grindmark_move *move);

/* Grows or shrinks an object in place. New bytes are undefined. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_resize(grindmark_tracker *tracker, const void *at, size_t new_size);

/* ---- Freeing objects ---- */

/* Mark one object dead, or every object in a range that lies in one region. Reports say "freed". */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_free(grindmark_tracker *tracker, const void *at);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_free_range(grindmark_tracker *tracker, const void *start, size_t len);

/* Mark every object dead in a range, in the region at `start`, or in all regions. Reports say "reset". */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reset_range(grindmark_tracker *tracker, const void *start, size_t len);
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reset_region(grindmark_tracker *tracker, const void *start);
GRINDMARK_INLINE_ void grindmark_reset(grindmark_tracker *tracker);

/* Like grindmark_reset, but the allocator may then free or reuse the regions' memory with no further call. */
GRINDMARK_INLINE_ void grindmark_retire(grindmark_tracker *tracker);

/* ---- Letting the allocator use dead bytes ---- */

/* Makes bytes, such as a forwarding word, accessible and defined until they are allocated or their range is
 * reset. Exposed bytes of a live object stay accessible when the object is moved away or freed. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_expose(grindmark_tracker *tracker, const void *at, size_t len);

/* Like grindmark_expose, but the bytes are undefined. Write objects there, then call grindmark_adopt. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ void grindmark_reserve(grindmark_tracker *tracker, const void *at, size_t len);

/* An access in progress. It is usually a local variable. */
typedef struct grindmark_access {
    uintptr_t private_[24];
} grindmark_access;

/* Makes bytes accessible until grindmark_end_access, to follow a free list's link or to clear a space. */
GRINDMARK_UNREAD_(3)
GRINDMARK_INLINE_ void grindmark_begin_access(grindmark_tracker *tracker, grindmark_access *access,
                                              const void *at, size_t len);

/* Makes all of the tracker's regions accessible to every thread, until grindmark_end_access. The cost does not
 * depend on the number of objects. */
GRINDMARK_INLINE_ void grindmark_begin_access_all(grindmark_tracker *tracker, grindmark_access *access);
GRINDMARK_INLINE_ void grindmark_end_access(grindmark_tracker *tracker, grindmark_access *access);

/* Returns a copy of `word` that Memcheck considers defined. The original is unchanged. A conservative collector
 * passes each stack word through this function, as some of those words were never written. */
GRINDMARK_INLINE_ uintptr_t grindmark_defined_copy(uintptr_t word);

/* ---- Queries. Each returns -1 outside a checker, or if the query could not be made. ---- */

/* Reports each aligned, defined word of a live object that points into a dead object. Returns how many such
 * pointers are new: each is reported only once. Tags in a pointer's low three bits are handled. Call this after
 * a collection, while no other thread frees or moves objects. */
GRINDMARK_INLINE_ long grindmark_verify(grindmark_tracker *tracker);

/* grindmark_verify reports a pointer to where a live object ends and a dead object starts, unless a nearby
 * field points into the live object. Call this to allow such end pointers even with no such field. */
GRINDMARK_INLINE_ void grindmark_allow_end_pointers(grindmark_tracker *tracker);

/* Like grindmark_verify, but scans memory outside any object, such as a value stack. Reports call it `name`. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ long grindmark_verify_roots(grindmark_tracker *tracker, const void *start, size_t len,
                                              grindmark_name name);

typedef struct grindmark_field {
    grindmark_name name; /* the containing object's name, as grindmark_intern returns it for that text */
    const void *start;   /* the containing object's address */
    size_t offset;
    uint64_t value; /* The field may hold text, a number or garbage, so don't dereference it. */
} grindmark_field;

/* Returns the address that a field must keep alive, or null if the field is not a pointer or is weak. */
typedef const void *grindmark_decoder(const grindmark_field *field, void *context);

/* Like grindmark_verify and grindmark_verify_roots, with a decoder for boxed, compressed or weak pointers.
 * `width` is the size of each field in bytes: 4 or 8. */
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
    ptrdiff_t offset; /* of `at` from `start`. In a red zone it is negative, or at least `size`. */
    int state;
    char text[256]; /* "8 bytes inside Closure (24 bytes), which was moved; born at vm.c:56" */
} grindmark_description;

/* Looks up the live or dead object at `at`. Fills `out` and returns 1, or returns 0 if there is no object. This
 * reports no error, so it suits assertions and crash handlers. */
GRINDMARK_UNREAD_(2)
GRINDMARK_INLINE_ int grindmark_describe(grindmark_tracker *tracker, const void *at,
                                         grindmark_description *out);

typedef void grindmark_visitor(const char *name, size_t objects, size_t bytes, void *context);

/* Calls `visit` for each name that has live objects, and returns the number of such names. */
GRINDMARK_INLINE_ long grindmark_census(grindmark_tracker *tracker, grindmark_visitor *visit, void *context);

/* Marks every live object in the tracker's GRINDMARK_LEAK regions as leaked, even if it is reachable. Returns
 * the number of such objects. Call this when you destroy a pool. */
GRINDMARK_INLINE_ long grindmark_report_leaks(grindmark_tracker *tracker);

/* Searches for leaks now, reports the new leaks, and returns the total number of lost blocks. Use this instead
 * of Valgrind's own macros, because the trackers can't prepare for a search that those macros start. */
GRINDMARK_INLINE_ long grindmark_search_leaks(void);

/* ---- Delaying the reuse of memory ---- */

/* A queue of freed spaces or cells that must not be reused yet. Calls on one queue must not be concurrent. */
typedef struct grindmark_quarantine grindmark_quarantine;

GRINDMARK_INLINE_ grindmark_quarantine *grindmark_quarantine_new(size_t max_bytes);

/* Adds `item`, whose size is `bytes`, to the queue. Returns an item that may be reused now: the oldest if more
 * than `max_bytes` are held, or else null. Outside a checker, returns `item` itself. */
GRINDMARK_INLINE_ void *grindmark_quarantine_hold(grindmark_quarantine *quarantine, void *item, size_t bytes);

/* Removes the oldest item if the queue is still too full, as when item sizes differ. Otherwise returns null. */
GRINDMARK_INLINE_ void *grindmark_quarantine_release_excess(grindmark_quarantine *quarantine);

/* Removes and returns the oldest item, or returns null if the queue is empty. */
GRINDMARK_INLINE_ void *grindmark_quarantine_release(grindmark_quarantine *quarantine);

/* Deletes the queue and forgets any items in it, so release those first. A null queue is ignored. */
GRINDMARK_INLINE_ void grindmark_quarantine_delete(grindmark_quarantine *quarantine);

/* ---- Suppressions ---- */

/* The built-in suppression sets. RUST covers Rust's standard library and glibc. CUDA covers the leaks and
 * ioctls of NVIDIA's libraries. CUDA_BROAD hides all errors inside those libraries, even from bad arguments. */
enum { GRINDMARK_SUPPRESS_RUST = 0, GRINDMARK_SUPPRESS_CUDA = 1, GRINDMARK_SUPPRESS_CUDA_BROAD = 2 };

/* Loads a suppression set into the running Memcheck. Returns 0, or -1 on failure or outside Memcheck. */
GRINDMARK_INLINE_ int grindmark_load_suppressions(int set);

/* ---- Implementation. Don't use the names that are introduced below. ---- */

/* GRINDMARK_CALL_ declares a library function and defines the inline function that calls it. GRINDMARK_TELL_
 * does the same for a function that returns void. */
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

/* 0 until first checked, then 1 outside a checker and 2 under a checker. Each source file has its own copy, so
 * that reading it takes one load even in a shared object. */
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

/* A dummy handle for use outside a checker. It is never dereferenced. Null would look like a failure. */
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

/* What a tracker call passes from Rust, through the shim, to a back end. task.rs documents both structs. */
#include <stddef.h>
#include <stdint.h>

/* Memcheck slows each store. It also spends time on each byte of a new stack frame, unless the frame has one of
 * a few sizes, such as 144 (`mc_new_mem_stack_144` in mc_main.c). So we keep a task that small, and initialise
 * most of it on the real CPU. */
struct task {
    uintptr_t call[4];
    const void *owner;
    union {
        void *pointer;
        struct { uintptr_t at; size_t size; uintptr_t name, name_len; const void *site; } alloc;
        struct { const void *at; size_t size; const char *name, *site; } c_alloc;
        struct { const void *from, *to; size_t size; void *places; } move;
    };
    _Alignas(8) uint64_t progress[8];
};

struct driver {
    struct planned *(*plan_on_real_cpu)(uintptr_t thread, struct task *task);
    _Bool (*attend)(struct task *task, uintptr_t verdict);
    _Bool (*is_memcheck)(void);
    void (*run_under_asan)(struct task *task, const void *frame);
};

/* Calls `each` for every entry point, with its name, its last parameters, their names, and the assignments that
 * put them in `task`. Allocations and moves pass their arguments in registers, to add little code to an
 * allocator's fast path. */
#define ENTRY_POINTS(each) \
    each(run, (void *pointer), (pointer), task.pointer = pointer) \
    each(run_alloc, (uintptr_t at, size_t size, uintptr_t name, uintptr_t name_len, const void *site), \
         (at, size, name, name_len, site), \
         task.alloc.at = at, task.alloc.size = size, task.alloc.name = name, task.alloc.name_len = name_len, task.alloc.site = site) \
    each(run_c_alloc, (const void *at, size_t size, const char *name, const char *site), (at, size, name, site), \
         task.c_alloc.at = at, task.c_alloc.size = size, task.c_alloc.name = name, task.c_alloc.site = site) \
    each(run_move, (const void *from, const void *to, size_t size, void *places), (from, to, size, places), \
         task.move.from = from, task.move.to = to, task.move.size = size, task.move.places = places)
#define LIST(...) __VA_ARGS__

/* This is null unless the program has AddressSanitizer in it. */
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *start, size_t len);

#define DECLARE(entry, parameters, ...) void grindmark_asan_##entry(const struct driver *driver, const void *owner, LIST parameters);
ENTRY_POINTS(DECLARE)

/* How the common shapes of allocator call grindmark. `main` runs each, and none has a bug. */
#include <grindmark.h>
#include <stdio.h>
#include <string.h>

enum { CELLS = 64 };
enum tag { UNMARKED, MARKED, HELD, FREE };

typedef struct cell {
    uintptr_t tag;
    struct cell *next;
} cell;

static grindmark_tracker *tracker;
static grindmark_name cell_name;
static cell heap[CELLS], *free_list;

/* A bump allocator. `top` moves past a red zone on each side, which has no bytes outside Memcheck. */
static void *bump_allocate(grindmark_tracker *arena, char **top, size_t size) {
    char *object = *top + grindmark_red_zone(arena);
    *top = object + size + grindmark_red_zone(arena);
    grindmark_alloc(arena, object, size, cell_name);
    return object;
}

/* A dead cell is off limits, so the allocator opens it for each use. */
static void set_dead_cell(cell *dead, enum tag tag, cell *next) {
    grindmark_access access;
    grindmark_begin_access(tracker, &access, dead, sizeof *dead);
    dead->tag = tag, dead->next = next;
    grindmark_end_access(tracker, &access);
}

static cell read_any_cell(const cell *at) {
    grindmark_access access;
    grindmark_begin_access(tracker, &access, at, sizeof *at);
    cell copy = *at;
    grindmark_end_access(tracker, &access);
    return copy;
}

static void add_to_free_list(cell *dead) {
    set_dead_cell(dead, FREE, free_list);
    free_list = dead;
}

static cell *slab_allocate(void) {
    cell *taken = free_list;
    free_list = read_any_cell(taken).next;
    grindmark_alloc(tracker, taken, sizeof *taken, cell_name);
    taken->tag = UNMARKED, taken->next = NULL;
    return taken;
}

static void slab_free(cell *object) {
    grindmark_free(tracker, object);
    add_to_free_list(object);
}

/* A copying collector. The forwarding word stays open until the from-space is reset. */
static void evacuate(cell *object, cell *place) {
    grindmark_move move;
    grindmark_expose(tracker, &object->tag, sizeof object->tag);
    grindmark_begin_move(tracker, &move, object, place);
    memcpy(place, object, sizeof *object);
    grindmark_end_move(tracker, &move);
    object->tag = (uintptr_t)place;
}

/* The same, where the new place comes from the ordinary allocator, and so is already an object. */
static cell *copy_into_new_object(cell *object) {
    grindmark_move move;
    cell *copy = slab_allocate();
    grindmark_begin_move_into(tracker, &move, object, copy);
    memcpy(copy, object, sizeof *object);
    grindmark_end_move(tracker, &move);
    add_to_free_list(object);
    return copy;
}

/* A conservative scan. Some words of a stack were never written, and only their copies count as defined. */
static int is_on_stack(const cell *object, const uintptr_t *word, const uintptr_t *end) {
    for (; word < end; word++)
        if (grindmark_defined_copy(*word) == (uintptr_t)object) return 1;
    return 0;
}

/* A sweep that walks the heap. A cell that it frees waits in the quarantine, with a tag that later sweeps
 * step over. Outside Memcheck each cell comes straight back. */
static void sweep(grindmark_quarantine *held) {
    for (cell *at = heap; at < heap + CELLS; at++) {
        uintptr_t tag = read_any_cell(at).tag;
        if (tag == MARKED) at->tag = UNMARKED;
        if (tag != UNMARKED) continue;
        grindmark_free(tracker, at);
        set_dead_cell(at, HELD, NULL);
        cell *oldest = (cell *)grindmark_quarantine_hold(held, at, sizeof *at);
        if (oldest) add_to_free_list(oldest);
    }
}

int main(void) {
    static uintptr_t arena_memory[64];
    static cell old_space[1];
    tracker = grindmark_new(0);
    cell_name = grindmark_intern("Cell");

    grindmark_tracker *arena = grindmark_new(16);
    char *top = (char *)arena_memory;
    grindmark_add_region(arena, arena_memory, sizeof arena_memory, GRINDMARK_GARBAGE);
    memset(bump_allocate(arena, &top, 24), 0, 24);
    grindmark_delete(arena);

    grindmark_add_region(tracker, heap, sizeof heap, GRINDMARK_GARBAGE);
    grindmark_add_region(tracker, old_space, sizeof old_space, GRINDMARK_GARBAGE);
    for (cell *at = heap; at < heap + CELLS; at++) add_to_free_list(at);
    slab_free(slab_allocate());

    uintptr_t stack[4];
    cell *kept = copy_into_new_object(slab_allocate());
    stack[3] = (uintptr_t)kept;
    if (is_on_stack(kept, stack, stack + 4)) kept->tag = MARKED;
    for (int count = 0; count < 20; count++) slab_allocate();
    grindmark_quarantine *held = grindmark_quarantine_new(8 * sizeof(cell));
    sweep(held);
    grindmark_quarantine_delete(held);

    evacuate(kept, old_space);
    grindmark_reset_region(tracker, heap);
    printf("%ld dangling pointers, %ld lost blocks\n", grindmark_verify(tracker), grindmark_search_leaks());
    grindmark_delete(tracker);
    return 0;
}

/* Each scenario is picked by its name. All of the header is used, in the subset of C that is C++ too. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <grindmark.h>

enum { SIZE = 4096 };

static grindmark_tracker *tracker;
static char *heap;
static volatile char sink;

static void *word(size_t number) { return (void *)number; }

static void add_up(const char *name, size_t objects, size_t bytes, void *context) {
    printf("%s: %zu, %zu\n", name, objects, bytes);
    *(size_t *)context += objects;
}

static void *churn(void *unused) {
    for (int turn = 0; turn < 200; turn++) {
        char local[64];
        grindmark_tracker *own = grindmark_new(0);
        grindmark_add_region(own, local, sizeof local, GRINDMARK_GARBAGE);
        grindmark_alloc(own, local, 8, grindmark_intern(turn % 2 ? "Odd" : "Even"));
        grindmark_delete(own);
    }
    return unused;
}

static void correct(void) {
    grindmark_name pair = grindmark_intern("Pair");
    assert(pair == grindmark_intern_bytes("Pairs", 4) && pair != grindmark_intern("Other"));
    grindmark_tracker *heir = grindmark_new(16);
    assert(grindmark_red_zone(heir) == 16 && grindmark_load_suppressions(GRINDMARK_SUPPRESS_CUDA) == 0);
    grindmark_delete(heir);

    grindmark_move move;
    grindmark_alloc(tracker, heap, 16, pair);
    grindmark_resize(tracker, heap, 24);
    memset(heap, 1, 24);
    grindmark_begin_reallocate(tracker, &move, heap, heap + 64, 32);
    memcpy(heap + 64, heap, 24);
    grindmark_end_move(tracker, &move);
    grindmark_expose(tracker, heap, 8);
    sink = heap[0];
    grindmark_reserve(tracker, heap + 128, 64);
    heap[128] = 1;
    grindmark_adopt(tracker, heap + 128, 8, pair);
    grindmark_rename(tracker, heap + 128, grindmark_intern("Cell"));

    grindmark_access access;
    grindmark_begin_access(tracker, &access, heap + 512, 8);
    heap[512] = 0;
    grindmark_end_access(tracker, &access);
    grindmark_begin_access_all(tracker, &access);
    heap[600] = 0;
    grindmark_end_access(tracker, &access);
    grindmark_begin_remap(tracker, heap, SIZE);
    grindmark_end_remap(tracker, heap, SIZE);

    size_t objects = 0;
    assert(grindmark_census(tracker, add_up, &objects) == 2 && objects == 2);
    grindmark_description found;
    assert(grindmark_describe(tracker, heap + 8, &found) == 1 && found.name == pair);
    assert(found.state == GRINDMARK_MOVED && found.start == heap && found.size == 24 && found.offset == 8);
    puts(found.text);
    assert(grindmark_describe(tracker, heap + 900, &found) == 0 && grindmark_verify(tracker) == 0);

    grindmark_free_range(tracker, heap + 64, 32);
    grindmark_reset_range(tracker, heap + 128, 64);
    grindmark_resize_region(tracker, heap, SIZE / 2);
    assert(grindmark_report_leaks(tracker) == 0);
    grindmark_give_region(tracker, heap, heir = grindmark_new(0));
    grindmark_reset(heir);
    grindmark_remove_region(heir, heap);
    grindmark_delete(heir);

    grindmark_quarantine *held = grindmark_quarantine_new(10);
    assert(!grindmark_quarantine_hold(held, word(1), 5) && !grindmark_quarantine_hold(held, word(2), 5));
    assert(grindmark_quarantine_hold(held, word(3), 10) == word(1));
    assert(grindmark_quarantine_release_excess(held) == word(2) && !grindmark_quarantine_release_excess(held));
    assert(grindmark_quarantine_release(held) == word(3) && !grindmark_quarantine_release(held));
    grindmark_quarantine_delete(held);

    pthread_t threads[3];
    for (int at = 0; at < 3; at++) pthread_create(&threads[at], NULL, churn, NULL);
    for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
}

static void stale(void) {
    const grindmark_part parts[] = {{"car", 0, 8}, {"cdr", 8, SIZE_MAX}};
    grindmark_name name = grindmark_with_parts(grindmark_intern("Caf\xe9"), parts, 2);
    grindmark_alloc_zeroed(tracker, heap, 16, name); /* first birth */
    grindmark_alloc_zeroed(tracker, heap + 64, 16, grindmark_born_at(name, "script.lua", 12));
    grindmark_free(tracker, heap);
    grindmark_reset_region(tracker, heap);
    sink = heap[8];
    sink = heap[64];
}

static const void *decode(const grindmark_field *field, void *weak) {
    return field->name == *(grindmark_name *)weak || !field->value ? NULL : heap + field->value;
}

static void dangling(void) {
    grindmark_name weak = grindmark_intern("Weak"), slots = grindmark_intern("the slots");
    const uint32_t offsets[] = {0, 256};
    grindmark_alloc(tracker, heap, 8, weak);
    grindmark_alloc(tracker, heap + 64, 8, grindmark_intern("Strong"));
    memcpy(heap, offsets, 8);
    memcpy(heap + 64, offsets, 8);
    grindmark_alloc(tracker, heap + 256, 8, grindmark_intern("Target"));
    grindmark_free(tracker, heap + 256);
    char *roots[] = {NULL, heap + 256};
    assert(grindmark_verify_with(tracker, 4, decode, &weak) == 1);
    assert(grindmark_verify_roots(tracker, roots, sizeof roots, slots) == 1);
    assert(grindmark_verify_roots_with(tracker, offsets, 8, grindmark_intern("the offsets"), 4, decode, &weak) == 1);
    grindmark_reset(tracker);
}

/* Each of these calls is one error. */
static void bad(void) {
    grindmark_name name = grindmark_intern("Pair");
    grindmark_tracker *deleted = grindmark_new(0);
    grindmark_delete(deleted);
    grindmark_move move;
    memset(&move, 0, sizeof move);
    grindmark_description found;

    grindmark_reset(NULL);
    grindmark_free(deleted, heap);
    grindmark_delete(deleted);
    grindmark_expose((grindmark_tracker *)heap, heap, 8);
    grindmark_alloc(tracker, heap, 8, NULL);
    grindmark_alloc(tracker, heap + 8, 8, (grindmark_name)word(12345));
    grindmark_alloc_from(tracker, heap + 16, 8, name, NULL);
    grindmark_intern(NULL);
    grindmark_intern((const char *)word(8));
    grindmark_intern_bytes((const char *)word(8), 4);
    grindmark_with_parts(name, NULL, 3);
    grindmark_born_at(name, NULL, 1);
    grindmark_begin_move(tracker, NULL, heap, heap + 64);
    grindmark_end_move(tracker, &move);
    grindmark_end_access(tracker, (grindmark_access *)word(8));
    grindmark_delete(grindmark_new(1 << 20));
    assert(grindmark_verify_with(tracker, 3, decode, NULL) == -1);
    assert(grindmark_verify_with(tracker, 8, NULL, NULL) == -1);
    assert(grindmark_census(tracker, NULL, NULL) == -1);
    assert(grindmark_describe(tracker, heap, NULL) == -1);
    assert(grindmark_describe(NULL, heap, &found) == -1);
    assert(grindmark_quarantine_hold(NULL, heap, 1) == heap);
    assert(grindmark_load_suppressions(-1) == -1);

    grindmark_delete(NULL);
    grindmark_quarantine_delete(NULL);
    grindmark_reset(tracker);
}

static void native(void) {
    int evaluated = 0;
    grindmark_alloc(tracker, heap + evaluated++, 8, grindmark_intern("Pair"));
    grindmark_quarantine *held = grindmark_quarantine_new(10);
    assert(evaluated == 1 && held && grindmark_quarantine_hold(held, heap, 1) == heap);
    assert(!grindmark_is_running() && grindmark_verify(tracker) == -1 && !grindmark_red_zone(grindmark_new(8)));
}

/* One address holds two sites in turn, as when a plug-in is loaded in the place of another. */
static void plugins(void) {
    static char site[16] = "first.c:2";
    grindmark_alloc_from(tracker, heap, 8, grindmark_intern("Pair"), site);
    memcpy(site, "other", 5);
    grindmark_alloc_from(tracker, heap + 64, 8, grindmark_intern("Pair"), site);
    strcat(site, "1");
    grindmark_alloc_from(tracker, heap + 128, 8, grindmark_intern("Pair"), site);
    grindmark_reset(tracker);
    sink = heap[64];
    sink = heap[128];
}

static void freed_site(void) {
    char *site = strcpy((char *)malloc(16), "jit.c:1");
    char *volatile stale = site;
    grindmark_alloc_from(tracker, heap, 8, grindmark_intern("Pair"), site);
    free(site);
    grindmark_alloc_from(tracker, heap + 64, 8, grindmark_intern("Pair"), stale);
    grindmark_reset(tracker);
}

int main(int count, char **arguments) {
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"correct", correct}, {"stale", stale}, {"dangling", dangling}, {"bad", bad}, {"native", native},
                     {"plugins", plugins}, {"freed-site", freed_site}};
    tracker = grindmark_new(0);
    heap = (char *)malloc(SIZE);
    grindmark_add_region(tracker, heap, SIZE, GRINDMARK_LEAK);
    for (int at = 0; at < 7; at++)
        if (count > 1 && !strcmp(arguments[1], scenarios[at].name)) scenarios[at].run(), puts("finished");
    grindmark_delete(tracker);
    free(heap);
    return 0;
}

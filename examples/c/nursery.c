/* A copying collector with one root. With any argument, the program forgets to reload a pointer after
 * a collection. It still prints the right sum, and Memcheck alone finds nothing. */
#include <stdio.h>
#include <string.h>

#include <grindmark.h>

typedef struct Pair {
    long value;
    struct Pair *next;
} Pair;

enum { PAIRS = 1024 };

static Pair spaces[2][PAIRS];
static int active, used;
static Pair *root;

static grindmark_tracker *tracker;
static grindmark_name pair_name;

static Pair *push(long value) {
    Pair *pair = &spaces[active][used++];
    grindmark_alloc(tracker, pair, sizeof *pair, pair_name);
    pair->value = value;
    pair->next = root;
    return root = pair;
}

static void collect(void) {
    Pair *from_space = spaces[active];
    active = !active;
    used = 0;
    for (Pair **link = &root; *link; link = &(*link)->next) {
        Pair *copy = &spaces[active][used++];
        grindmark_move move;
        grindmark_begin_move(tracker, &move, *link, copy);
        memcpy(copy, *link, sizeof *copy);
        grindmark_end_move(tracker, &move);
        *link = copy;
    }
    grindmark_reset_region(tracker, from_space);
    grindmark_verify(tracker);
}

static long add_two(int forgets) {
    push(1);
    Pair *newest = push(2);
    collect();
    if (!forgets) newest = root;
    return newest->value + root->next->value;
}

int main(int count, char **arguments) {
    (void)arguments;
    tracker = grindmark_new(0);
    pair_name = grindmark_intern("Pair");
    grindmark_add_region(tracker, spaces[0], sizeof spaces[0], GRINDMARK_GARBAGE);
    grindmark_add_region(tracker, spaces[1], sizeof spaces[1], GRINDMARK_GARBAGE);

    printf("%ld\n", add_two(count > 1));

    grindmark_delete(tracker);
    return 0;
}

/* The definitions for grind.h. It is included at the end of collect.c. */

enum { HELD_SPACES = 4, MOST_THREADS = 256 };

grindmark_tracker *grind_tracker;
grindmark_name grind_stable, grind_frame, grind_type_object, grind_object_id;

/* The from-spaces of the collection that is running. */
static void *fromspaces[MOST_THREADS];
static AO_t fromspace_count;

void grind_start(MVMThreadContext *tc) {
    if (!grind_tracker) {
        grind_tracker = grindmark_new(0);
        grind_stable = grindmark_intern("STable");
        grind_frame = grindmark_intern("Frame");
        grind_type_object = grindmark_intern("type object");
        grind_object_id = grindmark_intern("cell for an object ID");
    }
    tc->grind_held = grindmark_quarantine_new(HELD_SPACES);
    grind_add_space(tc->nursery_tospace, tc->nursery_tospace_size);
}

void grind_add_space(void *space, size_t size) {
    grindmark_add_region(grind_tracker, space, size, GRINDMARK_GARBAGE);
}

void grind_forget_space(void *space) {
    for (AO_t at = 0; at < MVM_load(&fromspace_count); at++)
        if (fromspaces[at] == space) fromspaces[at] = NULL;
    if (space) grindmark_remove_region(grind_tracker, space);
}

static void release_held_spaces(MVMThreadContext *tc) {
    for (void *space; (space = grindmark_quarantine_release(tc->grind_held));) {
        grind_forget_space(space);
        MVM_free(space);
    }
}

/* Holds an emptied space back, and returns one that has been empty for longer. */
void *grind_exchange_space(MVMThreadContext *tc, void *space, size_t size) {
    if (size != tc->grind_held_size) release_held_spaces(tc);
    tc->grind_held_size = size;
    void *reusable = grindmark_quarantine_hold(tc->grind_held, space, 1);
    if (!reusable) grind_add_space(reusable = MVM_calloc(1, size), size);
    return reusable;
}

void grind_note_fromspace(void *space) {
    if (!grindmark_is_running()) return;
    AO_t at = MVM_incr(&fromspace_count);
    if (at >= MOST_THREADS) MVM_panic(1, "grind.c has room for only %d threads", MOST_THREADS);
    fromspaces[at] = space;
}

/* A dead STable of the old generation waits one collection before it is freed, and is not traced. */
static const void *decode(const grindmark_field *field, void *context) {
    const MVMCollectable *holder = field->start;
    if (field->name == grind_stable && holder->sc_forward_u.sc.sc_idx == 0 &&
        holder->sc_forward_u.sc.idx == (unsigned)MVM_DIRECT_SC_IDX_SENTINEL)
        return NULL;
    /* A frame's other fields may hold leftovers from the call stack, which nothing reads. */
    int is_traced = (field->offset >= offsetof(MVMFrame, outer) && field->offset <= offsetof(MVMFrame, code_ref)) ||
                    field->offset == offsetof(MVMFrame, spesh_cand);
    if (field->name == grind_frame && !is_traced) return NULL;
    return (const void *)(uintptr_t)field->value;
}

/* The last thread to leave a collection calls this. Until then, any may read any from-space. */
void grind_end_collection(MVMThreadContext *tc) {
    if (!grindmark_is_running()) return;
    for (AO_t at = 0; at < MVM_load(&fromspace_count); at++)
        if (fromspaces[at]) grindmark_reset_region(grind_tracker, fromspaces[at]);
    MVM_store(&fromspace_count, 0);

    /* The nursery's dead STables are freed at the start of the next collection. */
    for (MVMSTable *st = tc->instance->stables_to_free; st; st = st->header.sc_forward_u.st)
        grindmark_expose(grind_tracker, st, sizeof *st);

    if (getenv("GRIND_NO_VERIFY")) return;
    if (grindmark_verify_with(grind_tracker, sizeof(void *), decode, NULL) < 0)
        MVM_panic(1, "grindmark could not verify the heap");
}

void grind_end_thread(MVMThreadContext *tc) {
    release_held_spaces(tc);
    grindmark_quarantine_delete(tc->grind_held);
    grind_forget_space(tc->nursery_fromspace);
    grind_forget_space(tc->nursery_tospace);

    MVMGen2Allocator *gen2 = tc->gen2;
    for (MVMuint32 bin = 0; bin < MVM_GEN2_BINS; bin++)
        for (MVMuint32 page = 0; page < gen2->size_classes[bin].num_pages; page++)
            grind_forget_space(gen2->size_classes[bin].pages[page]);
    for (MVMuint32 at = 0; at < gen2->num_overflows; at++) grind_forget_space(gen2->overflows[at]);
}

void *grind_born_in_jit(void *object, MVMSTable *st, size_t size) {
    GRIND_BORN(object, size, grind_name_of(st));
    return object;
}

#ifdef GRIND_PLANTS_BUGS
MVMCollectable *grind_no_root;

/* `root` is the text of an expression that ends in "(VARIABLE)" or "&VARIABLE". */
int grind_is_lost(const char *function, const char *root) {
    const char *wanted = getenv("GRIND_LOSE"), *variable = strrchr(root, '&');
    if (!wanted || !variable) return 0;
    variable += strspn(variable, "&(");
    char own[256];
    snprintf(own, sizeof own, "%s:%.*s", function, (int)strcspn(variable, ")"), variable);
    return strcmp(own, wanted) == 0;
}
#endif

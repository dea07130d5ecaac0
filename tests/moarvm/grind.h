/* What MoarVM needs besides the calls in calls.txt. It is included at the end of moar.h. */

/* One tracker serves all threads. Each name is made once, with the main thread's context. */
extern grindmark_tracker *grind_tracker;
extern grindmark_name grind_stable, grind_frame, grind_type_object, grind_object_id;

void grind_start(MVMThreadContext *tc);
void grind_add_space(void *space, size_t size);
void grind_forget_space(void *space);
void *grind_exchange_space(MVMThreadContext *tc, void *space, size_t size);
void grind_note_fromspace(void *space);
void grind_end_collection(MVMThreadContext *tc);
void grind_end_thread(MVMThreadContext *tc);

/* A type may get its name after its first objects, or be renamed. */
MVM_STATIC_INLINE grindmark_name grind_name_of(MVMSTable *st) {
    if (!st->grind_name || st->grind_named_after != st->debug_name) {
        st->grind_name = grindmark_intern(st->debug_name ? st->debug_name : st->REPR->name);
        st->grind_named_after = st->debug_name;
    }
    return st->grind_name;
}

#define GRIND_BORN(object, size, name) \
    do { \
        if (grindmark_is_running()) grindmark_alloc_zeroed(grind_tracker, object, size, name); \
    } while (0)

/* For generated code. It returns `object`. */
void *grind_born_in_jit(void *object, MVMSTable *st, size_t size);

/* In the build that plants bugs, GRIND_LOSE=FUNCTION:VARIABLE has that function root a null pointer in
 * place of that variable. Every thousandth time, its next allocation collects. */
#ifdef GRIND_PLANTS_BUGS
extern MVMCollectable *grind_no_root;
int grind_is_lost(const char *function, const char *root);
#define MVM_gc_root_temp_push(tc, root) \
    do { \
        static int is_lost = -1, calls; \
        if (is_lost < 0) is_lost = grind_is_lost(__func__, #root); \
        if (is_lost && ++calls % 1000 == 0) (tc)->nursery_alloc_limit = (tc)->nursery_alloc; \
        MVM_gc_root_temp_push(tc, is_lost ? &grind_no_root : root); \
    } while (0)
#endif

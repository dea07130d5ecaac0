/* Uses grindmark.hpp in the way that its argument names. */
#include <cstdio>
#include <grindmark.hpp>
#include <string>
#include <vector>

namespace vm {
template <class T> struct Pair {
    T car, cdr;
};
} // namespace vm

static volatile char sink;
alignas(16) static char space[256];

/* Each guard is left by an exception. Then a moved object is read. */
static void guards() {
    grindmark_tracker *tracker = grindmark_new(0);
    grindmark_add_region(tracker, space, sizeof space, GRINDMARK_GARBAGE);
    grindmark_alloc_zeroed(tracker, space, 16, grindmark::name_of<vm::Pair<int>>());
    grindmark_alloc(tracker, space + 128, 32, grindmark_intern("Reserved"));
    try {
        grindmark::access_guard all(tracker), one(tracker, space, 16);
        grindmark::remap_guard remapping(tracker, space, 0);
        { grindmark::move_guard moving(tracker, space, space + 32); }
        { grindmark::move_guard growing(tracker, space + 32, space + 64, 32); }
        grindmark::move_guard into(tracker, space + 64, space + 128, grindmark::into_object());
        throw 1;
    } catch (int) {
    }
    sink = space[4];
    grindmark_delete(tracker);
}

static void conservative_scan() {
    uintptr_t unwritten;
    volatile uintptr_t *word = &unwritten;
    if (grindmark_defined_copy(*word) == 42) sink = 1;
}

#if __cplusplus >= 201703L
static void resource(bool has_bugs) {
    std::pmr::unsynchronized_pool_resource pool;
    grindmark::tracked_resource tracked(&pool, grindmark_intern("Token")); /* the resource's birth */
    for (int round = 0; round < 30; round++) {
        std::pmr::vector<std::pmr::string> tokens(&tracked);
        for (int count = 0; count < 200; count++) tokens.emplace_back(count, 'x');
    }
    for (size_t alignment : {1, 64, 4096}) {
        char *block = static_cast<char *>(tracked.allocate(alignment == 1 ? 0 : 24, alignment));
        if (reinterpret_cast<uintptr_t>(block) % alignment) std::puts("misaligned");
        tracked.deallocate(block, alignment == 1 ? 0 : 24, alignment);
    }
    char *block = static_cast<char *>(tracked.allocate(24));
    if (has_bugs) sink = block[24];
    tracked.deallocate(block, 24);
    if (has_bugs) sink = block[8], tracked.deallocate(block, 24);
    block = static_cast<char *>(tracked.allocate(8));
    tracked.release();
    if (has_bugs) *block = 1;
    pool.release();
    tracked.deallocate(tracked.allocate(8), 8);
}
#endif

int main(int, char **words) {
    std::string scenario = words[1];
    if (scenario == "guards") guards(), conservative_scan();
#if __cplusplus >= 201703L
    if (scenario != "guards") resource(scenario == "resource-bugs");
#endif
    std::puts("finished");
}

/* grindmark for C++11: scope guards and names for types. From C++17 on, it also has a memory resource.
 * grindmark.h documents the underlying C calls.
 *
 *     grindmark::access_guard open(tracker, cell, sizeof(void *));
 *     cell->next = free_list;   // The bytes close again at the end of the scope, also on an exception.
 */
#ifndef GRINDMARK_HPP
#define GRINDMARK_HPP

#include "grindmark.h"

#include <cstring>

#if __cplusplus >= 201703L && defined(__has_include)
#if __has_include(<memory_resource>)
#define GRINDMARK_HAS_PMR_
#include <algorithm>
#include <memory_resource>
#include <mutex>
#include <new>
#endif
#endif

/* Guard methods are always inlined, so that they add no frame to the stack traces in a report. */
#ifdef __GNUC__
#define GRINDMARK_METHOD_ __attribute__((__always_inline__))
#else
#define GRINDMARK_METHOD_
#endif

namespace grindmark {

namespace detail {

class guard {
public:
    guard(const guard &) = delete;
    guard &operator=(const guard &) = delete;

protected:
    GRINDMARK_METHOD_ explicit guard(grindmark_tracker *tracker) : tracker_(tracker) {}
    ~guard() = default;
    grindmark_tracker *tracker_;
};

/* Extracts the type's name from "... name_of() [with T = vm::Pair; ...]", or Clang's "[T = vm::Pair]". */
inline grindmark_name type_in(const char *signature) {
    const char *start = std::strstr(signature, "T = ");
    if (!start) return grindmark_intern(signature);
    start += 4;
    const char *end = std::strchr(start, ';');
    return grindmark_intern_bytes(start, static_cast<size_t>((end ? end : std::strrchr(start, ']')) - start));
}

} // namespace detail

/* The name of a type, such as "vm::Pair<int>". It needs no run-time type information. */
template <class T> grindmark_name name_of() {
#ifdef __GNUC__
    static const grindmark_name name = detail::type_in(__PRETTY_FUNCTION__);
#else
    static const grindmark_name name = grindmark_intern("object");
#endif
    return name;
}

/* A tag for move_guard: the destination is already a live object, as in grindmark_begin_move_into. */
struct into_object {};

/* Begins a move, a reallocation or a move into an object. Copy the bytes before the guard is destroyed. */
class move_guard : detail::guard {
public:
    GRINDMARK_METHOD_ move_guard(grindmark_tracker *tracker, const void *from, const void *to) : guard(tracker) {
        grindmark_begin_move(tracker, &move_, from, to);
    }
    GRINDMARK_METHOD_ move_guard(grindmark_tracker *tracker, const void *from, const void *to, size_t new_size)
        : guard(tracker) {
        grindmark_begin_reallocate(tracker, &move_, from, to, new_size);
    }
    GRINDMARK_METHOD_ move_guard(grindmark_tracker *tracker, const void *from, const void *to, into_object)
        : guard(tracker) {
        grindmark_begin_move_into(tracker, &move_, from, to);
    }
    GRINDMARK_METHOD_ ~move_guard() { grindmark_end_move(tracker_, &move_); }

private:
    grindmark_move move_;
};

/* Makes dead bytes accessible while the guard lives. Given only a tracker, it covers all of the regions. */
class access_guard : detail::guard {
public:
    GRINDMARK_METHOD_ access_guard(grindmark_tracker *tracker, const void *at, size_t len) : guard(tracker) {
        grindmark_begin_access(tracker, &access_, at, len);
    }
    GRINDMARK_METHOD_ explicit access_guard(grindmark_tracker *tracker) : guard(tracker) {
        grindmark_begin_access_all(tracker, &access_);
    }
    GRINDMARK_METHOD_ ~access_guard() { grindmark_end_access(tracker_, &access_); }

private:
    grindmark_access access_;
};

/* Keep this guard alive around a raw mmap or mprotect system call on a region. */
class remap_guard : detail::guard {
public:
    GRINDMARK_METHOD_ remap_guard(grindmark_tracker *tracker, const void *start, size_t len)
        : guard(tracker), start_(start), len_(len) {
        grindmark_begin_remap(tracker, start, len);
    }
    GRINDMARK_METHOD_ ~remap_guard() { grindmark_end_remap(tracker_, start_, len_); }

private:
    const void *start_;
    size_t len_;
};

#ifdef GRINDMARK_HAS_PMR_

/* Makes Memcheck check and name the blocks of another memory resource, such as a pool.
 *
 *     std::pmr::unsynchronized_pool_resource pool;
 *     grindmark::tracked_resource tracked(&pool, grindmark_intern("Token"));
 *     std::pmr::vector<int> tokens(&tracked);
 *
 * Under a checker each block gets red zones, and up to 4 MB of freed blocks are held back from reuse. Outside
 * Memcheck every call goes straight to `upstream`. This class is thread-safe if `upstream` is. */
class tracked_resource : public std::pmr::memory_resource {
public:
    /* Reports give the line that calls this constructor as the allocation site of every block. */
    tracked_resource(std::pmr::memory_resource *upstream, grindmark_name name, const char *file = __builtin_FILE(),
                     uint32_t line = __builtin_LINE())
        : upstream_(upstream), name_(grindmark_born_at(name, file, line)) {}
    tracked_resource(const tracked_resource &) = delete;
    tracked_resource &operator=(const tracked_resource &) = delete;

    ~tracked_resource() override {
        release_held();
        grindmark_quarantine_delete(held_);
        grindmark_delete(tracker_);
    }

    /* Marks all blocks dead. Call this before the upstream resource's own `release`. Memcheck then reports any
     * use of an old block, until the next allocation. */
    void release() {
        release_held();
        grindmark_retire(tracker_);
        is_released_ = true;
    }

    std::pmr::memory_resource *upstream_resource() const { return upstream_; }

private:
    static constexpr size_t red_zone = 32, held_bytes = 4 << 20, least_weight = 1024;

    /* The padded layout that we ask `upstream_` for. A quarantined block stores this struct at its start. */
    struct request {
        size_t size, alignment;
        request(size_t bytes, size_t align)
            : size(std::max(align, red_zone) + bytes + red_zone), alignment(std::max(align, alignof(size_t))) {}
        size_t offset() const { return std::max(alignment, red_zone); }
    };

    void *do_allocate(size_t bytes, size_t alignment) override {
        if (!grindmark_is_running() || bytes > SIZE_MAX / 2) return upstream_->allocate(bytes, alignment);
        forget_released_blocks();
        request padded(bytes, alignment);
        char *base = static_cast<char *>(upstream_->allocate(padded.size, padded.alignment));
        grindmark_add_region(tracker_, base, padded.size, GRINDMARK_LEAK);
        grindmark_alloc(tracker_, base + padded.offset(), bytes, name_);
        return base + padded.offset();
    }

    void do_deallocate(void *block, size_t bytes, size_t alignment) override {
        if (!grindmark_is_running() || bytes > SIZE_MAX / 2) return upstream_->deallocate(block, bytes, alignment);
        /* After a double free, the upstream resource must not get the block twice. */
        grindmark_description found;
        int is_known = grindmark_describe(tracker_, block, &found);
        grindmark_free(tracker_, block);
        if (bytes && !(is_known == 1 && found.state == GRINDMARK_LIVE && found.start == block)) return;

        request padded(bytes, alignment);
        void *base = static_cast<char *>(block) - padded.offset();
        {
            access_guard open(tracker_, base, sizeof padded);
            new (base) request(padded);
        }
        std::lock_guard<std::mutex> lock(mutex_);
        for (base = grindmark_quarantine_hold(held_, base, std::max(padded.size, least_weight)); base;
             base = grindmark_quarantine_release_excess(held_))
            give_back(base);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override { return this == &other; }

    void give_back(void *base) {
        request padded = (access_guard(tracker_, base, sizeof(request)), *static_cast<request *>(base));
        grindmark_remove_region(tracker_, base);
        upstream_->deallocate(base, padded.size, padded.alignment);
    }

    /* After release(), drops the old blocks' regions, as `upstream_` may now put its own data there. */
    void forget_released_blocks() {
        std::lock_guard<std::mutex> lock(mutex_);
        if (!is_released_) return;
        grindmark_delete(tracker_);
        tracker_ = grindmark_new(red_zone), is_released_ = false;
    }

    void release_held() {
        while (void *base = grindmark_quarantine_release(held_)) give_back(base);
    }

    std::pmr::memory_resource *upstream_;
    grindmark_name name_;
    grindmark_tracker *tracker_ = grindmark_new(red_zone);
    grindmark_quarantine *held_ = grindmark_quarantine_new(held_bytes);
    bool is_released_ = false;
    std::mutex mutex_;
};

#endif

} // namespace grindmark

#undef GRINDMARK_HAS_PMR_
#undef GRINDMARK_METHOD_

#endif

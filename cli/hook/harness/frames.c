/* The frames image. Each thread of a test harness starts through these dummy functions, which are named after
 * the hex digits of its test's number, so every stack trace that Valgrind records identifies its test:
 *
 *     the thread's own frames
 *     grind_digit_2          the test's number in hexadecimal, 0x2a
 *     grind_digit_a
 *     grind_own_thread       or grind_helper_thread. A truncated stack trace lacks this frame
 *
 * This is built as a separate file, which image.c maps without the loader, so it must need no relocations. */
#include "thread_start.h"

#define DIGITS(each) \
    each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) \
    each(8) each(9) each(a) each(b) each(c) each(d) each(e) each(f)

/* Valgrind 3.19 reads the symbols only of a file that has a writable segment. */
__attribute__((used)) static int writable = 1;

static void *spell(const struct thread_start *start, unsigned rest);

/* The empty asm statement prevents a tail call, and stops the compiler from merging identical functions. */
#define FRAME(name, number) \
    __attribute__((noinline)) static void *name(const struct thread_start *start, unsigned rest) { \
        void *result = spell(start, rest); \
        __asm__ volatile("" ::"r"(number)); \
        return result; \
    }
#define DEFINE_DIGIT(digit) FRAME(grind_digit_##digit, 0x##digit)
DIGITS(DEFINE_DIGIT)
FRAME(grind_own_thread, 16)
FRAME(grind_helper_thread, 17)

static void *spell(const struct thread_start *start, unsigned rest) {
#define CALL_DIGIT(digit) \
    if (rest && rest % 16 == 0x##digit) return grind_digit_##digit(start, rest / 16);
    DIGITS(CALL_DIGIT)
    return start->body(start->argument);
}

void *grind_enter(const struct thread_start *start) {
    return start->is_own ? grind_own_thread(start, start->test) : grind_helper_thread(start, start->test);
}

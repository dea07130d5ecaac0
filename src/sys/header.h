/* Includes valgrind.h if available, or else grindmark_trap.h, and defines the same macros on top of either. */
#include <stdint.h>

/* Marks a function that Valgrind calls on the real CPU. On x86, Valgrind aligns the stack to only 4 bytes. */
#ifdef __i386__
#define ON_REAL_CPU __attribute__((force_align_arg_pointer)) static
#else
#define ON_REAL_CPU static
#endif

#undef NVALGRIND
#if !defined(GRINDMARK_OWN_HEADER) && defined(__has_include)
#if __has_include(<valgrind.h>)
#include <valgrind.h>
#elif __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif
#endif

/* valgrind.h defines NVALGRIND itself if it is too old to support this architecture. */
#if defined(VALGRIND_DO_CLIENT_REQUEST_EXPR) && !defined(NVALGRIND)

#define TRAP(unanswered, w) \
    VALGRIND_DO_CLIENT_REQUEST_EXPR(unanswered, (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5])

#define ORIGINAL OrigFn
#define GET_ORIGINAL VALGRIND_GET_ORIG_FN
#if !defined(VALGRIND_GET_ORIG_FN)
/* This valgrind.h has only the trap, so there are no wrappers. */
#elif UINTPTR_MAX == UINT32_MAX
#define CALL_ORIGINAL CALL_FN_W_8W
#else
#define CALL_ORIGINAL(result, original, a, b, c, d, e, f, g, h) \
    do { \
        (void)(g), (void)(h); \
        CALL_FN_W_6W(result, original, a, b, c, d, e, f); \
    } while (0)
#endif

#else

#include "grindmark_trap.h"
#define TRAP grindmark_trap

/* A function wrapper needs two more special instructions: one to get the wrapped function's address, and one to
 * call an address without Valgrind redirecting the call. We put each in an assembly function, so that the
 * compiler sees ordinary calls. Without valgrind.h, only x86-64 and aarch64 have wrappers. */
#define ASSEMBLY_FUNCTION(name, code) \
    __asm__(".pushsection .text\n .p2align 4\n .globl " #name "\n .hidden " #name "\n" \
            ".type " #name ", %function\n" #name ":\n .cfi_startproc\n" code "\n .cfi_endproc\n" \
            ".size " #name ", . - " #name "\n .popsection")

#if defined(__x86_64__) && !defined(__ILP32__)
#define SPECIAL "rolq $3, %rdi\n rolq $13, %rdi\n rolq $61, %rdi\n rolq $51, %rdi\n"
#define GET_ORIGINAL_CODE SPECIAL "xchgq %rcx, %rcx\n ret"
#define CALL_ORIGINAL_CODE \
    "movq 8(%rsp), %rax\n pushq %rax\n .cfi_adjust_cfa_offset 8\n" \
    SPECIAL "xchgq %rdx, %rdx\n popq %rcx\n .cfi_adjust_cfa_offset -8\n ret"
#elif defined(__aarch64__)
#define SPECIAL "ror x12, x12, 3\n ror x12, x12, 13\n ror x12, x12, 51\n ror x12, x12, 61\n"
#define GET_ORIGINAL_CODE SPECIAL "orr x11, x11, x11\n mov x0, x3\n ret"
#define CALL_ORIGINAL_CODE \
    "stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n .cfi_offset x29, -16\n" \
    ".cfi_offset x30, -8\n mov x8, x6\n" SPECIAL "orr x12, x12, x12\n ldp x29, x30, [sp], 16\n" \
    ".cfi_def_cfa_offset 0\n .cfi_restore x29\n .cfi_restore x30\n ret"
#endif

#ifdef GET_ORIGINAL_CODE
/* One file of each library defines the two functions. */
#ifdef GRINDMARK_DEFINES_WRAPPERS
ASSEMBLY_FUNCTION(grindmark_get_original, GET_ORIGINAL_CODE);
ASSEMBLY_FUNCTION(grindmark_call_original, CALL_ORIGINAL_CODE);
#endif
__attribute__((visibility("hidden"))) uintptr_t grindmark_get_original(void);
__attribute__((visibility("hidden"))) uintptr_t grindmark_call_original(
    uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t original);

#define ORIGINAL uintptr_t
#define GET_ORIGINAL(original) (original) = grindmark_get_original()
#define CALL_ORIGINAL(result, original, a, b, c, d, e, f, g, h) \
    (void)(g), (void)(h), (result) = grindmark_call_original(a, b, c, d, e, f, original)
#endif

#endif

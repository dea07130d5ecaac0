/* The client-request trap, for builds that have no valgrind.h.
 *
 * A trap is a sequence of instructions that does nothing on a real CPU, and that Valgrind recognises. The
 * register GRINDMARK_WORDS points at the request's six words. GRINDMARK_ANSWER holds the default answer, which
 * the tool overwrites if it handles the request. */
#ifndef GRINDMARK_TRAP_H
#define GRINDMARK_TRAP_H

#include <stdint.h>

#if defined(__x86_64__) && !defined(__ILP32__)
#define GRINDMARK_WORDS "rax"
#define GRINDMARK_ANSWER "rdx"
#define GRINDMARK_CODE \
    "rolq $3, %%rdi\n rolq $13, %%rdi\n rolq $61, %%rdi\n rolq $51, %%rdi\n xchgq %%rbx, %%rbx"

#elif defined(__i386__)
#define GRINDMARK_WORDS "eax"
#define GRINDMARK_ANSWER "edx"
#define GRINDMARK_CODE \
    "roll $3, %%edi\n roll $13, %%edi\n roll $29, %%edi\n roll $19, %%edi\n xchgl %%ebx, %%ebx"

#elif defined(__aarch64__)
#define GRINDMARK_WORDS "x4"
#define GRINDMARK_ANSWER "x3"
#define GRINDMARK_CODE \
    "ror x12, x12, 3\n ror x12, x12, 13\n ror x12, x12, 51\n ror x12, x12, 61\n orr x10, x10, x10"

#elif defined(__arm__) && (defined(__thumb2__) || !defined(__thumb__))
#define GRINDMARK_WORDS "r4"
#define GRINDMARK_ANSWER "r3"
#define GRINDMARK_CODE \
    "ror r12, r12, #3\n ror r12, r12, #13\n ror r12, r12, #29\n ror r12, r12, #19\n" \
    "orr r10, r10, r10"

#elif defined(__powerpc64__)
#define GRINDMARK_WORDS "r4"
#define GRINDMARK_ANSWER "r3"
#define GRINDMARK_CODE "rotldi 0, 0, 3\n rotldi 0, 0, 13\n rotldi 0, 0, 61\n rotldi 0, 0, 51\n or 1, 1, 1"

#elif defined(__s390x__)
#define GRINDMARK_WORDS "r2"
#define GRINDMARK_ANSWER "r3"
#define GRINDMARK_CODE "lr 15, 15\n lr 1, 1\n lr 2, 2\n lr 3, 3\n lr 2, 2"

#elif defined(__riscv) && __riscv_xlen == 64
#define GRINDMARK_WORDS "a4"
#define GRINDMARK_ANSWER "a3"
#define GRINDMARK_CODE \
    ".option push\n .option norvc\n" \
    "srli zero, zero, 3\n srli zero, zero, 13\n srli zero, zero, 51\n srli zero, zero, 61\n" \
    "or a0, a0, a0\n .option pop"
#endif

static inline __attribute__((always_inline)) uintptr_t
grindmark_trap(uintptr_t unanswered, const uintptr_t *words) {
#ifdef GRINDMARK_CODE
    register const uintptr_t *request __asm__(GRINDMARK_WORDS) = words;
    register uintptr_t answer __asm__(GRINDMARK_ANSWER) = unanswered;
    __asm__ volatile(GRINDMARK_CODE : "+r"(answer) : "r"(request) : "cc", "memory");
    return answer;
#else
    (void)words;
    return unanswered;
#endif
}

#endif

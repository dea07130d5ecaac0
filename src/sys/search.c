/* The C helpers for preparing a leak search. `tracker/backend/memcheck/search/pages.rs` explains the method. */
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "header.h"

/* A raw mprotect system call. libc's function would enter our wrapper, and may use thread-local storage. */
static inline __attribute__((always_inline)) long protect(uintptr_t start, uintptr_t len, uintptr_t access) {
#define ARGUMENTS(number, first, second, third) \
    register long call __asm__(number) = SYS_mprotect, a __asm__(first) = start, b __asm__(second) = len, \
                       c __asm__(third) = access
#if defined(__x86_64__)
    ARGUMENTS("rax", "rdi", "rsi", "rdx");
    __asm__ volatile("syscall" : "+r"(call) : "r"(a), "r"(b), "r"(c) : "rcx", "r11", "memory");
    return call;
#elif defined(__i386__)
    ARGUMENTS("eax", "ebx", "ecx", "edx");
    __asm__ volatile("int $0x80" : "+r"(call) : "r"(a), "r"(b), "r"(c) : "memory");
    return call;
#elif defined(__aarch64__)
    ARGUMENTS("x8", "x0", "x1", "x2");
    __asm__ volatile("svc 0" : "+r"(a) : "r"(call), "r"(b), "r"(c) : "memory");
    return a;
#elif defined(__arm__)
    /* The system call's number goes in r7. That may be the frame pointer, so we save and restore it. */
    ARGUMENTS("r3", "r0", "r1", "r2");
    __asm__ volatile("mov ip, r7\n mov r7, %1\n svc 0\n mov r7, ip" : "+r"(a) : "r"(call), "r"(b), "r"(c) : "ip", "memory");
    return a;
#elif defined(__powerpc64__)
    ARGUMENTS("r0", "r3", "r4", "r5");
    __asm__ volatile("sc" : "+r"(call), "+r"(a), "+r"(b), "+r"(c) : : "r6", "r7", "r8", "r9", "r10", "r11", "r12", "cr0",
                     "ctr", "xer", "memory");
    return a;
#elif defined(__s390x__)
    ARGUMENTS("r1", "r2", "r3", "r4");
    __asm__ volatile("svc 0" : "+r"(a) : "r"(call), "r"(b), "r"(c) : "memory");
    return a;
#elif defined(__riscv)
    ARGUMENTS("a7", "a0", "a1", "a2");
    __asm__ volatile("ecall" : "+r"(a) : "r"(call), "r"(b), "r"(c) : "memory");
    return a;
#else
    (void)start, (void)len, (void)access;
    return -1;
#endif
}

/* Starts a fresh Valgrind time slice of 100,000 code blocks, in which no other thread runs. Returns 0 if this
 * architecture can't. The pause or yield instruction cuts the current slice to 300 blocks (VEX_TRC_JMP_YIELD in
 * scheduler.c), and the loop uses those up. */
static int begin_time_slice(void) {
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#else
    return 0;
#endif
    for (volatile int count = 0; count < 10000; count++) continue;
    return 1;
}

static uintptr_t read_access(_Bool is_executable) { return is_executable ? PROT_READ | PROT_EXEC : PROT_READ; }

ON_REAL_CPU uintptr_t protect_on_real_cpu(uintptr_t thread, uintptr_t start, uintptr_t len, uintptr_t access) {
    (void)thread;
    return protect(start, len, access);
}

/* The pages really are read-only between the two mprotect calls, so no other thread may run in between. */
void grindmark_hide_pages(uintptr_t start, uintptr_t len, _Bool is_executable, _Bool is_alone) {
    enum { CLIENT_CALL3 = 0x1104 };
    const uintptr_t access = read_access(is_executable);
    const uintptr_t call[6] = {CLIENT_CALL3, (uintptr_t)protect_on_real_cpu, start, len, access | PROT_WRITE};
    if ((is_alone || begin_time_slice()) && protect(start, len, access) == 0) (void)TRAP(0, call);
}

void grindmark_show_pages(uintptr_t start, uintptr_t len, _Bool is_executable) {
    protect(start, len, read_access(is_executable) | PROT_WRITE);
}

/* The caller passes zeros, which clears the argument registers. If the compiler supports this attribute, the
 * function clears the other caller-saved registers too. */
#if __has_attribute(zero_call_used_regs) && (defined(__x86_64__) || defined(__aarch64__))
__attribute__((zero_call_used_regs("all-gpr")))
#endif
void grindmark_clear_registers(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) {
    (void)a, (void)b, (void)c, (void)d, (void)e, (void)f;
}

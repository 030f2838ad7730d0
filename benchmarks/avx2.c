// Hides AVX-512, VNNI and AMX from a process, so that every library in it takes its AVX2 code. Linux on x86-64 only.
//   gcc -O2 -shared -fPIC benchmarks/avx2.c -o /tmp/avx2.so && LD_PRELOAD=/tmp/avx2.so python benchmarks/speed.py ...
// The kernel makes each CPUID instruction fault, and the handler answers it without those features.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    unsigned char *code = (unsigned char *)registers[REG_RIP];
    if (info->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {  // a real fault
        signal(number, SIG_DFL);
        return;
    }
    unsigned a, b, c, d, leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) b &= ~0xdc230000u, c &= ~0x5f42u, d &= ~0x3c0010cu;  // AVX-512, GFNI, VAES, AMX
    if (leaf == 7 && subleaf == 1) a &= ~0x800030u, d = 0;                              // AVX-VNNI, BF16, AVX10
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void begin(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("This CPU cannot hide its features");
        exit(1);
    }
}

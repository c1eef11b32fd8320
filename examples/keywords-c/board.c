/* Start-up code and a console for the emulated board. Your chip's SDK has its own. */

#include <stdint.h>
#include <string.h>

extern char stack_top[], data_source[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

static void semihost(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print(const char *text) { semihost(4, text); }

static void fail(void) { semihost(0x18, (void *)0x20023); }

void reset(void) {
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* turns the FPU on */
    __asm__ volatile("dsb; isb");
    memcpy(data_start, data_source, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    if (main()) fail();
    semihost(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, reset, fail, fail};

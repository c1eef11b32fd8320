/* Starts a board, and serves the program through semihosting. The emulator has loaded the variables already. */

#include <stddef.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
enum { OPEN = 1, WRITE_LETTER = 3, WRITE = 5, READ = 6, COMMAND_LINE = 0x15, EXIT = 0x20, PAINT = 0x5a3cc3a5 };

extern uint32_t board_stack_bottom[], board_stack_top[];
extern char board_heap[], board_heap_end[];
int main(int count, char **arguments);
void board_reset(void);
static uintptr_t semihost(uintptr_t call, const void *block);
static uint64_t ticks(void);

static uintptr_t request, results;
static uint32_t *painted_end, stack_bytes;

void board_say(const char *text, size_t bytes) {
    while (bytes--) semihost(WRITE_LETTER, text++);
}

/* The results end with the most stack that was used between reading inputs and writing outputs. */
__attribute__((noreturn)) void board_exit(int status) {
    semihost(WRITE, (uintptr_t[]){results, (uintptr_t)&stack_bytes, sizeof stack_bytes});
    for (;;) semihost(EXIT, (uintptr_t[]){0x20026, (uintptr_t)status});
}

#define FAIL(text) (board_say(text, sizeof text - 1), board_exit(1))

size_t board_read(void *to, size_t bytes) {
    size_t missing = bytes ? semihost(READ, (uintptr_t[]){request, (uintptr_t)to, bytes}) : 0;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(painted_end));
#else
    __asm__ volatile("mov %0, sp" : "=r"(painted_end));
#endif
    for (volatile uint32_t *word = board_stack_bottom; word < painted_end; word++) *word = PAINT;
    return bytes - missing;
}

void board_write(const void *from, size_t bytes) {
    volatile uint32_t *word = board_stack_bottom;
    while (word < painted_end && *word == PAINT) word++;
    if (painted_end && 4u * (painted_end - word) > stack_bytes) stack_bytes = 4u * (painted_end - word);
    painted_end = NULL;
    if (semihost(WRITE, (uintptr_t[]){results, (uintptr_t)from, bytes})) FAIL("cannot write the outputs");
}

/* Zeroed, aligned to 64 bytes, and never freed. */
void *board_allocate(size_t bytes) {
    static uintptr_t next = (uintptr_t)board_heap;
    uintptr_t start = (next + 63) & ~(uintptr_t)63;
    if (bytes > (uintptr_t)board_heap_end - start) FAIL("the board has too little memory for the arena, inputs and outputs");
    next = start + bytes;
    return (void *)start;
}

uint64_t board_instructions(void) { return ticks() * (uint32_t)(4 * INSTRUCTIONS_PER_TICK) / 4; }

__attribute__((used, aligned(4))) static void fault(void) { FAIL("the processor faulted"); }

__attribute__((used, noinline)) static void start(void) {
    static char line[256], *arguments[16] = {line};
    int count = 1;
    semihost(COMMAND_LINE, (uintptr_t[]){(uintptr_t)line, sizeof line});
    for (char *letter = line; *letter; letter++) {
        if (*letter == ' ') *letter = 0, arguments[count++] = letter + 1;
    }
    request = semihost(OPEN, (uintptr_t[]){(uintptr_t)"request", 1, 7});
    results = semihost(OPEN, (uintptr_t[]){(uintptr_t)"results", 5, 7});
    board_exit(main(count, arguments));
}

#ifdef __riscv
static uintptr_t semihost(uintptr_t call, const void *block) {
    register uintptr_t a0 __asm__("a0") = call;
    register const void *a1 __asm__("a1") = block;
    __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop"
                     : "+r"(a0) : "r"(a1) : "memory");
    return a0;
}

static uint64_t ticks(void) { return REGISTER(0x0200bff8); }

__attribute__((naked, section(".boot"))) void board_reset(void) {
    __asm__(".option push; .option arch, +zicsr; la t0, fault; csrw mtvec, t0; .option pop; la sp, board_stack_top; tail start");
}
#else
static uintptr_t semihost(uintptr_t call, const void *block) {
    register uintptr_t r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* SysTick counts down 24 bits, and interrupts as it reaches zero. */
static volatile uint32_t rounds;
static void count_round(void) { rounds++; }

static uint64_t ticks(void) {
    uint32_t before, count;
    do before = rounds, count = REGISTER(0xe000e018);
    while (before != rounds || !count);
    return ((uint64_t)(before + 1) << 24) - count;
}

void board_reset(void) {
#ifdef __ARM_FP
    REGISTER(0xe000ed88) |= 0xf << 20;
    __asm__ volatile("dsb; isb");
#endif
    REGISTER(0xe000e014) = 0xffffff, REGISTER(0xe000e018) = 0, REGISTER(0xe000e010) = 7;
    start();
}

__attribute__((section(".boot"), used)) static const void *const vectors[16] = {
    board_stack_top, board_reset, fault, fault, [15] = count_round,
};
#endif

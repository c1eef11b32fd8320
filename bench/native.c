/* Loops that must not pay for Python: repeated calls of a native function, and the core's FMA peak. */
#include <stddef.h>
#include <time.h>

typedef void *word;
typedef word (*function)(word, word, word, word, word, word, word, word);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Seconds for all the calls. A function that takes fewer than eight words ignores the rest. */
double repeat(function call, const word *a, size_t calls) {
    double start = now();
    while (calls--) call(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    return now() - start;
}

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
typedef float vector __attribute__((vector_size(BYTES)));
enum { CHAINS = 12, STEPS = 1 << 20 };

volatile float opaque = 0.5f;

/* Floating-point operations a second, from independent multiply-adds in registers. Build with -march=native. */
double peak(void) {
    vector sums[CHAINS], factor = (vector){0} + opaque;
    for (int n = 0; n < CHAINS; n++) sums[n] = factor * opaque;
    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
        for (int n = 0; n < CHAINS; n++) sums[n] = sums[n] * factor + factor;
    }
    double seconds = now() - start;
    for (int n = 0; n < CHAINS; n++) opaque = sums[n][0] / 2;
    return 2.0 * CHAINS * STEPS * (BYTES / 4) / seconds;
}

/* Streams two signals through a sum of three neighbouring steps, with blocks of changing sizes. */

#include "net.h"
#include <stdio.h>

static char arena[NET_ARENA_BYTES];

static void show(const float *block, size_t steps) {
    for (size_t n = 0; n < steps; n++) printf("%g ", block[n]);
    printf("| ");
}

int main(void) {
    const float x[] = {1, 2, 3, 4, 5, 99, 99};
    float y[NET_OUTPUT_0_LEN];
    net_flushed flushed;
    if (net_flush(arena, 0, x, y, &flushed) != NET_ERR_ARENA || net_init(arena, sizeof arena)) return 1;
    printf("delay %d, at most %d steps\n", NET_OUTPUT_0_DELAY, NET_STREAM_STEPS);
    for (int signal = 0; signal < 2; signal++) {
        if (net_set_dim(arena, "time", 3) || net_run(arena, x, y)) return 2;
        show(y, 3);
        if (net_set_dim(arena, "steps:1", 2) || net_flush(arena, 3, x + 3, y, &flushed) != NET_ERR_SHAPE) return 3;
        for (size_t steps = 2 - (size_t)signal;; steps = 0) {
            if (net_flush(arena, steps, x + (steps ? 3 : 5), y, &flushed)) return 4;
            show(y, flushed.steps[0]);
            if (flushed.is_last) break;
        }
        printf("\n");
        if (net_flush(arena, 1, x, y, &flushed) != NET_ERR_SHAPE || net_reset(arena)) return 5;
    }
    net_release(arena);
    return 0;
}

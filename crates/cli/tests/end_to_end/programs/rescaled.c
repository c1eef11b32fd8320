/* Hands a model the weights of another structure, damaged ones, and then retrained ones with other scales. */

#include "net.h"
#include <assert.h>
#include <stdio.h>

static char arena[NET_ARENA_BYTES];
static uint64_t weights[NET_WEIGHTS_BYTES / 8];

static int init(const char *path) {
    assert(!path || fread(weights, sizeof weights, 1, fopen(path, "rb")));
    return net_init_weights(arena, sizeof arena, weights, sizeof weights);
}

int main(void) {
    int taken = 0;
    int8_t x[2], y[2];
    printf("other %d\n", init("other.c.bin"));
    assert(net_input_0_scale(arena) == 0 && init("new.c.bin") == NET_OK);
    for (size_t bit = 0; bit < 8 * sizeof weights; bit++) {
        weights[bit / 64] ^= (uint64_t)1 << bit % 64;
        taken += init(NULL) != NET_ERR_WEIGHTS;
        weights[bit / 64] ^= (uint64_t)1 << bit % 64;
    }
    printf("damaged %d\n", taken);
    assert(init(NULL) == NET_OK);
    printf("%g %d ", net_input_0_scale(arena), (int)net_input_0_zero_point(arena));
    printf("%g %d\n", net_output_0_scale(arena), (int)net_output_0_zero_point(arena));
    x[0] = net_quantize_input_0(arena, 1.5f);
    x[1] = net_quantize_input_0(arena, -2.0f);
    assert(net_run(arena, x, y) == NET_OK);
    for (int i = 0; i < 2; i++) printf("%d %g\n", x[i], net_dequantize_output_0(arena, y[i]));
    return 0;
}

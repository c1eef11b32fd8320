/* Prints a model's result for x.bin under the weights in the file that is named. */

#include "net.h"
#include <assert.h>
#include <stdio.h>

int main(int count, char **words) {
    static char arena[NET_ARENA_BYTES];
    static uint64_t weights[NET_WEIGHTS_BYTES / 8];
    static float x[NET_INPUT_0_LEN], y[NET_OUTPUT_0_LEN];
    assert(count == 2 && fread(weights, sizeof weights, 1, fopen(words[1], "rb")));
    assert(fread(x, sizeof x, 1, fopen("x.bin", "rb")));
    assert(net_init_weights(arena, sizeof arena, weights, sizeof weights) == NET_OK);
    assert(net_run(arena, x, y) == NET_OK);
    for (int i = 0; i < NET_OUTPUT_0_LEN; i++) printf("%.9g\n", y[i]);
    return 0;
}

/* Runs a model with no input, and hands over the bytes of its one output. */
#include "models/net.c"

static char arena[NET_ARENA_BYTES];
static uint64_t output[NET_OUTPUT_0_LEN];
static int status;

uint64_t *results(void) {
    for (size_t i = 0; i < NET_OUTPUT_0_LEN; i++) ((volatile uint64_t *)output)[i] = 0xa5a5a5a5a5a5a5a5;
    status = net_init(arena, sizeof arena);
    if (!status) status = net_run(arena, output);
    return output;
}

#ifndef __wasm__
#include <stdio.h>

int main(void) {
    fwrite(results(), 1, sizeof output, stdout);
    return status;
}
#endif

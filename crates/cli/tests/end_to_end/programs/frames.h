/* Compares `net` with `plain`, the same model with its weights inside. */

#include "net.h"
#include "plain.h"
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char arena[NET_ARENA_BYTES], plain_arena[PLAIN_ARENA_BYTES];
static const int32_t ids[8] = {3, 499, 0, -2, 17, 250, 4, 90};
static float y[NET_OUTPUT_0_LEN];

static void start_afresh(void) {
    assert(net_reset(arena) == NET_OK && plain_init(plain_arena, sizeof plain_arena) == PLAIN_OK);
}

static void compare_a_frame(void) {
    float want[PLAIN_OUTPUT_0_LEN];
    assert(net_run(arena, ids, y) == NET_OK && plain_run(plain_arena, ids, want) == PLAIN_OK);
    for (int i = 0; i < NET_OUTPUT_0_LEN; i++) assert(fabsf(y[i] - want[i]) < 1e-5f);
}

/* With room for eight bytes more. */
static char *contents(const char *path, size_t bytes) {
    FILE *file = fopen(path, "rb");
    char *all = malloc(bytes + 8);
    assert(fread(all, 1, bytes + 1, file) == bytes && !fclose(file));
    return all;
}

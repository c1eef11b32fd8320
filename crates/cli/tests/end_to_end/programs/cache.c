/* Feeds a growing cache in pieces. The bias hides all rows but one, which y must then be. */
#include "net.h"
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int step(void *arena, size_t seq, size_t total, size_t shown, float *y) {
    float x[NET_INPUT_0_LEN], bias[NET_INPUT_1_LEN];
    size_t past = net_get_dim(arena, "past");
    for (size_t i = 0; i < 2 * seq; i++) x[i] = (float)(2 * past + i) / 16;
    for (size_t i = 0; i < total; i++) bias[i] = i == shown ? 0 : -1e9f;
    assert(net_set_dim(arena, "seq", seq) == NET_OK && net_set_dim(arena, "bias:0", total) == NET_OK);
    return net_run(arena, x, bias, y);
}

int main(void) {
    void *arena = memset(malloc(NET_ARENA_BYTES), 0xff, NET_ARENA_BYTES);
    float y[NET_OUTPUT_0_LEN] = {0}, kept[18];
    assert(net_set_dim(arena, "seq", 1) == NET_ERR_ARENA);
    assert(net_init(arena, NET_ARENA_BYTES) == NET_OK);
    assert(net_dim_count() == 3 && !strcmp(net_dim_name(2), "total") && net_dim_least(2) == 1 && net_dim_most(2) == 9);
    assert(net_get_dim(arena, "seq") == 5 && net_get_dim(arena, "past") == 0 && net_output_size(arena, 0, 0) == 0);
    assert(net_set_dim(arena, "seq", 0) == NET_ERR_SHAPE && net_set_dim(arena, "seq", 6) == NET_ERR_SHAPE);
    assert(net_set_dim(arena, "se", 1) == NET_ERR_SHAPE && net_set_dim(arena, "seqs", 1) == NET_ERR_SHAPE);

    assert(step(arena, 5, 5, 3, y) == NET_OK && y[8] == 6.0f / 16 && y[9] == 7.0f / 16);
    assert(net_output_size(arena, 0, 0) == 5 && net_output_size(arena, 0, 1) == 2);
    assert(step(arena, 1, 7, 0, y) == NET_ERR_SHAPE && net_get_dim(arena, "past") == 5);
    assert(step(arena, 1, 6, 1, y) == NET_OK && y[0] == 2.0f / 16 && y[2] == 6.0f / 16);
    assert(step(arena, 3, 9, 5, y) == NET_OK && y[5] == 11.0f / 16 && net_output_size(arena, 0, 0) == 3);

    memcpy(kept, net_state(arena, 0), sizeof kept);
    for (size_t i = 0; i < 18; i++) assert(kept[i] == (float)i / 16);
    assert(step(arena, 1, 9, 0, y) == NET_ERR_SHAPE && !memcmp(kept, net_state(arena, 0), sizeof kept));
    printf("the cache holds %zu rows\n", net_get_dim(arena, "past"));

    assert(net_set_dim(arena, "past", 4) == NET_OK && step(arena, 1, 5, 2, y) == NET_OK && y[0] == 4.0f / 16);
    assert(net_reset(arena) == NET_OK && net_get_dim(arena, "past") == 0 && net_get_dim(arena, "seq") == 1);
    free(arena);
    return 0;
}

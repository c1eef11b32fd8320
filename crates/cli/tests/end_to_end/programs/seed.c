/* Prints the first number that each run draws, between seeds, resets and a self-test. */

#include "net.h"
#include <assert.h>
#include <stdio.h>
#include <string.h>

static char arena[NET_ARENA_BYTES];

static void draw(void) {
    float y[3];
    assert(net_run(arena, y) == NET_OK);
    printf("%.0f\n", y[0] * 16777216.0);
}

int main(void) {
    memset(arena, 0xff, sizeof arena);
    assert(net_seed(NULL, 1) == NET_ERR_ARENA && net_init(arena, sizeof arena) == NET_OK);
    draw(), draw();
    assert(net_seed(arena, UINT64_MAX - 6) == NET_OK);
    draw(), draw();
    assert(net_reset(arena) == NET_OK);
    draw();
#ifdef SELF_TEST
    assert(net_self_test(arena) == NET_OK);
#else
    assert(net_reset(arena) == NET_OK);
#endif
    draw();
    assert(net_seed(arena, 0) == NET_OK);
    draw();
    net_release(arena);
    return 0;
}

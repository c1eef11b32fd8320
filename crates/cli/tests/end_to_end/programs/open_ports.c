/* Transposes a matrix whose width is set at run time: in the arena, and then in the caller's buffers. */

#include "net.h"
#include <assert.h>
#include <stdio.h>
#include <string.h>

static char arena[NET_ARENA_BYTES];

static void print(const float *y) { printf("%g %g %g %g %g %g\n", y[0], y[1], y[2], y[3], y[4], y[5]); }

int main(void) {
    float x[6] = {1, 2, 3, 4, 5, 6}, y[6];
    assert(!net_init(arena, sizeof arena) && !net_set_dim(arena, "n", 3));
    memcpy(net_input(arena, 0), x, sizeof x);
    assert(!net_run_in_place(arena));
    print(net_output(arena, 0));
    assert(!net_run(arena, x, y));
    print(y);
    return 0;
}

/* Supplies TFLite's custom operator Shift, which adds its option bytes to its input. */

#include "net.h"
#include <stdio.h>

int net_extern_Shift(void *user, const net_call *call) {
    const net_attribute *options = &call->attributes[0];
    const unsigned char *bytes = options->data;
    const float *x = call->inputs[0].data;
    float *y = call->outputs[0].data;
    for (size_t i = 0; i < options->len; i++) y[i] = x[i] + bytes[i];
    printf("%s: ", options->name);
    return user != NULL;
}

int main(void) {
    static char arena[NET_ARENA_BYTES];
    float x[3] = {1, 2, 3}, y[3];
    if (net_init(arena, sizeof arena) || net_run(arena, x, y)) return 1;
    printf("%g %g %g\n", y[0], y[1], y[2]);
    return 0;
}

/* Supplies TFLite's custom operator Shift, which adds its option bytes to its input. */

#include "net.h"
#include <stdio.h>

static void describe(const net_tensor *tensor) {
    for (unsigned i = 0; i < tensor->scale_count; i++) printf("%g %d, ", tensor->scales[i], (int)tensor->zero_points[i]);
    printf("axis %u\n", tensor->scale_axis);
}

int net_extern_Shift(void *user, const net_call *call) {
    const net_attribute *options = &call->attributes[0];
    const int8_t *bytes = options->data, *x = call->inputs[0].data;
    int8_t *y = call->outputs[0].data;
    for (size_t i = 0; i < options->len; i++) y[i] = x[i] + bytes[i];
    describe(&call->inputs[0]);
    describe(&call->inputs[1]);
    describe(&call->outputs[0]);
    printf("%s: ", options->name);
    return user != NULL;
}

int main(void) {
    static char arena[NET_ARENA_BYTES];
    int8_t x[3] = {1, 2, 3}, y[3];
    if (net_init(arena, sizeof arena) || net_run(arena, x, y)) return 1;
    printf("%d %d %d\n", y[0], y[1], y[2]);
    return 0;
}

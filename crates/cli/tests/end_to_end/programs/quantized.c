/* Takes real numbers through a quantized model. */

#include "net.h"
#include <math.h>
#include <stdio.h>

int main(void) {
    static char arena[NET_ARENA_BYTES];
    float reals[5] = {1.25f, -1.25f, 1e30f, -1e30f, NAN};
    int8_t x[5];
    uint8_t y[5];
    for (int i = 0; i < 5; i++) x[i] = net_quantize_input_0(reals[i]);
    if (net_init(arena, sizeof arena) || net_run(arena, x, y)) return 1;
    printf("%g %d %g %d\n", NET_INPUT_0_SCALE, NET_INPUT_0_ZERO_POINT, NET_OUTPUT_0_SCALE, NET_OUTPUT_0_ZERO_POINT);
    for (int i = 0; i < 5; i++) printf("%d %g\n", x[i], net_dequantize_output_0(y[i]));
    return 0;
}

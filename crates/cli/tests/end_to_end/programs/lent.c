/* Hands a model weights that are amiss, and then its own. */

#include "frames.h"

int main(void) {
    char *own = contents("net.c.bin", NET_WEIGHTS_BYTES), *other = contents("other.c.bin", NET_WEIGHTS_BYTES);
    printf("other %d\n", net_init_weights(arena, sizeof arena, other, NET_WEIGHTS_BYTES));
    printf("short %d\n", net_init_weights(arena, sizeof arena, own, NET_WEIGHTS_BYTES - 1));
    memcpy(other + 1, own, NET_WEIGHTS_BYTES);
    printf("misaligned %d\n", net_init_weights(arena, sizeof arena, other + 1, NET_WEIGHTS_BYTES));
    assert(net_run(arena, ids, y) == NET_ERR_ARENA);
    printf("small arena %d\n", net_init_weights(arena, 100, own, NET_WEIGHTS_BYTES));
    assert(net_init_weights(arena, sizeof arena, own, NET_WEIGHTS_BYTES) == NET_OK);
    start_afresh();
    for (int frame = 0; frame < 3; frame++) compare_a_frame();
    puts("right");
    return 0;
}

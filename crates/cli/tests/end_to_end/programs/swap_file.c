/* Opens swap files that are amiss, and cuts one short while it is in use. */

#include "frames.h"

static void rewrite(const char *all, size_t bytes) {
    FILE *file = fopen("net.swap", "wb");
    assert(fwrite(all, 1, bytes, file) == bytes && !fclose(file));
}

int main(void) {
    const char *paths[] = {"missing.swap", "digits", "other.swap", "short.swap", "unfinished.swap", "newer.swap"};
    for (int i = 0; i < 6; i++) {
        memset(arena, 0xff, sizeof arena);
        printf("%s %d\n", paths[i], net_open(arena, sizeof arena, paths[i]));
        assert(net_run(arena, ids, y) == NET_ERR_ARENA);
        net_release(arena);
    }
    /* More often than a process may have files open. */
    for (int i = 0; i < 1100; i++) {
        assert(net_open(arena, sizeof arena, i % 2 ? "net.swap" : "other.swap") == (i % 2 ? NET_OK : NET_ERR_WEIGHTS));
        net_release(arena);
        net_release(arena);
    }

    assert(net_open(arena, sizeof arena, "net.swap") == NET_OK);
    char *all = contents("net.swap", NET_SWAP_BYTES);
    rewrite(all, NET_SWAP_BYTES - 50000);
    printf("cut short in use %d\n", net_run(arena, ids, y));
    rewrite(all, NET_SWAP_BYTES);
    start_afresh();
    for (int frame = 0; frame < 3; frame++) compare_a_frame();
    net_release(arena);
    return 0;
}

/* A device that counts what it is asked, ends started reads as late as it may, and fails on request. */

#include "frames.h"

static char *file, spill[NET_SPILL_BYTES + 1], was_read[NET_SWAP_BYTES];
static struct { int calls, weight_bytes, twice, writes, written, reads, read, starts; } seen;
static struct { uint64_t offset; void *to; size_t bytes; } started;
static int failing_call = -1;

static int fails(void *context) {
    assert(context == file && !started.to);
    return seen.calls++ == failing_call;
}

static int read_file(void *context, uint64_t offset, void *to, size_t bytes) {
    assert(offset + bytes <= NET_SWAP_BYTES);
    if (fails(context)) return 1;
    for (size_t i = 0; i < bytes; i++) seen.twice += was_read[offset + i]++;
    seen.weight_bytes += (int)bytes;
    return !memcpy(to, file + offset, bytes);
}

static int start_read(void *context, uint64_t offset, void *to, size_t bytes) {
    if (fails(context)) return -1;
    started.offset = offset, started.to = memset(to, 0xff, bytes), started.bytes = bytes, seen.starts++;
    return 0;
}

static int finish_read(void *context) {
    unsigned char *to = started.to;
    for (size_t i = 0; i < started.bytes; i++) assert(to[i] == 0xff);
    started.to = NULL;
    return read_file(context, started.offset, to, started.bytes);
}

static int read_spill(void *context, uint64_t offset, void *to, size_t bytes) {
    assert(offset + bytes < sizeof spill);
    seen.reads++, seen.read += (int)bytes;
    return fails(context) || !memcpy(to, spill + offset, bytes);
}

static int write_spill(void *context, uint64_t offset, const void *from, size_t bytes) {
    assert(offset + bytes < sizeof spill);
    seen.writes++, seen.written += (int)bytes;
    return fails(context) || !memcpy(spill + offset, from, bytes);
}

static void forget(void) {
    memset(&seen, 0, sizeof seen);
    memset(was_read, 0, sizeof was_read);
}

int main(void) {
    file = contents("net.swap", NET_SWAP_BYTES);
    net_device device = {file, read_file, start_read, finish_read, read_spill, write_spill}, half = device;
    half.wait = NULL;
    assert(net_init_device(arena, sizeof arena, &half) == NET_ERR_IO && net_run(arena, ids, y) == NET_ERR_ARENA);
    assert(net_init_device(arena, sizeof arena - 1, &device) == NET_ERR_ARENA);
    assert(net_init_device(arena, sizeof arena, &device) == NET_OK);

    for (int run = 1; run <= 2; run++) {
        forget();
        if (run == 1) start_afresh();
        compare_a_frame();
        printf("run %d: %d weight bytes, %d twice; %d writes of %d bytes, %d reads of %d\n", run, seen.weight_bytes,
               seen.twice, seen.writes, seen.written, seen.reads, seen.read);
    }
    printf("the state is %s\n", net_state(arena, 0) ? "here" : "away");
    if (seen.starts) puts("some loads were started ahead");

    for (int call = 0, calls = seen.calls; call < calls; call++) {
        forget();
        failing_call = call;
        assert(net_run(arena, ids, y) == NET_ERR_IO && !started.to);
        failing_call = -1;
        start_afresh();
        compare_a_frame();
    }
    assert(net_run(arena, (const int32_t[8]){1, 500}, y) == NET_ERR_INDEX && !started.to);
    net_release(arena);
    return 0;
}

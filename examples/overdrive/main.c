/* Sends a plucked note through an effect, block by block, and prints each sample of the result in 16 bits. */

#include "net.h"

void board_print(const char *text);

enum { NOTE_STEPS = 1500 };

static unsigned char arena[NET_ARENA_BYTES];

/* In place of a codec's input: a sawtooth that dies away. Gives the steps that it had left. */
static size_t record(float *block) {
    static int step;
    size_t count = 0;
    for (; count < NET_STREAM_STEPS && step < NOTE_STEPS; count++, step++)
        block[count] = (float)(step % 50 - 25) / (float)(50 + step);
    return count;
}

/* In place of its output. */
static void play(const float *block, size_t count) {
    static size_t step;
    for (size_t n = 0; n < count; n++) {
        if (step++ < NET_OUTPUT_0_DELAY) continue;
        int sample = (int)(block[n] * 32767), size = sample < 0 ? -sample : sample;
        char line[] = "+00000\n";
        for (int place = 5; place > 0; place--, size /= 10) line[place] = (char)('0' + size % 10);
        line[0] = sample < 0 ? '-' : '+';
        board_print(line);
    }
}

int main(void) {
    float dry[NET_INPUT_0_LEN] = {0}, wet[NET_OUTPUT_0_LEN];
    net_flushed flushed = {{NET_OUTPUT_0_LEN}, 0};
    int status = net_init(arena, sizeof arena);
    while (status == NET_OK && !flushed.is_last) {
        size_t steps = record(dry);
        status = steps == NET_STREAM_STEPS ? net_run(arena, dry, wet) : net_flush(arena, steps, dry, wet, &flushed);
        if (status == NET_OK) play(wet, flushed.steps[0]);
    }
    if (status != NET_OK) board_print(net_error_string(status));
    return status;
}

/* Prints what is said in up to an hour of raw sound on stdin: transcribe [LANGUAGE] */
#include "net.h"

#include <stdio.h>

static unsigned char arena[NET_ARENA_BYTES];
static float samples[3600 * NET_SAMPLE_RATE];

static int show(void *out, const char *text, size_t bytes) { return fwrite(text, 1, bytes, out) != bytes || fflush(out); }

int main(int argc, char **argv) {
    size_t count = 0;
    for (int16_t sample; fread(&sample, sizeof sample, 1, stdin) == 1; samples[count++] = sample / 32768.0f) {
        if (count == sizeof samples / sizeof *samples) return fputs("the sound is longer than an hour\n", stderr), 1;
    }
    int status = net_init(arena, sizeof arena);
    if (status == NET_OK) status = net_transcribe(arena, samples, count, argc > 1 ? argv[1] : NULL, show, stdout);
    puts("");
    if (status != NET_OK) fprintf(stderr, "%s\n", net_error_string(status));
    return status != NET_OK;
}

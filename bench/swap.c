/* Runs a model in a process of its own, so that its peak memory can be read.
 *
 *     swap SWAP_FILE warm|cold RUNS OUTPUT OUTPUT_BYTES INPUT...
 *
 * Prints the seconds of each run and then the peak resident KiB, and writes the first output. */
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void *model_open(const char *path);
void model_invoke(void *model, void **inputs, void **outputs);

#ifdef NET_ARENA_BYTES
void *model_open(const char *path) {
    void *arena = malloc(NET_ARENA_BYTES);
#ifdef NET_SWAP_BYTES
    assert(!net_open(arena, NET_ARENA_BYTES, path));
#else
    assert(path && !net_init(arena, NET_ARENA_BYTES));
#endif
    return arena;
}

void model_invoke(void *model, void **inputs, void **outputs) { assert(!net_invoke(model, (const void *const *)inputs, outputs)); }
#endif

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
    size_t output_bytes = atol(arguments[5]);
    void *inputs[count], *output = malloc(output_bytes), *model = model_open(arguments[1]);
    for (int i = 6; i < count; i++) {
        int file = open(arguments[i], O_RDONLY);
        off_t bytes = lseek(file, 0, SEEK_END);
        assert(pread(file, inputs[i - 6] = malloc(bytes), bytes, 0) == bytes);
    }
    int swap = open(arguments[1], O_RDONLY);
    for (int run = atoi(arguments[3]); run > 0; run--) {
        if (!strcmp(arguments[2], "cold")) assert(!fdatasync(swap) && !posix_fadvise(swap, 0, 0, POSIX_FADV_DONTNEED));
        double start = now();
        model_invoke(model, inputs, &output);
        printf("%g\n", now() - start);
    }
    char line[256];
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
        if (!strncmp(line, "VmHWM:", 6)) printf("%ld\n", atol(line + 6));
    }
    FILE *file = fopen(arguments[4], "wb");
    return fwrite(output, 1, output_bytes, file) != output_bytes || fclose(file);
}

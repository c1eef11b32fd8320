/* Runs and times generated C. mod.rs describes the protocol, and puts the models at the marker. */

#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
/* WINDOWS */
#else
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifndef use_binary_streams
#define use_binary_streams() (void)0
#endif

/* Under AddressSanitizer a buffer need not end with its pages, so it has no more alignment than its element. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_ASAN
#endif
#endif
#if defined(HAS_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { MISALIGNS = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
enum { MISALIGNS = 0 };
#endif

enum { STATUS_EXIT = 64, GARBAGE = 0xff, CACHE_LINE = 64 };

struct model {
    size_t id, calls, inputs, outputs;
    const size_t (*port_bytes)[2]; /* of the whole, and of an element */
    int poison;
    size_t (*arena_bytes)(void);
    int (*init)(void *, size_t);
    int (*invoke)(void *, const void *const *, void *const *);
    void (*release)(void *);
    const char *(*error_string)(int);
    size_t scratch_bytes;
    int (*set_scratch)(void *, void *, size_t);
    int is_streaming; /* so that its worst run counts, and no two share a sample */
};

/* One sample: the run's seconds, then each call's seconds and count. */
static double *sample;
static double call_start;

static double now(void) {
    static time_t first;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    if (!first) first = time.tv_sec;
    return (double)(time.tv_sec - first) + 1e-9 * (double)time.tv_nsec;
}

void profile_begin(unsigned call) {
    sample[2 + 2 * call] += 1;
    call_start = now();
}

void profile_end(unsigned call) { sample[1 + 2 * call] += now() - call_start; }

/* MODELS */

static void require(int condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "%s\n", otherwise);
    exit(1);
}

static void require_ok(const struct model *model, int status) {
    if (!status) return;
    fprintf(stderr, "%s\n", model->error_string(status));
    exit(STATUS_EXIT + status);
}

/* Pages between two unmapped ones. The data ends with them, unless it is aligned for timing. */
struct buffer {
    unsigned char *pages, *data;
    size_t page_bytes, bytes;
};

static struct buffer allocate(size_t bytes, size_t element_bytes, size_t alignment) {
    size_t gap = MISALIGNS && alignment == 1 && bytes / element_bytes % 2 == 0 ? element_bytes : 0;
    size_t page = (size_t)sysconf(_SC_PAGESIZE), page_bytes = ((bytes + gap) / page + 1) * page;
    unsigned char *map = mmap(NULL, page_bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(map != MAP_FAILED && !mprotect(map + page, page_bytes, PROT_READ | PROT_WRITE), "out of memory");
    memset(map + page, GARBAGE, page_bytes);
    unsigned char *data = map + page + (page_bytes - bytes - gap) / alignment * alignment;
    ASAN_POISON_MEMORY_REGION(data + bytes, gap);
    return (struct buffer){map + page, data, page_bytes, bytes};
}

static void require_nothing_before(const struct buffer *buffer) {
    for (const unsigned char *byte = buffer->pages; byte < buffer->data; byte++)
        require(*byte == GARBAGE, "the generated code wrote before the start of an output or the arena");
}

static void read_input(const struct buffer *input) {
    mprotect(input->pages, input->page_bytes, PROT_READ | PROT_WRITE);
    require(fread(input->data, 1, input->bytes, stdin) == input->bytes, "cannot read an input");
    mprotect(input->pages, input->page_bytes, PROT_READ);
}

static void time_runs(const struct model *model, void *arena, void *const *ports, double seconds) {
    size_t width = 1 + 2 * model->calls, runs = 1, samples = 0;
    for (double end = now() + seconds; samples < 3 || now() < end;) {
        memset(sample, 0, width * sizeof *sample);
        double start = now();
        for (size_t run = 0; run < runs; run++)
            require_ok(model, model->invoke(arena, (const void *const *)ports, ports + model->inputs));
        sample[0] = now() - start;
        /* A sample must be long beside the clock's own cost. */
        if (!samples && !model->is_streaming && (sample[0] < 2e-5 || sample[0] < seconds / 1e4)) {
            runs *= 2;
            continue;
        }
        for (size_t i = 0; i < width; i++) sample[i] /= (double)runs;
        fwrite(sample, sizeof *sample, width, stdout);
        samples++;
    }
}

int main(int count, char **arguments) {
    use_binary_streams();
    require(count == 4, "usage: PROGRAM MODEL FRAMES SECONDS");
    const struct model *model = models;
    while (model->init && model->id != (size_t)atol(arguments[1])) model++;
    require(model->init != NULL, "no such model");
    double seconds = atof(arguments[3]);
    size_t alignment = seconds > 0 ? CACHE_LINE : 1, port_count = model->inputs + model->outputs;

    struct buffer buffers[port_count + 1], arena = allocate(model->arena_bytes(), 1, alignment);
    void *ports[port_count + 1];
    for (size_t i = 0; i < port_count; i++) {
        buffers[i] = allocate(model->port_bytes[i][0], model->port_bytes[i][1], alignment);
        ports[i] = buffers[i].data;
    }
    sample = calloc(1 + 2 * model->calls, sizeof *sample);
    require(sample != NULL, "out of memory");

    require_ok(model, model->init(arena.data, arena.bytes));
    struct buffer scratch = allocate(model->scratch_bytes, 1, alignment);
    if (model->set_scratch) require_ok(model, model->set_scratch(arena.data, scratch.data, scratch.bytes));
    for (long frame = atol(arguments[2]); frame > 0; frame--) {
        memset(scratch.data, GARBAGE, scratch.bytes);
        for (size_t i = 0; i < model->inputs; i++) read_input(&buffers[i]);
        for (size_t i = model->inputs; i < port_count; i++) memset(ports[i], model->poison, buffers[i].bytes);
        require_ok(model, model->invoke(arena.data, (const void *const *)ports, ports + model->inputs));
        for (size_t i = model->inputs; i < port_count; i++) {
            require_nothing_before(&buffers[i]);
            fwrite(ports[i], 1, buffers[i].bytes, stdout);
        }
        require_nothing_before(&arena);
        require_nothing_before(&scratch);
    }
    if (seconds > 0) time_runs(model, arena.data, ports, seconds);
    model->release(arena.data);
    require(!fflush(stdout) && !ferror(stdout), "cannot write the outputs");
    return 0;
}

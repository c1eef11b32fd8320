/* Times a peer from C, over batches that it does not see twice in a row. forests.py says which functions to call. */

#define _POSIX_C_SOURCE 199309L
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

struct job {
    void (*function)(void);
    void *context;
    const char *input_name, *output_names[2];
    void **input_values; /* ONNX Runtime's, one for each batch */
    void *outputs[2];
    size_t output_count, rows, features, batches;
    const float *floats;
    const double *doubles;
};

void modelc(const struct job *job, size_t batch) {
    const void *inputs[] = {job->floats + batch * job->rows * job->features};
    ((int (*)(void *, const void *const *, void *const *))job->function)(job->context, inputs, job->outputs);
}

void lleaves(const struct job *job, size_t batch) {
    const float *rows = job->floats + batch * job->rows * job->features;
    ((void (*)(const float *, void *, int32_t, int32_t))job->function)(rows, job->outputs[0], 0, (int32_t)job->rows);
}

/* It ranks a row in place, and adds to its result. */
void tl2cgen(const struct job *job, size_t batch) {
    double entries[job->features], *results = job->outputs[0];
    for (size_t row = 0; row < job->rows; row++) {
        memcpy(entries, job->doubles + (batch * job->rows + row) * job->features, sizeof entries);
        results[row] = 0;
        ((void (*)(double *, int, double *))job->function)(entries, 0, results + row);
    }
}

void onnxruntime(struct job *job, size_t batch) {
    typedef void *run(void *, void *, const char **, void **, size_t, const char **, size_t, void **);
    void **input = job->input_values + batch;
    ((run *)job->function)(job->context, NULL, &job->input_name, input, 1, job->output_names, job->output_count, job->outputs);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double seconds_per_batch(void (*call)(const struct job *, size_t), const struct job *job, double least) {
    double start = now(), taken;
    size_t passes = 0;
    do {
        for (size_t batch = 0; batch < job->batches; batch++) call(job, batch);
        passes++;
    } while ((taken = now() - start) < least);
    return taken / (double)(passes * job->batches);
}

/* Two GRUs that keep their state and their inputs and outputs in the arena, and share one scratch buffer, beside a
 * plain one. The second is a frame behind the first. */

#include "lean.h"
#include "plain.h"
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static char first[LEAN_ARENA_BYTES], second[LEAN_ARENA_BYTES], scratch[LEAN_SCRATCH_BYTES + 1], plain[PLAIN_ARENA_BYTES];

static void assert_close(const float *got, const float *want) {
    for (int i = 0; i < 2; i++) assert(want[i] != 0 && fabsf(got[i] - want[i]) < 1e-5f);
}

int main(void) {
    float before[2] = {0}, want_before[2] = {0};
    int frame;
    assert(lean_input(first, 0) == NULL && lean_set_scratch(first, scratch, sizeof scratch) == LEAN_ERR_ARENA);
    assert(!lean_init(first, sizeof first) && !lean_init(second, sizeof second) && !plain_init(plain, sizeof plain));
    assert(lean_input(first, 1) == NULL && lean_output(first, 1) == NULL);
    assert(lean_run_in_place(first) == LEAN_ERR_ARENA);
    assert(lean_set_scratch(first, scratch, LEAN_SCRATCH_BYTES - 1) == LEAN_ERR_ARENA);
    assert(!lean_set_scratch(first, scratch, sizeof scratch) && !lean_set_scratch(second, scratch + 1, LEAN_SCRATCH_BYTES));
    for (frame = 0; frame < 50; frame++) {
        float x[2] = {sinf(0.3f * frame), cosf(0.7f * frame)}, got[2], want[2];
        assert(!plain_run(plain, x, want));
        memcpy(lean_input(first, 0), x, sizeof x);
        assert(!(frame % 2 ? lean_run_in_place(first) : lean_run(first, lean_input(first, 0), lean_output(first, 0))));
        if (frame) {
            assert(!lean_run(second, before, got));
            assert_close(got, want_before);
        }
        memset(scratch, 0xff, sizeof scratch);
        assert_close(lean_output(first, 0), want);
        memcpy(before, x, sizeof x);
        memcpy(want_before, want, sizeof want);
    }
    printf("%d frames agree\n", frame);
    return 0;
}

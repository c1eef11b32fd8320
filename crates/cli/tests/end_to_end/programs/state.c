/* Runs a GRU that keeps its state beside one whose state is passed by hand: 100 frames, a reset, and 100 more. */

#include "kept.h"
#include "passed.h"
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static char kept[KEPT_ARENA_BYTES], passed[PASSED_ARENA_BYTES];

int main(void) {
    int frames = 0;
    memset(kept, 0xff, sizeof kept);
    assert(kept_init(kept, sizeof kept) == KEPT_OK && passed_init(passed, sizeof passed) == PASSED_OK);
    for (int round = 0; round < 2; round++) {
        float h[3] = {0}, next_h[3], got[2], want[2];
        for (int frame = 0; frame < 100; frame++, frames++) {
            float x[2] = {sinf(0.3f * frame), cosf(0.7f * frame)};
            assert(kept_run(kept, x, got) == KEPT_OK && passed_run(passed, x, h, want, next_h) == PASSED_OK);
            memcpy(h, next_h, sizeof h);
            for (int i = 0; i < 2; i++) assert(fabsf(got[i] - want[i]) < 1e-5f);
        }
        const float *state = kept_state(kept, 0);
        for (int i = 0; i < 3; i++) assert(h[i] != 0 && fabsf(state[i] - h[i]) < 1e-5f);
        assert(kept_reset(kept) == KEPT_OK);
    }
    printf("%d frames agree\n", frames);
    return 0;
}

/* Calls the sample model as users do. `solo` has one thread; `team` has three, an extern and a side file. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "models/solo.h"
#include "models/team.h"
/* Several models fit in one translation unit, with or without their headers. */
#include "models/bare.h"
#include "models/bare.c"
#include "models/foreign.c"
#include "models/timed.c"

static float x[22], y[22], picked;
static const uint8_t yes = 1, no = 0;
static const int64_t three = 3, eleven = 11, negative = -1;

static void check_y(void) {
    for (int i = 0; i < 22; i++) {
        assert(y[i] == x[i] * (float)(i % 11 + 1) + 2 * x[i] * x[i]);
        y[i] = -1;
    }
}

static void describes_itself(void) {
    assert(solo_input_count() == 4 && solo_output_count() == 2 && solo_state_count() == 1);
    assert(!strcmp(team_input_name(0), "x */ /* ?\?/\n\"\\\342\200\256\303\251{{steps}}\0017\\"));
    assert(!strcmp(solo_output_name(1), "0") && !strcmp(solo_state_name(0), "total") && !solo_input_name(4));
    assert(solo_input_rank(0) == 2 && solo_input_rank(1) == 0 && solo_output_rank(2) == 0);
    assert(team_input_dim(0, 1) == 11 && solo_input_dim(3, 0) == 3 && solo_input_dim(0, 2) == 0);
    assert(solo_input_type(1) == 7 && solo_input_type(2) == 9 && solo_output_type(0) == 1 && solo_input_type(4) == 0);
    assert(SOLO_INPUT_0_LEN == 22 && SOLO_INPUT_1_LEN == 1 && SOLO_INPUT_3_LEN == 0 && SOLO_OUTPUT_1_LEN == 1);
    assert(solo_arena_bytes() == SOLO_ARENA_BYTES && SOLO_ERR_CPU == 6 && SOLO_ERR_RESOURCE == 8);
    assert(strstr(solo_error_string(SOLO_ERR_INDEX), "index") && strstr(solo_error_string(99), "unknown"));
}

/* The arena ends where its block does, so that a sanitizer sees any access past it. */
static void runs_at(size_t misalignment) {
    char *block = (char *)calloc(misalignment + SOLO_ARENA_BYTES, 1), *arena = block + misalignment;
    assert(solo_run(arena, x, &three, &yes, NULL, y, &picked) == SOLO_ERR_ARENA);
    assert(solo_reset(arena) == SOLO_ERR_ARENA && !solo_state(arena, 0));
    memset(arena, 0xa5, SOLO_ARENA_BYTES);
    assert(solo_init(arena, SOLO_ARENA_BYTES - 1) == SOLO_ERR_ARENA && solo_init(NULL, 99999) == SOLO_ERR_ARENA);
    assert(solo_init(arena, SOLO_ARENA_BYTES) == SOLO_OK);

    assert(solo_run(arena, x, &three, &yes, NULL, y, &picked) == SOLO_OK && picked == 4 + 11);
    check_y();
    const void *inputs[] = {x, &three, &no, NULL};
    void *outputs[] = {y, &picked};
    assert(solo_invoke(arena, inputs, outputs) == SOLO_OK && picked == 4 + 111);
    check_y();
    float *total = (float *)solo_state(arena, 0);
    assert(*total == 111 && !solo_state(arena, 1));
    *total = 1000;
    assert(solo_invoke(arena, inputs, outputs) == SOLO_OK && picked == 4 + 1100);

    assert(solo_run(arena, x, &eleven, &yes, NULL, y, &picked) == SOLO_ERR_INDEX);
    assert(solo_run(arena, x, &negative, &yes, NULL, y, &picked) == SOLO_ERR_INDEX);
    assert(solo_run(arena, NULL, &three, &yes, NULL, y, &picked) == SOLO_ERR_SHAPE);
    assert(solo_reset(arena) == SOLO_OK && *total == 5);
    assert(bare_run(arena) == BARE_ERR_ARENA);
    solo_release(arena);
    solo_release(arena);
    assert(solo_invoke(arena, inputs, outputs) == SOLO_ERR_ARENA);
    free(block);
}

int team_extern_My_Sum(void *user, const team_call *call) {
    if (!user) return -1;
    ++*(int *)user;
    const team_attribute *alpha = &call->attributes[0], *mode = &call->attributes[1];
    const team_tensor *sum = &call->outputs[0];
    assert(!strcmp(call->node, "sum */") && call->attribute_count == 2);
    assert(!strcmp(alpha->name, "alpha") && alpha->type == 1 && alpha->rank == 0 && alpha->len == 1);
    assert(mode->type == 8 && mode->len == 5 && !strcmp((const char *)mode->data, "plain"));
    assert(call->input_count == 2 && call->output_count == 1 && sum->type == 1 && sum->rank == 2 && sum->dims[1] == 11);
    const float *a = (const float *)call->inputs[0].data, *b = (const float *)call->inputs[1].data;
    for (size_t i = 0; i < sum->len; i++) ((float *)sum->data)[i] = a[i] + *(const float *)alpha->data * b[i];
    return 0;
}

static void backwards(void *forks, team_task *task, void *context, unsigned parts) {
    ++*(int *)forks;
    while (parts--) task(context, parts);
}

static void runs_with_threads(int own_pool) {
    char *block = (char *)malloc(3 + TEAM_ARENA_BYTES), *arena = block + 3;
    int calls = 0, forks = 0;
    memset(arena, 0xa5, TEAM_ARENA_BYTES);
    assert(!(own_pool ? team_init_pool(arena, TEAM_ARENA_BYTES, backwards, &forks) : team_init(arena, TEAM_ARENA_BYTES)));
    assert(team_run(arena, x, &three, &yes, NULL, y, &picked) == TEAM_ERR_EXTERN);
    assert(team_set_user(arena, &calls) == TEAM_OK);
    for (int run = 0; run < 2000; run++) {
        x[run % 22] = (float)(run % 7);
        assert(team_run(arena, x, &three, &yes, NULL, y, &picked) == TEAM_OK && picked == (float)(4 + 11 + 6 * run));
        check_y();
    }
    assert(calls == 2000 && forks == (own_pool ? 2 * 2001 : 0));
    team_release(arena);
    team_release(arena);
    free(block);
}

static char trace[32];
void timed_profile_begin(unsigned call) { trace[strlen(trace)] = (char)('a' + call); }
void timed_profile_end(unsigned call) { trace[strlen(trace)] = (char)('A' + call); }

int main(void) {
    static char arena[4096];
    for (int i = 0; i < 22; i++) x[i] = (float)(i - 4);
    describes_itself();
    for (size_t misalignment = 0; misalignment < 64; misalignment++) runs_at(misalignment);
    runs_with_threads(0);
    runs_with_threads(1);

    assert(bare_init(arena, BARE_ARENA_BYTES) == BARE_OK && bare_run(arena) == BARE_OK);
    assert(bare_invoke(arena, NULL, NULL) == BARE_OK && bare_input_count() == 0);
    assert(foreign_init(arena, sizeof arena) == FOREIGN_ERR_CPU);
    assert(foreign_run(arena, x, &three, &yes, NULL, y, &picked) == FOREIGN_ERR_ARENA);
    foreign_release(arena);
    assert(!timed_init(arena, sizeof arena) && !timed_run(arena, x, &three, &no, NULL, y, &picked));
    assert(!strcmp(trace, "aAbBaAbBcCeEfF"));
    return 0;
}

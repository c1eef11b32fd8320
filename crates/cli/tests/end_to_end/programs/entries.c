/* Calls entry points in turn. The answers are worked out by hand from the models. */

#include "lite.h"
#include "net.h"
#include <assert.h>
#include <stdio.h>
#include <string.h>

static char arena[NET_ARENA_BYTES], lite[LITE_ARENA_BYTES];

int main(void) {
    const float rows[] = {1, 0, 0, 1, 1, 1}, row[] = {-1, 0}, two = 2;
    float sum[NET_DECODE_OUTPUT_0_LEN], total;
    uint8_t signs[NET_PEEK_OUTPUT_0_LEN];
    memset(arena, 0xff, sizeof arena);
    assert(net_encode_run(arena, rows) == NET_ERR_ARENA);
    assert(net_init(arena, sizeof arena) == NET_OK && net_set_dim(arena, "rows", 3) == NET_OK);
    /* Encoding starts anew, even once the cache is full. */
    for (int round = 0; round < 2; round++) {
        assert(net_encode_run(arena, rows) == NET_OK && net_get_dim(arena, "past") == 3);
        assert(net_decode_run(arena, row, sum) == NET_OK && sum[0] == 7 && sum[1] == 10);
        assert(net_peek_run(arena, signs) == NET_OK && net_peek_output_size(arena, 0, 0) == 4);
        assert(!memcmp(signs, "\1\1\1\1\1\1\0\0", 8));
        assert(net_decode_run(arena, row, sum) == NET_OK && net_decode_run(arena, row, sum) == NET_OK);
        assert(sum[0] == 5 && sum[1] == 6 && net_decode_run(arena, row, sum) == NET_ERR_SHAPE);
    }
    assert(net_reset(arena) == NET_OK && net_decode_run(arena, row, NULL) == NET_ERR_SHAPE);
    assert(net_decode_run(arena, row, sum) == NET_OK && sum[0] == -1 && sum[1] == -2);
    assert(net_peek_input_count() == 0 && !strcmp(net_decode_output_name(0), "sum"));

    /* The signatures add 1, 10 and 100 times their input to a variable that starts at 5. */
    assert(lite_init(lite, sizeof lite) == LITE_OK && lite_input_count() == 1 && lite_state_count() == 1);
    assert(lite_run(lite, &two, &total) == LITE_OK && total == 25);
    assert(lite_train_run(lite, &two, &total) == LITE_OK && total == 27);
    assert(lite_restore_run(lite, &two, &total) == LITE_OK && total == 227);
    assert(lite_serving_default_run(lite, &two, &total) == LITE_OK && total == 247);
    puts("all agree");
    return 0;
}

/* What the calls of a language model do at their edges. */
#include "net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) (void)((holds) || (printf("line %d fails\n", __LINE__), exit(1), 0))

static unsigned char arena[NET_ARENA_BYTES];
static char long_text[NET_TEXT_BYTES + 1];

static int stop(void *calls, const char *text, size_t bytes) {
    ++*(int *)calls;
    return text && bytes;
}

static void chat(const char *message) {
    net_sampling how = { 0, 0, 0, 0, 0, 9 };
    size_t count;
    CHECK(net_chat(arena, message, strlen(message), &how, NULL, NULL) == NET_OK);
    const int32_t *tokens = net_reply_tokens(arena, &count);
    for (size_t n = 0; n < count; n++) printf(n ? ",%d" : "%d", (int)tokens[n]);
    puts("");
}

int main(int count, char **messages) {
    int32_t ids[4] = { -1, -1, -1, -1 };
    size_t tokens;
    int calls = 0;
    CHECK(count == 3 && net_seed(arena, 1) == NET_ERR_ARENA);
    memset(arena, 0x7b, sizeof arena);
    CHECK(net_init(arena, sizeof arena) == NET_OK);
    CHECK(net_tokenize(arena, "ab ab cd", 8, ids, 2, &tokens) == NET_ERR_SHAPE && tokens == 5 && ids[2] == -1);
    CHECK(net_tokenize(arena, NULL, 0, ids, 4, &tokens) == NET_OK && tokens == 1 && ids[0] == 1);
    CHECK(net_detokenize(arena, ids, 4, NULL, NULL) == NET_ERR_INDEX);
    CHECK(net_generate(arena, "ab", 2, NULL, stop, &calls) == NET_OK && calls == 1);

    memset(long_text, 'h', sizeof long_text);
    for (int round = 0; round < 2; round++) {
        chat(messages[1]);
        CHECK(net_chat(arena, "a\xc3", 2, NULL, NULL, NULL) == NET_ERR_TEXT);
        CHECK(net_chat(arena, "\xed\xa0\x80", 3, NULL, NULL, NULL) == NET_ERR_TEXT);
        CHECK(net_chat(arena, long_text, NET_CONTEXT - 16, NULL, NULL, NULL) == NET_ERR_SHAPE);
        CHECK(net_generate(arena, long_text, NET_CONTEXT, NULL, NULL, NULL) == NET_ERR_SHAPE);
        CHECK(net_chat(arena, long_text, sizeof long_text, NULL, NULL, NULL) == NET_ERR_SHAPE);
        /* This one fits, and its reply does not. */
        CHECK(net_chat(arena, long_text, NET_CONTEXT - 17, NULL, NULL, NULL) == NET_ERR_SHAPE);
        CHECK(net_reply_tokens(arena, &tokens) && tokens > 0);
        chat(messages[2]);
        CHECK(net_reset(arena) == NET_OK);
    }
    net_release(arena);
    return 0;
}

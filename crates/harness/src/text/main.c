/* Serves the text calls of net.c on stdin and stdout. mod.rs has the protocol. */
#define NET_API static inline
#include "net.c"

#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#else
#include <sys/mman.h>
#endif

enum { ABOUT, TOKENIZE, DETOKENIZE, ENCODE, ENCODE_PAIR, GENERATE, CHAT, TRANSCRIBE, SEED, RESET, FEED };
enum { TEXT, NUMBERS, STATUS };

static void *room(size_t bytes) {
    void *all = calloc(bytes + 1, 1);
    if (!all) exit(2);
    return all;
}

static void *weights(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
#ifdef _WIN32
    void *all = room(NET_WEIGHTS_BYTES);
    return fread(all, 1, NET_WEIGHTS_BYTES, file) == NET_WEIGHTS_BYTES ? all : NULL;
#else
    void *all = mmap(NULL, NET_WEIGHTS_BYTES, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    return all == MAP_FAILED ? NULL : all;
#endif
}

static int put(uint32_t kind, const void *body, size_t bytes) {
    uint32_t head[] = { kind, (uint32_t)bytes };
    return fwrite(head, 4, 2, stdout) != 2 || fwrite(body, 1, bytes, stdout) != bytes || fflush(stdout);
}

static int put_text(void *user, const char *text, size_t bytes) {
    (void)user;
    return put(TEXT, text, bytes);
}

#if defined(HAS_GENERATE) || defined(HAS_TRANSCRIBE)
static int with_tokens(void *arena, int status) {
    size_t count;
    const int32_t *ids = net_reply_tokens(arena, &count);
    put(NUMBERS, ids, 4 * count);
    return status;
}
#endif

/* A zero byte follows each part. `numbers` has room for any results. */
static int serve(void *arena, uint32_t call, char *first, size_t first_bytes, char *second, size_t second_bytes, void *numbers) {
    static const unsigned char about[] = { /* ABOUT */ };
    size_t count = 0;
    int status = NET_ERR_SHAPE;
    (void)second, (void)second_bytes;
    switch (call) {
    case ABOUT: return put(TEXT, about, sizeof about);
    case RESET: return net_reset(arena);
    case DETOKENIZE: return net_detokenize(arena, (const int32_t *)(void *)first, first_bytes / 4, put_text, NULL);
    case TOKENIZE:
        net_tokenize(arena, first, first_bytes, NULL, 0, &count);
        numbers = room(4 * count);
        status = net_tokenize(arena, first, first_bytes, (int32_t *)numbers, count, &count);
        put(NUMBERS, numbers, 4 * count);
        free(numbers);
        return status;
#ifdef HAS_EMBED
    case ENCODE: status = net_embed(arena, first, first_bytes, (float *)numbers), count = NET_EMBEDDING_LEN; break;
#endif
#ifdef HAS_CLASSIFY
    case ENCODE: status = net_classify(arena, first, first_bytes, (float *)numbers), count = NET_LABEL_COUNT; break;
    case ENCODE_PAIR:
        status = net_classify_pair(arena, first, first_bytes, second, second_bytes, (float *)numbers), count = NET_LABEL_COUNT;
        break;
#endif
#ifdef HAS_TAG
    case ENCODE: status = net_tag(arena, first, first_bytes, (float *)numbers, NET_CONTEXT, &count), count *= NET_LABEL_COUNT; break;
#endif
#ifdef HAS_GENERATE
    case GENERATE: return with_tokens(arena, net_generate(arena, first, first_bytes, (const net_sampling *)(void *)second, put_text, NULL));
    case SEED: return net_seed(arena, *(const uint64_t *)(void *)first);
    case FEED:
        status = net_set_dim(arena, "seq", first_bytes / 4);
        return status == NET_OK ? net_run(arena, (const int32_t *)(void *)first, (float *)numbers) : status;
#endif
#ifdef HAS_CHAT
    case CHAT: return with_tokens(arena, net_chat(arena, first, first_bytes, (const net_sampling *)(void *)second, put_text, NULL));
#endif
#ifdef HAS_TRANSCRIBE
    case TRANSCRIBE: return with_tokens(arena, net_transcribe(arena, (const float *)(void *)first, first_bytes / 4, second, put_text, NULL));
#endif
    }
    if (status == NET_OK) put(NUMBERS, numbers, 4 * count);
    return status;
}

int main(int count, char **arguments) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    void *arena = room(NET_ARENA_BYTES), *numbers = room(4 * MOST_RESULTS);
    int32_t status = net_init_weights(arena, NET_ARENA_BYTES, count > 1 ? weights(arguments[1]) : NULL, NET_WEIGHTS_BYTES);
    if (status != NET_OK) return fprintf(stderr, "%s\n", net_error_string(status)), 1;
    put(STATUS, &status, 4);
    for (uint32_t head[3]; fread(head, 4, 3, stdin) == 3;) {
        char *first = (char *)room(head[1]), *second = (char *)room(head[2]);
        if (fread(first, 1, head[1], stdin) != head[1] || fread(second, 1, head[2], stdin) != head[2]) return 1;
        status = serve(arena, head[0], first, head[1], second, head[2], numbers);
        put(STATUS, &status, 4);
        free(first);
        free(second);
    }
    net_release(arena);
    free(numbers);
    free(arena);
    return 0;
}

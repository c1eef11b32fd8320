/* driver TABLES < REQUESTS
 *
 * For each request, prints a line with its ids, a bar, and in hexadecimal what they decode to. The last line is the
 * processor time that encoding took, in seconds. A request is three words, its length and the ends of its plain part,
 * and the text. TABLES has three words too before the tables: the scratch for no text, the scratch for each byte, and
 * the longest token. Every buffer has just the size that is promised, so that a sanitizer sees any access beyond it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void print_ids(net_text_u32s tables, const int32_t *ids, size_t count, size_t longest) {
    net_text_u8s out = net_text_u8s_of(malloc(longest), 0, longest);
    int is_first = 1;
    for (size_t n = 0; n < count; n++) printf("%d ", (int)ids[n]);
    printf("|");
    for (size_t n = 0; n < count; n++) {
        size_t len = net_text_decode(tables, (uint32_t)ids[n], is_first, out);
        for (size_t at = 0; at < len; at++) printf("%02x", out.at[at]);
        is_first = is_first && net_text_decode(tables, (uint32_t)ids[n], 0, out) == 0;
    }
    free(out.at);
}

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END)) return 2;
    size_t size = (size_t)ftell(file);
    uint32_t *words = (uint32_t *)malloc(size), request[3];
    rewind(file);
    if (fread(words, 1, size, file) != size) return 2;
    fclose(file);
    net_text_u32s tables = net_text_u32s_of(words, 3, size / 4);
    clock_t spent = 0;
    while (fread(request, sizeof request, 1, stdin) == 1) {
        size_t scratch = words[0] + (size_t)words[1] * request[0];
        net_text_u8s text = net_text_u8s_of(malloc(request[0]), 0, request[0]);
        net_text_u32s work = net_text_u32s_of(malloc(4 * scratch), 0, scratch);
        net_text_i32s ids = net_text_i32s_of(malloc(4 * scratch), 0, scratch);
        if (fread(text.at, 1, text.len, stdin) != text.len) return 2;
        clock_t start = clock();
        size_t found = net_text_encode(tables, work, text, request[1], request[2], ids);
        spent += clock() - start;
        if (found <= ids.len) print_ids(tables, ids.at, found, words[2]);
        puts(found <= ids.len ? "" : "-1 |");
        free(text.at);
        free(work.at);
        free(ids.at);
    }
    printf("%f\n", (double)spent / CLOCKS_PER_SEC);
    free(words);
    return 0;
}

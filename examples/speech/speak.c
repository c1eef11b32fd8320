/* Speaks the phonemes on stdin, a clause to a line: espeak-ng -q --ipa TEXT | speak OUT.wav [NOISE] */
#include "net.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

/* In the order of their ids, as in `phoneme_id_map` of the JSON file beside each voice. */
static const wchar_t PHONEMES[] =
    L"_^$ !'(),-.:;?abcdefhijklmnopqrstuvwxyzæçðøħŋœǀǁǂǃɐɑɒɓɔɕɖɗɘə"
    L"ɚɛɜɞɟɠɡɢɣɤɥɦɧɨɪɫɬɭɮɯɰɱɲɳɴɵɶɸɹɺɻɽɾʀʁʂʃʄʈʉʊʋʌʍʎʏʐʑʒʔʕʘʙʛʜʝʟʡʢʲ"
    L"ˈˌːˑ˞βθχᵻⱱ0123456789\u0327\u0303\u032a\u032f\u0329ʰˤε↓#\"↑\u033a\u033bgʦX";
enum { GAP, START, END, FULL_STOP = 10 };
enum { RATE = 22050, LONG_CLAUSE = 200 /* ids, after which a blank ends it too */ };

static unsigned char arena[NET_ARENA_BYTES];
static int64_t ids[NET_INPUT_0_LEN];
static float sound[NET_OUTPUT_0_LEN];

static void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

static void check(int status) {
    if (status != NET_OK) fail(net_error_string(status));
}

static void put(FILE *wav, uint32_t number, int bytes) {
    for (int n = 0; n < bytes; n++) fputc(number >> 8 * n & 0xff, wav);
}

/* One channel of 16 bits. */
static void write_header(FILE *wav, uint32_t samples) {
    fputs("RIFF", wav), put(wav, 36 + 2 * samples, 4);
    fputs("WAVEfmt ", wav), put(wav, 16, 4), put(wav, 1, 2), put(wav, 1, 2);
    put(wav, RATE, 4), put(wav, 2 * RATE, 4), put(wav, 2, 2), put(wav, 16, 2);
    fputs("data", wav), put(wav, 2 * samples, 4);
}

/* Gives the number of samples that it wrote. */
static size_t speak(FILE *wav, size_t count, float noise) {
    const int64_t length = (int64_t)count;
    const float scales[] = {0.667f * noise, 1 /* the pace */, 0.333f * noise};
    check(net_set_dim(arena, "phonemes", count));
    check(net_run(arena, ids, &length, scales, sound));
    size_t samples = net_output_size(arena, 0, 3);
    for (size_t n = 0; n < samples; n++) put(wav, (uint32_t)lrintf(32767 * sound[n]), 2);
    return samples;
}

/* The voices were trained with a gap after each phoneme. */
static size_t append(size_t count, int64_t id) {
    if (count + 2 > NET_INPUT_0_LEN) fail("a word is too long");
    ids[count] = id, ids[count + 1] = GAP;
    return count + 2;
}

int main(int argc, char **argv) {
    if (argc < 2) fail("usage: espeak-ng -q --ipa TEXT | speak OUT.wav [NOISE]");
    const float noise = argc > 2 ? strtof(argv[2], NULL) : 1;
    if (!setlocale(LC_CTYPE, "C.UTF-8") && !setlocale(LC_CTYPE, "en_US.UTF-8")) fail("there is no UTF-8 locale");
    check(net_init(arena, sizeof arena));
    FILE *wav = fopen(argv[1], "wb");
    if (!wav) return perror(argv[1]), 1;
    write_header(wav, 0);
    size_t count = 0, samples = 0;
    wint_t letter;
    do {
        letter = getwchar();
        const wchar_t *known = letter && letter != WEOF ? wcschr(PHONEMES, (wchar_t)letter) : NULL;
        if (letter == WEOF || letter == L'\n' || (letter == L' ' && count > LONG_CLAUSE)) {
            if (count) samples += speak(wav, append(append(count, FULL_STOP), END) - 1 /* no gap at the end */, noise);
            count = 0;
        } else if (known) {
            count = append(count ? count : append(0, START), known - PHONEMES);
        }
    } while (letter != WEOF);
    if (!feof(stdin)) fail("the phonemes are not UTF-8");
    if (fseek(wav, 0, SEEK_SET) == 0) write_header(wav, (uint32_t)samples);
    if (ferror(wav) || fclose(wav)) return perror(argv[1]), 1;
    net_release(arena);
    return 0;
}

# A C compiler for the harness that turns the models' AVX-512 code into AVX2 through SIMDe.
set -e
header="$(dirname "$0")/../../../emit/tests/printers/programs/emulated_avx512.h"
for argument; do
    case "$argument" in *main.c) folder="$(dirname "$argument")" ;; esac
done
sed -i 's/avx512f,avx512bw,//; s/avx512vnni,//; s/avx512bf16,//; s/(__m512bh)//g; s/_mm512_dpbf16_ps/PAIRS_OF_BF16/
    s/cpu_has_avx512_bf16() ?/cpu_has_avx2() ?/; s/cpu_has_avx512_vnni() ?/cpu_has(~0u, ~0u) ?/; s/cpu_has_avx512() ?/cpu_has_avx2() ?/; /<immintrin.h>/d; /"+v"(total)/d' "$folder"/model*.c
# As Intel's manual defines VDPBF16PS, but for subnormals.
views='union { __m512 all; float floats[16]; uint16_t halves[32]; } t_ = {total}, a_ = {a}, b_ = {b}'
wide='union { uint32_t bits; float value; } x_ = {(uint32_t)a_.halves[i_] << 16}, y_ = {(uint32_t)b_.halves[i_] << 16}'
pairs="({ $views; for (int i_ = 31; i_ >= 0; i_--) { $wide; t_.floats[i_ / 2] += x_.value * y_.value; } t_.all; })"
exec cc "-DPAIRS_OF_BF16(total, a, b)=$pairs" -D_DEFAULT_SOURCE= -DSIMDE_NO_INLINE -include "$header" "$@" -O0 -mavx2 -mfma -w -Wno-psabi

# A C compiler for the harness that turns the models' AVX-512 code into AVX2 through SIMDe.
set -e
header="$(dirname "$0")/../../../emit/tests/printers/programs/emulated_avx512.h"
for argument; do
    case "$argument" in *main.c) folder="$(dirname "$argument")" ;; esac
done
sed -i 's/avx512f,avx512bw,//; s/avx512vnni,//; s/cpu_has_avx512_vnni() ?/cpu_has(~0u, ~0u) ?/; s/cpu_has_avx512() ?/cpu_has_avx2() ?/; /<immintrin.h>/d; /"+v"(total)/d' "$folder"/model*.c
exec cc -D_DEFAULT_SOURCE= -DSIMDE_NO_INLINE -include "$header" "$@" -O0 -mavx2 -mfma -w -Wno-psabi

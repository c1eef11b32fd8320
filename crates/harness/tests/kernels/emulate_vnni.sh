# A C compiler for the harness that runs the models' VNNI kernels on the instruction set that VNNI extends.
set -e
for argument; do
    case "$argument" in *main.c) folder="$(dirname "$argument")" ;; esac
done
sed -i -E 's/avx(512)?vnni,//; s/has_avx_vnni\(\) \?/has_avx2() ?/; s/has_avx512_vnni\(\) \?/has_avx512() ?/
    s/_mm(256|512)_dpbusd(_avx)?_epi32/UNSIGNED_BY_SIGNED/g' "$folder"/model*.c
# As Intel's manual defines VPDPBUSD.
views='union { __typeof__(total) all; uint32_t words[16]; uint8_t plain[64]; int8_t with_sign[64]; }'
sums='for (unsigned i_ = 0; i_ < sizeof t_.all; i_++) t_.words[i_ / 4] += a_.plain[i_] * b_.with_sign[i_]'
exec cc "$@" -Wno-misleading-indentation "-DUNSIGNED_BY_SIGNED(total, a, b)=({ $views t_ = {total}, a_ = {a}, b_ = {b}; $sums; t_.all; })"

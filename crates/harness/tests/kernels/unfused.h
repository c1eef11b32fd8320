/* Makes AVX2 round a multiply-add twice, as WebAssembly does. */
#include <immintrin.h>
#define _mm256_fmadd_ps(a, b, c) _mm256_add_ps(_mm256_mul_ps(a, b), c)

/* Included first, it makes clang for Linux take the branches of generated code that MSVC takes.
   Under -fms-extensions, clang knows the functions that it declares. */
#ifndef _MSC_VER
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#define _M_X64 100
#include <immintrin.h>
void __cpuidex(int[4], int, int);
#else
#define _M_ARM64 1
#include <arm_neon.h>
void __prefetch(const void *);
#endif

#undef _DEFAULT_SOURCE
#define _MSC_VER 1929
#undef __GNUC__
#undef __clang__
#endif

#pragma once

// The x86 intrinsics that the microkernels use. Most of <immintrin.h> is for other extensions, and
// parsing it takes GCC most of a second. For the versions of GCC whose headers we know, we include
// only the parts that we need. A program may still include <immintrin.h> before or after.

#ifdef __x86_64__
#if defined(__clang__) || __GNUC__ > 15 || defined(_IMMINTRIN_H_INCLUDED)
#include <immintrin.h>
#else
// clang-format off
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <avx512fintrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#undef _IMMINTRIN_H_INCLUDED
// clang-format on
#endif
#endif

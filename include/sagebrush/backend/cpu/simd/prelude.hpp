#pragma once

// What an instruction set's header includes before it opens its target region.
//
// The microkernels are written once, in GCC's and Clang's vector extensions, in the .inl files
// here. Each instruction set includes them in a namespace of its own, under its own target. That
// holds at every optimisation level: a vector never crosses between functions whose calling
// conventions differ. The standard headers come first, so they keep the program's own target.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "sagebrush/backend/cpu/microkernels.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/half.hpp"

#define SAGEBRUSH_PRAGMA(words) _Pragma(#words)

// Feature lists, never "arch=": a list only adds to what the program was compiled for.
#ifdef __clang__
#define SAGEBRUSH_BEGIN_TARGET(features) \
  SAGEBRUSH_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SAGEBRUSH_END_TARGET SAGEBRUSH_PRAGMA(clang attribute pop)
#else
#define SAGEBRUSH_BEGIN_TARGET(features) \
  SAGEBRUSH_PRAGMA(GCC push_options) SAGEBRUSH_PRAGMA(GCC target(features))
#define SAGEBRUSH_END_TARGET SAGEBRUSH_PRAGMA(GCC pop_options)
#endif

// For loops over a register tile, which -O2 would otherwise keep in memory.
#define SAGEBRUSH_UNROLL SAGEBRUSH_PRAGMA(GCC unroll 16)

#pragma once

// SAGEBRUSH_OUT_OF_LINE takes the place of `inline` on a large function that is not a template and
// does far more work than a call. Normally it only keeps the function from being inlined.
//
// A build that defines SAGEBRUSH_SEPARATE_FUNCTIONS compiles each such function once, in
// sagebrush.cpp. Its other files still parse the body, but generate no code for it or for anything
// that only it calls. So the function must be in a header that sagebrush.hpp includes. It must not
// be a constructor or a destructor, which GCC optimises in every file regardless.

#ifdef SAGEBRUSH_EMIT_FUNCTIONS
#define SAGEBRUSH_OUT_OF_LINE [[gnu::used, gnu::noinline]] inline
#elif !defined(SAGEBRUSH_SEPARATE_FUNCTIONS) || defined(__NVCC__)
#define SAGEBRUSH_OUT_OF_LINE [[gnu::noinline]] inline
#elif defined(__clang__)
// `gnu_inline` says that another file has the code. Clang asks for `extern` with it, which a member
// function cannot have.
// clang-format off
#define SAGEBRUSH_OUT_OF_LINE \
  _Pragma("clang diagnostic push") \
  _Pragma("clang diagnostic ignored \"-Wgnu-inline-cpp-without-extern\"") \
  [[gnu::gnu_inline, gnu::noinline]] \
  _Pragma("clang diagnostic pop") inline
// clang-format on
#else
// GCC refuses `noinline` beside `gnu_inline`, but it discards a body that it may not optimise.
#define SAGEBRUSH_OUT_OF_LINE [[gnu::gnu_inline, gnu::optimize("O0")]] inline
#endif

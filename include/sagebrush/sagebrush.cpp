// The functions marked SAGEBRUSH_OUT_OF_LINE, for a build that defines
// SAGEBRUSH_SEPARATE_FUNCTIONS. No other needs this file.

#ifdef SAGEBRUSH_SEPARATE_FUNCTIONS
#define SAGEBRUSH_EMIT_FUNCTIONS
#include "sagebrush/sagebrush.hpp"
#endif

#pragma once

// Includes <metis.h> in a namespace, and then takes back its macros, because programs use names
// such as idx_t, real_t and REAL_MAX for themselves. A program may include <metis.h> before or
// after.

#ifdef SAGEBRUSH_HAS_METIS

// <metis.h> includes these, which must stay out of the namespace.
#include <inttypes.h>  // NOLINT(modernize-deprecated-headers)
#include <limits.h>    // NOLINT(modernize-deprecated-headers)

#include <cstddef>

#pragma push_macro("_METIS_H_")
#pragma push_macro("IDXTYPEWIDTH")
#pragma push_macro("REALTYPEWIDTH")
#pragma push_macro("COMPILER_GCC")
#pragma push_macro("COMPILER_ICC")
#pragma push_macro("IDX_MAX")
#pragma push_macro("IDX_MIN")
#pragma push_macro("SCIDX")
#pragma push_macro("PRIDX")
#pragma push_macro("strtoidx")
#pragma push_macro("iabs")
#pragma push_macro("SCREAL")
#pragma push_macro("PRREAL")
#pragma push_macro("REAL_MAX")
#pragma push_macro("REAL_MIN")
#pragma push_macro("REAL_EPSILON")
#pragma push_macro("rabs")
#pragma push_macro("REALEQ")
#pragma push_macro("strtoreal")
#pragma push_macro("METIS_VER_MAJOR")
#pragma push_macro("METIS_VER_MINOR")
#pragma push_macro("METIS_VER_SUBMINOR")
#pragma push_macro("METIS_NOPTIONS")
#pragma push_macro("METIS_API")
#undef _METIS_H_

namespace sagebrush::detail::metis {
#include <metis.h>

inline constexpr std::size_t option_count = METIS_NOPTIONS;
}  // namespace sagebrush::detail::metis

#pragma pop_macro("_METIS_H_")
#pragma pop_macro("IDXTYPEWIDTH")
#pragma pop_macro("REALTYPEWIDTH")
#pragma pop_macro("COMPILER_GCC")
#pragma pop_macro("COMPILER_ICC")
#pragma pop_macro("IDX_MAX")
#pragma pop_macro("IDX_MIN")
#pragma pop_macro("SCIDX")
#pragma pop_macro("PRIDX")
#pragma pop_macro("strtoidx")
#pragma pop_macro("iabs")
#pragma pop_macro("SCREAL")
#pragma pop_macro("PRREAL")
#pragma pop_macro("REAL_MAX")
#pragma pop_macro("REAL_MIN")
#pragma pop_macro("REAL_EPSILON")
#pragma pop_macro("rabs")
#pragma pop_macro("REALEQ")
#pragma pop_macro("strtoreal")
#pragma pop_macro("METIS_VER_MAJOR")
#pragma pop_macro("METIS_VER_MINOR")
#pragma pop_macro("METIS_VER_SUBMINOR")
#pragma pop_macro("METIS_NOPTIONS")
#pragma pop_macro("METIS_API")

#endif

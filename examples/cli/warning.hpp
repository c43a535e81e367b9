#pragma once

#include <cstdio>
#include <sagebrush/core/error.hpp>

namespace cli {

/// Prints one line on standard error, also with --json.
template <class... Parts>
void warn(const Parts&... parts) {
  std::fputs(sagebrush::detail::text("sagebrush: warning: ", parts..., "\n").c_str(), stderr);
}

}  // namespace cli

#pragma once

// A parser may refuse its input with an sb::Error. Anything else that it throws is a finding.

#include <cstddef>
#include <cstdint>
#include <sagebrush/core/detail/function_ref.hpp>
#include <sagebrush/core/error.hpp>
#include <sagebrush/io/detail/blob.hpp>
#include <string>

namespace sb = sagebrush;

namespace fuzz {

inline sb::detail::Blob blob_of(const std::uint8_t* data, std::size_t size) {
  return sb::detail::Blob::in_memory("input", std::string(data, data + size));
}

/// False if `action` refuses.
inline bool accepts(sb::detail::FunctionRef<void()> action) {
  try {
    action();
  } catch (const sb::Error&) {
    return false;
  }
  return true;
}

}  // namespace fuzz

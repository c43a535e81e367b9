#pragma once

#include <cstddef>
#include <optional>

namespace test {

/// Calls to operator new so far. Nothing under a sanitizer, which needs that operator for itself.
std::optional<std::size_t> allocations();

}  // namespace test

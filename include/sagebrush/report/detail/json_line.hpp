#pragma once

#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace sagebrush::detail::report {

/// Keys stay in the order in which they were added.
using Json = nlohmann::ordered_json;

/// The recorder keeps some counts and times as doubles. They are written as 3, not as 3.0.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the recorder's own objects
inline void make_whole_numbers_integers(Json& json) {
  if (json.is_structured()) {
    for (Json& item : json) make_whole_numbers_integers(item);
  } else if (json.is_number_float()) {
    const auto value = json.get<double>();
    if (value >= 0 && value < 1e15 && value == std::floor(value))
      json = static_cast<std::uint64_t>(value);
  }
}

/// Without the line's end. A number that is not finite is null, and a byte that is not UTF-8 is
/// U+FFFD.
[[gnu::noinline]] inline std::string json_line(Json json) {
  make_whole_numbers_integers(json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace sagebrush::detail::report

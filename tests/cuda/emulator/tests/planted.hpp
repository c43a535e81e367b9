#pragma once

#include <span>

#include "cuda/rig.hpp"

namespace planted {

/// A program that is correct until `planted` is set. It returns whether its result is right.
struct Bug {
  const char* name;
  bool (*program)(test::Rig& rig, bool planted);
  /// Part of what each mode must print. Null where the mode cannot see the bug.
  const char* under_asan;
  const char* under_race_checker;
};

inline constexpr const char* wrong_result = "wrong result";

std::span<const Bug> in_kernels();
std::span<const Bug> in_host_code();
std::span<const Bug> between_devices();

}  // namespace planted

#pragma once

#include <filesystem>
#include <string>

#include "support/paths.hpp"

namespace test {

/// A file that Sagebrush 0.1.0 wrote; see tests/fixtures/make_release_fixtures.py.
inline std::filesystem::path released(const std::string& name) {
  return std::filesystem::path(fixtures_folder) / "release-0.1.0" / name;
}

}  // namespace test

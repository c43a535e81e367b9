#include <cstdlib>
#include <sagebrush/import/images/patch_finder.hpp>
#include <sagebrush/import/images/scan_index.hpp>
#include <string>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] {
    const auto scan = sb::detail::parse_indexed_scan("input", std::string(data, data + size));
    if (sb::detail::PatchFinder::grid_of(scan).cells() == 0) std::abort();
  });
  return 0;
}

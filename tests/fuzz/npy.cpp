#include <sagebrush/import/formats/npy_text.hpp>

#include "fuzz/arrays.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] { fuzz::read_ends(sb::detail::open_npy(fuzz::blob_of(data, size))); });
  fuzz::accepts([&] { sb::detail::read_npy_text(fuzz::blob_of(data, size)); });
  return 0;
}

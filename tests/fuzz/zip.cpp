#include "fuzz/arrays.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::read_arrays(fuzz::blob_of(data, size));
  return 0;
}

// The input is the pickle of a .pt file that is otherwise sound. The seeds have tensors and NumPy's
// arrays, and one has a string too long to be kept in memory.

#include "fuzz/arrays.hpp"
#include "support/packing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::read_arrays(sb::detail::Blob::in_memory(
      "input", test::zip({{"a/data.pkl", std::string(data, data + size)},
                          {"a/data/0", std::string(96, '\1')},
                          {"a/data/1", ""}})));
  return 0;
}

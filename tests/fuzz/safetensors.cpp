// The input is a header, a zero byte and the data, so that no mutation need mend the length.

#include "fuzz/arrays.hpp"
#include "support/packing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string bytes(data, data + size);
  const std::size_t length = std::min(bytes.find('\0'), size);
  const auto file =
      sb::detail::Blob::in_memory("input", test::little_endian(length, 8) + bytes.erase(length, 1));
  fuzz::read_arrays(file);
  fuzz::accepts([&] { sb::detail::SafetensorsReader(fuzz::blob_of(data, size)).read_floats(); });
  return 0;
}

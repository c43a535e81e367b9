#include <array>
#include <sagebrush/import/formats/input.hpp>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] {
    sb::detail::InputStream input(fuzz::blob_of(data, size), {.free_bytes = 10'000, .ratio = 100});
    for (std::array<char, 100> piece{}; input.read(piece) == piece.size();) {
    }
  });
  return 0;
}

#include <sagebrush/import/folders/graphbolt.hpp>
#include <sagebrush/io/formats/metadata.hpp>
#include <string>
#include <utility>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const sb::detail::Blob input = fuzz::blob_of(data, size);
  fuzz::accepts([&] { sb::detail::parse_metadata(input, 32); });
  fuzz::accepts([&] {
    sb::detail::GraphBoltFolder folder("absent", input);
    // With a slash, or an escape for one, the input could name a real file.
    if (input.read_text(0, size).find_first_of("/\\") == std::string::npos)
      std::move(folder).describe("absent");
  });
  return 0;
}

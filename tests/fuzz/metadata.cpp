#include <sagebrush/import/formats/yaml.hpp>
#include <sagebrush/io/formats/metadata.hpp>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] { sb::detail::parse_metadata(fuzz::blob_of(data, size), 32); });
  fuzz::accepts([&] { sb::detail::YamlParser::read(fuzz::blob_of(data, size)); });
  return 0;
}

#pragma once

#include <sagebrush/io/safetensors.hpp>
#include <span>
#include <string>

#include "support/check.hpp"
#include "support/files.hpp"

namespace test {

/// The names and the bytes of the arrays that a file streams, such as an embedding's.
inline std::string streamed_bytes(const sb::Weights& weights) {
  std::string all;
  for (const auto& [name, array] : weights.streamed) {
    std::string bytes(array.bytes(), '\0');
    array.read(0, std::as_writable_bytes(std::span(bytes)));
    all += name + bytes;
  }
  return all;
}

/// Compares all that two files of `train --save` hold, but for the flags that they keep.
inline void check_same_saved_run(const fs::path& path, const fs::path& expected_path) {
  const sb::Safetensors file = sb::read_safetensors(path);
  const sb::Safetensors expected = sb::read_safetensors(expected_path);
  CHECK(file.tensors == expected.tensors);
  CHECK((streamed_bytes(file.tensors) == streamed_bytes(expected.tensors)));
  CHECK(file.metadata.at("sagebrush.training") == expected.metadata.at("sagebrush.training"));
}

}  // namespace test

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace test {

/// A version 1 graph file, laid out as docs/data.md says and without the library's help. `tail` is
/// the last of its sources; those before are a hole in the file, and so all node 0.
inline fs::path write_graph_v1(const fs::path& path, const std::vector<std::uint64_t>& offsets,
                               const std::vector<std::uint32_t>& tail) {
  std::string file = "SAGEGRPH" + bytes_of<std::uint32_t>({1, 0}) +
                     bytes_of<std::uint64_t>({offsets.size() - 1, offsets.back()});
  file.resize(4096);
  file += bytes_of(offsets);
  write_file(path, file);
  patch_file(path, file.size() + (4 * (offsets.back() - tail.size())), bytes_of(tail));
  return path;
}

}  // namespace test

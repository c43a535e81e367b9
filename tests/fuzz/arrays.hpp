#pragma once

#include <algorithm>
#include <cstddef>
#include <sagebrush/import/formats/array_file.hpp>
#include <span>
#include <string>
#include <vector>

#include "fuzz/fuzz.hpp"

namespace fuzz {

/// A small file may describe a huge array, so this reads its end and then its start.
inline void read_ends(const sb::detail::Array& array) {
  std::vector<double> values(std::min<std::size_t>(array.size(), 256));
  array.read(array.size() - values.size(), std::span(values));
  array.read(0, std::span(values));
}

inline void read_arrays(const sb::detail::Blob& bytes) {
  accepts([&] {
    const sb::detail::ArrayFile file(bytes);
    std::vector<std::string> names = file.names();
    names.resize(std::min<std::size_t>(names.size(), 16));
    for (const std::string& name : names) accepts([&] { read_ends(file.open(name)); });
  });
}

}  // namespace fuzz

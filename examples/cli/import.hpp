#pragma once

#include <cstddef>
#include <string>

namespace cli {

struct ImportArguments {
  std::string source;
  std::string out;
  std::size_t memory = 0;
  std::string order = "original";  ///< Or bfs or rcm.
  std::string dtype = "keep";      ///< Or float32, fp16, bf16 or int8.
  std::string scratch;             ///< Empty: beside the output.
  bool compress_graph = false;
  bool force = false;
  bool json = false;
};

void import_folder(const ImportArguments& arguments);

}  // namespace cli

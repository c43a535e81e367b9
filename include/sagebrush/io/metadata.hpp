#pragma once

#include <cstddef>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// What a `metadata.json` says of the raw file beside it.
struct RawMetadata {
  std::filesystem::path path;
  DType dtype;
  Extents shape;
  std::optional<std::size_t> num_nodes;
};

/// `<stem>_metadata.json` or `metadata.json`, beside `data`.
inline std::filesystem::path find_metadata(const std::filesystem::path& data) {
  for (const std::string& name : {text(data.stem(), "_metadata.json"), text("metadata.json")}) {
    std::filesystem::path path = data.parent_path() / name;
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  fail(data, ": no metadata.json lies beside it; add one with its shape and dtype, ",
       "or give the shape to open_raw");
}

/// Reads "float32", "torch.float32" and "<class 'numpy.float32'>" alike.
inline std::optional<DType> dtype_spelled(std::string_view name) {
  if (name.ends_with("'>")) name.remove_suffix(2);
  return dtype_named(name.substr(name.rfind('.') + 1));
}

inline RawMetadata read_metadata(const std::filesystem::path& path) {
  using Json = nlohmann::json;
  constexpr std::string_view example =
      R"(; write it as {"shape": [1000, 8, 16, 16], "dtype": "float32"})";
  const File file(path);
  if (file.size() > MiB(1)) fail(path, ": the file is larger than 1 MiB", example);
  const auto json = Json::parse(file.read_text(0, file.size()), nullptr, false);
  if (!json.is_object()) fail(path, ": this is not a JSON object", example);

  const auto dtype = json.find("dtype");
  if (dtype == json.end() || !dtype->is_string()) fail(path, ": it names no dtype", example);
  const auto& spelling = dtype->get_ref<const std::string&>();
  const std::optional<DType> known = dtype_spelled(spelling);
  if (!known) {
    fail(path, ": rows cannot have the dtype '", printable(spelling),
         "'; use float32, float64, float16, bfloat16, int8, uint8 or int16");
  }

  RawMetadata metadata{path, *known, {}, std::nullopt};
  const auto count = [&](const Json& value, std::string_view key) {
    if (!value.is_number_unsigned()) fail(path, ": ", key, " must hold whole numbers", example);
    return value.get<std::size_t>();
  };
  const auto shape = json.find("shape");
  if (shape == json.end() || !shape->is_array() || shape->empty()) {
    fail(path, ": it gives no shape", example);
  }
  for (const auto& extent : *shape) metadata.shape.push_back(count(extent, "shape"));
  if (const auto nodes = json.find("num_nodes"); nodes != json.end()) {
    metadata.num_nodes = count(*nodes, "num_nodes");
  }
  return metadata;
}

}  // namespace sagebrush::detail

#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/formats/json_object.hpp"

namespace sagebrush::detail {

/// What a `metadata.json` says of the raw file beside it.
struct RawMetadata {
  std::filesystem::path path;
  DType dtype;
  Extents shape;  ///< With the nodes as its first axis.
};

/// `<stem>_metadata.json` or `metadata.json`, beside `data`.
[[gnu::cold]] inline std::optional<std::filesystem::path> metadata_beside(
    const std::filesystem::path& data) {
  for (const std::string& name : {text(data.stem(), "_metadata.json"), text("metadata.json")}) {
    std::filesystem::path path = data.parent_path() / name;
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

/// Reads "float32", "torch.float32" and "<class 'numpy.float32'>" alike.
inline std::optional<DType> dtype_spelled(std::string_view name) {
  if (name.ends_with("'>")) name.remove_suffix(2);
  return dtype_named(name.substr(name.rfind('.') + 1));
}

/// `data_size` is that of the raw file.
[[gnu::cold]] inline RawMetadata parse_metadata(const Blob& file, std::size_t data_size) {
  const std::filesystem::path& path = file.path();
  constexpr std::string_view example =
      R"(; write it as {"shape": [1000, 8, 16, 16], "dtype": "float32"})";
  const std::optional<std::vector<JsonMember>> json = read_json_object(file);
  if (!json) fail(path, ": this is not a JSON object", example);

  const std::string spelling = json_member(*json, "dtype").text;
  if (spelling.empty()) fail(path, ": it names no dtype", example);
  const std::optional<DType> dtype = dtype_spelled(spelling);
  if (!dtype) {
    fail(path, ": rows cannot have the dtype '", printable(spelling),
         "'; use float32, float64, float16, bfloat16, int8, uint8, int16 or uint16");
  }

  const auto count = [&](std::optional<std::size_t> number, std::string_view key) {
    if (!number) fail(path, ": ", key, " must hold whole numbers", example);
    return *number;
  };
  Extents shape;
  for (const auto& extent : json_member(*json, "shape").counts)
    shape.push_back(count(extent, "shape"));
  if (shape.empty()) fail(path, ": it gives no shape", example);
  if (const JsonMember given = json_member(*json, "num_nodes"); !given.is_null) {
    // With num_nodes beside it, a shape may be one row's. The file's size tells which.
    const std::size_t nodes = count(given.count, "num_nodes");
    const std::size_t bytes = saturating_mul(element_count(shape), size_of(*dtype));
    if (shape[0] != nodes || (bytes != data_size && saturating_mul(bytes, nodes) == data_size))
      shape.insert(shape.begin(), nodes);
  }
  return {path, *dtype, shape};
}

[[gnu::cold]] inline RawMetadata read_metadata_of(const std::filesystem::path& data,
                                                  std::size_t size) {
  if (const auto path = metadata_beside(data)) return parse_metadata(Blob(*path), size);
  fail(data, ": no metadata.json lies beside it; add one with its shape and dtype, ",
       "or give the shape to open_raw");
}

}  // namespace sagebrush::detail

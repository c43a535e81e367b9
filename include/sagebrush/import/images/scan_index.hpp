#pragma once

// The file in which a prepared folder describes its scans; docs/images.md gives its layout.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/detail/name_lists.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/patch_list.hpp"
#include "sagebrush/import/plugins/image_interface.hpp"

namespace sagebrush::detail {

/// A line of the file.
struct IndexedScan {
  static constexpr std::size_t version = 1;

  ScanInfo info;
  Extents patch;
  Extents stride;
  std::int32_t unlabelled = 0;  ///< What a label map holds where no patch is.
  ImageGeometry geometry;
};

inline void add_to_index(GrowingFile& index, const IndexedScan& scan) {
  nlohmann::json json;
  json["version"] = IndexedScan::version;
  json["image"] = scan.info.image.native();
  json["mask"] = scan.info.mask.native();
  json["patient"] = scan.info.patient;
  json["size"] = scan.info.size;
  json["first_node"] = std::size_t{scan.info.first_node};
  json["nodes"] = scan.info.nodes;
  json["patch"] = scan.patch;
  json["stride"] = scan.stride;
  json["unlabelled"] = scan.unlabelled;
  json["geometry"] = nlohmann::json::object();
  for (const auto& [name, values] : scan.geometry) json["geometry"][name] = values;
  const std::string line =
      json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  index.add_bytes(std::as_bytes(std::span(line)));
}

[[noreturn]] inline void fail_scan_index(const std::filesystem::path& path) {
  fail(path, ": it does not describe the dataset's patches; copy or import the dataset again");
}

inline IndexedScan parse_indexed_scan(const std::filesystem::path& path, std::string_view line) {
  IndexedScan scan;
  try {
    const nlohmann::json json = nlohmann::json::parse(line.data(), line.data() + line.size());
    if (const auto version = json.at("version").get<std::size_t>();
        version > IndexedScan::version) {
      fail(path, ": it has format version ", version, ", and this Sagebrush reads up to version ",
           IndexedScan::version, "; upgrade Sagebrush");
    }
    scan.info.image = json.at("image").get<std::string>();
    scan.info.mask = json.at("mask").get<std::string>();
    json.at("patient").get_to(scan.info.patient);
    json.at("size").get_to(scan.info.size);
    json.at("first_node").get_to(scan.info.first_node);
    json.at("nodes").get_to(scan.info.nodes);
    json.at("patch").get_to(scan.patch);
    json.at("stride").get_to(scan.stride);
    json.at("unlabelled").get_to(scan.unlabelled);
    json.at("geometry").get_to(scan.geometry);
  } catch (const nlohmann::json::exception&) {
    fail_scan_index(path);
  }
  const Extents& size = scan.info.size;
  if (size.size() < 2 || size.size() > 3 || scan.patch.size() != size.size() ||
      scan.stride.size() != size.size() || element_count(size) > GiB(1 << 20))
    fail_scan_index(path);
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    if (scan.patch[axis] == 0 || scan.patch[axis] > size[axis] || scan.stride[axis] == 0)
      fail_scan_index(path);
  }
  return scan;
}

/// Visits nothing if the dataset was not cut from images.
inline void for_each_indexed_scan(const std::filesystem::path& folder,
                                  FunctionRef<void(const IndexedScan&)> visit) {
  const std::filesystem::path path = folder / scans_name;
  const auto manifest = read_manifest(folder);
  if (!manifest || !is_present(path)) return;
  check_checksums(folder, *manifest, {scans_name, patch_corners_name});
  std::size_t nodes = 0;
  for_each_name(path, [&](std::string_view line) {
    const IndexedScan scan = parse_indexed_scan(path, line);
    if (scan.info.first_node != nodes || scan.info.nodes > manifest->nodes - nodes)
      fail_scan_index(path);
    nodes += scan.info.nodes;
    visit(scan);
  });
  if (nodes != manifest->nodes) fail_scan_index(path);
}

}  // namespace sagebrush::detail

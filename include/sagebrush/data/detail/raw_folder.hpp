#pragma once

// The files of a folder that import did not prepare. Its features may be `features.bin` with its
// metadata, and its other arrays may be .pt files.

#include <filesystem>
#include <string_view>
#include <utility>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/io/detail/crc32.hpp"
#include "sagebrush/io/formats/torch_file.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

inline constexpr const char* raw_features_name = "features.bin";

[[gnu::cold]] inline bool is_raw_folder(const std::filesystem::path& folder) {
  return is_present(folder / raw_features_name) && !is_present(folder / "features.npy");
}

/// The file of a dataset folder's array, such as "labels". It may be absent.
[[gnu::cold]] inline std::filesystem::path array_path(const std::filesystem::path& folder,
                                                      std::string_view stem) {
  const std::filesystem::path npy = folder / text(stem, ".npy");
  const std::filesystem::path pt = folder / text(stem, ".pt");
  return !is_present(npy) && (is_present(pt) || is_raw_folder(folder)) ? pt : npy;
}

/// Unlike ArrayFile it needs no zlib, so it takes only what torch.save writes, which is not
/// compressed.
[[gnu::cold]] inline Array open_npy_or_tensor(const std::filesystem::path& path) {
  Blob file(path);
  if (path.extension() != ".pt") return open_npy(file);
  refuse_bare_pickle(file);
  if (!is_zip(file)) fail(path, ": this is not what torch.save writes; save a tensor with that");
  const TorchFile torch(ZipArchive(std::move(file)), [&](const ZipMember& member) {
    if (member.deflated) fail(path, ": it has been compressed; prepare its folder with import");
    if (!lacks_checksum(member) && Crc32::of(member.packed) != member.crc)
      fail_damaged_member(member, "its checksum is wrong");
    return member.packed;
  });
  if (torch.size() != 1) fail(path, ": it holds ", torch.size(), " tensors; save one to a file");
  return torch.open(0);
}

}  // namespace sagebrush::detail

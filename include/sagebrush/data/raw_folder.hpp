#pragma once

// A dataset folder with `features.bin` and its metadata, whose other arrays may be .pt files.

#include <filesystem>
#include <string_view>
#include <utility>

#include "sagebrush/data/dataset_files.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/io/torch_file.hpp"

namespace sagebrush::detail {

inline constexpr const char* raw_features_name = "features.bin";

[[gnu::cold]] inline bool is_raw_folder(const std::filesystem::path& folder) {
  return is_present(folder / raw_features_name) && !is_present(folder / "features.npy");
}

/// The file of a dataset folder's array, such as "labels". It may be absent.
[[gnu::cold]] inline std::filesystem::path array_path(const std::filesystem::path& folder,
                                                      std::string_view stem) {
  const std::filesystem::path npy = folder / text(stem, ".npy");
  return is_present(npy) || !is_raw_folder(folder) ? npy : folder / text(stem, ".pt");
}

/// Unlike ArrayFile it needs no zlib, so it takes only what torch.save writes, which is not
/// compressed, and leaves the checksums unchecked.
[[gnu::cold]] inline Array open_npy_or_tensor(const std::filesystem::path& path) {
  Blob file(path);
  if (path.extension() != ".pt") return open_npy(file);
  refuse_bare_pickle(file);
  if (!is_zip(file)) fail(path, ": this is not what torch.save writes; save a tensor with that");
  const TorchFile torch(ZipArchive(std::move(file)), [&](const ZipMember& member) {
    if (member.deflated) fail(path, ": it has been compressed; prepare its folder with import");
    return member.packed;
  });
  if (torch.size() != 1) fail(path, ": it holds ", torch.size(), " tensors; save one to a file");
  return torch.open(0);
}

}  // namespace sagebrush::detail

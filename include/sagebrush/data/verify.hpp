#pragma once

// Checksums of a prepared dataset's files. Not in the umbrella header, because it needs zlib.

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/data/dataset_files.hpp"
#include "sagebrush/data/manifest.hpp"

namespace sagebrush {
namespace detail {

/// Takes the CRC-32 of one file after another, and reports progress through them all.
class Checksummer {
 public:
  Checksummer(std::span<const ListedFile> files,
              FunctionRef<void(std::size_t, std::size_t)> progress)
      : progress_(progress) {
    for (const ListedFile& file : files) total_ += file.size;
  }

  std::size_t crc_of(const File& file) {
    uLong crc = 0;
    for (std::size_t at = 0, size = file.size(); at < size; at += buffer_.size()) {
      const auto piece = std::span(buffer_).first(std::min(buffer_.size(), size - at));
      file.read(at, piece);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
      progress_(done_ += piece.size(), total_);
    }
    return crc;
  }

 private:
  FunctionRef<void(std::size_t, std::size_t)> progress_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(KiB(256));
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

/// Writes the manifest of a folder that is otherwise complete, with a checksum of each file in it.
inline void seal_dataset(const std::filesystem::path& folder, Manifest manifest,
                         FunctionRef<void(std::size_t, std::size_t)> progress) {
  std::vector<ListedFile>& files = manifest.files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    files.push_back({entry.path().filename(), File(entry.path()).size()});
  if (error) fail_io(folder, "list it", error.value());
  std::sort(files.begin(), files.end(),
            [](const ListedFile& a, const ListedFile& b) { return a.name < b.name; });
  Checksummer checksummer(files, progress);
  for (ListedFile& file : files) file.crc = checksummer.crc_of(File(folder / file.name));
  write_manifest(folder, manifest);
}

}  // namespace detail

/// Reads every file of a prepared dataset, and throws an error that names each one that is not as
/// import wrote it. Returns the number of files. `on_progress` hears of bytes.
inline std::size_t verify_dataset(
    const std::filesystem::path& folder,
    const std::function<void(std::size_t done, std::size_t total)>& on_progress = {}) {
  using detail::text;
  const std::optional<detail::Manifest> manifest = detail::read_manifest(folder);
  if (!manifest || manifest->files.empty()) {
    detail::fail(folder, ": it has no checksums, since ",
                 manifest ? "an older Sagebrush prepared it" : "import did not prepare it",
                 "; import it to get them");
  }
  const auto progress = [&](std::size_t done, std::size_t total) {
    if (on_progress) on_progress(done, total);
  };
  detail::Checksummer checksummer(manifest->files, progress);
  std::string damage;
  for (const auto& [name, size, crc] : manifest->files) {
    const std::filesystem::path path = folder / name;
    if (!detail::is_present(path)) {
      damage += text(name, " is missing; ");
    } else if (const detail::File file(path); file.size() != size) {
      damage += text(name, " has ", file.size(), " bytes, not ", size, "; ");
    } else if (checksummer.crc_of(file) != crc) {
      damage += text(name, " does not match its checksum; ");
    }
  }
  if (!damage.empty()) detail::fail(folder, ": ", damage, "copy or import the dataset again");
  return manifest->files.size();
}

}  // namespace sagebrush

#pragma once

// Checksums of a prepared dataset's files.

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/thread_pool.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/data/manifest.hpp"

namespace sagebrush::detail {

/// Takes the CRC-32 of one file after another, and reports progress through them all. Threads take
/// stretches of a file, whose checksums are then combined.
class Checksummer {
 public:
  Checksummer(std::span<const ListedFile> files,
              FunctionRef<void(std::size_t, std::size_t)> progress)
      : progress_(progress),
        total_(bytes_of(files)),
        pool_(total_ <= stretch ? 1 : std::min<std::size_t>(usable_cores(), 4)),
        buffers_(pool_.size() * piece) {}

  std::size_t crc_of(const File& file) {
    uLong crc = 0;
    std::array<uLong, 16> parts{};
    for (std::size_t at = 0, size = file.size(); at < size; at += parts.size() * stretch) {
      const std::size_t count = std::min(parts.size(), ceil_div(size - at, stretch));
      const auto length = [&](std::size_t i) {
        return std::min(stretch, size - at - (i * stretch));
      };
      pool_.run_fallible(count, [&](std::size_t i, std::size_t thread) {
        parts.at(i) = crc_of(file, at + (i * stretch), length(i), thread);
      });
      for (std::size_t i = 0; i < count; ++i) {
        crc = crc32_combine(crc, parts.at(i), static_cast<z_off_t>(length(i)));
        progress_(done_ += length(i), total_);
      }
    }
    return crc;
  }

 private:
  static constexpr std::size_t stretch = MiB(2);
  static constexpr std::size_t piece = KiB(128);

  static std::size_t bytes_of(std::span<const ListedFile> files) {
    std::size_t bytes = 0;
    for (const ListedFile& file : files) bytes += file.size;
    return bytes;
  }

  uLong crc_of(const File& file, std::size_t start, std::size_t length, std::size_t thread) {
    uLong crc = 0;
    for (std::size_t at = 0; at < length; at += piece) {
      const auto bytes = std::span(buffers_).subspan(thread * piece, std::min(piece, length - at));
      file.read(start + at, bytes);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    }
    return crc;
  }

  FunctionRef<void(std::size_t, std::size_t)> progress_;
  std::size_t total_;
  std::size_t done_ = 0;
  ThreadPool pool_;
  std::vector<std::byte> buffers_;  ///< A piece for each thread.
};

/// Keeps import from giving new checksums to a damaged folder.
inline void check_source_checksums(const std::filesystem::path& folder, const Manifest& manifest,
                                   FunctionRef<void(std::size_t, std::size_t)> progress) {
  Checksummer checksummer(manifest.files, progress);
  for (const ListedFile& listed : manifest.files) {
    const std::optional<File> file = open_if_as_imported(folder, listed);
    if (file && checksummer.crc_of(*file) != listed.crc) fail_checksum(file->path());
  }
}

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

/// See verify_dataset().
inline std::size_t verify_checksums(const std::filesystem::path& folder,
                                    FunctionRef<void(std::size_t, std::size_t)> progress) {
  const std::optional<Manifest> manifest = read_manifest(folder);
  if (!manifest) {
    fail(folder, ": it has no checksums, since import did not prepare it; import it to get them");
  }
  Checksummer checksummer(manifest->files, progress);
  std::string damage;
  for (const auto& [name, size, crc] : manifest->files) {
    const std::filesystem::path path = folder / name;
    if (!is_present(path)) {
      damage += text(name, " is missing; ");
    } else if (const File file(path); file.size() != size) {
      damage += text(name, " has ", file.size(), " bytes, not ", size, "; ");
    } else if (checksummer.crc_of(file) != crc) {
      damage += text(name, " does not match its checksum; ");
    }
  }
  if (!damage.empty()) fail(folder, ": ", damage, "copy or import the dataset again");
  return manifest->files.size();
}

}  // namespace sagebrush::detail

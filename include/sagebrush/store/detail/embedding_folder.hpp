#pragma once

// A saved embedding table is a folder: a manifest, and an .npy of `[rows, width]` floats for the
// values and for each array of the optimizer's state.

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/store/detail/row_writer.hpp"
#include "sagebrush/store/embedding_optimizers.hpp"

namespace sagebrush::detail {

/// All of a table but its rows.
struct EmbeddingHeader {
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  std::uint64_t steps = 0;
  SparseRule rule{};

  std::size_t arrays() const { return 1 + rule.states(); }
  std::size_t record_size() const { return arrays() * width; }
};

/// The manifest, as it lies in its file.
struct EmbeddingManifest {
  static constexpr std::string_view expected_magic = "SBEMBEDS";
  static constexpr std::uint32_t latest = 1;
  using RuleWords = std::array<std::uint32_t, 5>;

  static EmbeddingManifest of(const EmbeddingHeader& header) {
    EmbeddingManifest manifest{.rule = std::bit_cast<RuleWords>(header.rule),
                               .rows = header.rows,
                               .width = header.width,
                               .steps = header.steps};
    expected_magic.copy(manifest.magic.data(), manifest.magic.size());
    return manifest;
  }

  EmbeddingHeader header() const { return {rows, width, steps, std::bit_cast<SparseRule>(rule)}; }

  std::array<char, 8> magic{};
  std::uint32_t version = latest;
  RuleWords rule{};
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  std::uint64_t steps = 0;
};

/// The manifest, and then the arrays in a record's order.
inline constexpr std::array<std::string_view, 4> embedding_names = {"manifest.bin", "values.npy",
                                                                    "square.npy", "mean.npy"};

/// Writes a table's records in order. The folder appears, or is replaced, at commit().
class EmbeddingWriter {
 public:
  EmbeddingWriter(const std::filesystem::path& path, const EmbeddingHeader& header)
      : header_(header),
        folder_(resolved(path),
                {embedding_names, EmbeddingManifest::expected_magic, "save", "a table"}, true) {
    for (std::size_t k = 0; k < header.arrays(); ++k) {
      files_.emplace_back(folder_.draft() / embedding_names.at(1 + k), DType::float32,
                          Extents{header.rows, header.width});
    }
  }

  void write(std::size_t first, Rows<const float> records) {
    const std::size_t width = header_.width;
    std::vector<float> array(records.count * width);
    for (std::size_t k = 0; k < files_.size(); ++k) {
      for (std::size_t i = 0; i < records.count; ++i)
        std::copy_n(&records[i][k * width], width, &array[i * width]);
      files_[k].write(first, std::as_bytes(std::span(array)));
    }
  }

  void commit() {
    for (RowWriter& file : files_) {
      file.check_complete();
      file.commit();
    }
    AtomicFile(folder_.draft() / embedding_names[0])
        .commit(Checksummed<EmbeddingManifest>::of(EmbeddingManifest::of(header_)).bytes());
    folder_.commit();
  }

 private:
  EmbeddingHeader header_;
  DraftFolder folder_;
  std::deque<RowWriter> files_;
};

/// Checks a saved table when it opens it, and reads its records.
class EmbeddingReader {
 public:
  explicit EmbeddingReader(const std::filesystem::path& path) {
    if (!file_starts_with(path / embedding_names[0], EmbeddingManifest::expected_magic)) {
      check_not_half_replaced(path);
      fail(path, ": this is not a saved embedding table, a folder with a valid ",
           embedding_names[0], "; check the path, or copy it again");
    }
    const File folder(path, O_RDONLY | O_DIRECTORY);
    header_ = read_header(File(path / embedding_names[0]));
    for (std::size_t k = 0; k < header_.arrays(); ++k) open(path / embedding_names.at(1 + k));
    if (File(path, O_RDONLY | O_DIRECTORY).status().st_ino != folder.status().st_ino) {
      fail(path, ": a save replaced it while it was being opened; open it again");
    }
  }

  const EmbeddingHeader& header() const { return header_; }

  void read(std::size_t first, Rows<float> records) const {
    const std::size_t width = header_.width;
    std::vector<float> array(records.count * width);
    for (std::size_t k = 0; k < files_.size(); ++k) {
      files_[k].read(first * width, std::span(array));
      for (std::size_t i = 0; i < records.count; ++i)
        std::copy_n(&array[i * width], width, &records[i][k * width]);
    }
  }

 private:
  static EmbeddingHeader read_header(const File& file) {
    // The version is read alone, since another version's manifest may have another length.
    std::uint32_t version = 0;
    file.read(offsetof(EmbeddingManifest, version), std::as_writable_bytes(std::span(&version, 1)));
    if (version != EmbeddingManifest::latest) {
      fail(file.path(), ": this table has version ", version, ", and only version ",
           EmbeddingManifest::latest, " is known; use a newer Sagebrush");
    }
    Checksummed<EmbeddingManifest> stored;
    file.read(0, stored.writable_bytes());
    const EmbeddingHeader header = stored.fields.header();
    if (!stored.intact() || header.rule.kind > SparseRule::Kind::rmsprop) {
      fail(file.path(), ": the manifest is damaged; copy the folder again");
    }
    return header;
  }

  void open(const std::filesystem::path& path) {
    const NpyHeader& found = files_.emplace_back(path).header();
    const Extents shape{header_.rows, header_.width};
    if (found.shape != shape || found.fortran_order) {
      fail(path, ": the array is ", shape_text(found.shape),
           found.fortran_order ? " in Fortran order" : "", ", but the table is ", shape_text(shape),
           " in C order; copy the whole folder again");
    }
  }

  EmbeddingHeader header_;
  std::vector<NpyReader> files_;
};

}  // namespace sagebrush::detail

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/io/detail/row_sorter.hpp"

namespace sagebrush::detail {

/// A CSR, CSC or COO matrix whose parts are arrays of one file, as scipy.sparse.save_npz writes
/// them. The parts of a matrix called `adj` start with `adj_`, `adj.`, `adj/` or `adj_matrix.`.
class SparseMatrix {
 public:
  /// Gets some entries, as they are stored: duplicates and zeros too. All lie within the shape.
  using Visitor =
      FunctionRef<void(std::span<const std::uint64_t> rows, std::span<const std::uint64_t> columns,
                       std::span<const double> values)>;

  /// Whether `file` has such a matrix. The one that save_npz writes has no name.
  static bool is_in(const ArrayFile& file, std::string_view name = {}) {
    return prefix_of(file, name).has_value();
  }

  explicit SparseMatrix(const ArrayFile& file, std::string_view name = {})
      : SparseMatrix(file, required_prefix(file, name), name) {}

  const std::filesystem::path& path() const { return path_; }
  std::size_t rows() const { return shape_[0]; }
  std::size_t columns() const { return shape_[1]; }
  std::size_t size() const { return values_.size(); }  ///< Its entries.

  /// Goes through the entries, a few thousand at a time.
  void scan(Visitor visit) const {
    std::vector<std::uint64_t> major;
    std::vector<std::uint64_t> minor;
    std::vector<double> values;
    Lines lines(*this);
    for (std::size_t first = 0; first < size(); first += chunk) {
      const std::size_t count = std::min(chunk, size() - first);
      major.resize(count);
      if (format_ == "coo") {
        major_.read(first, std::span(major));
      } else {
        for (std::size_t i = 0; i < count; ++i) major[i] = lines.line_of(first + i);
      }
      read_entries(first, count, minor, values);
      const auto& row = format_ == "csc" ? minor : major;
      const auto& column = format_ == "csc" ? major : minor;
      for (std::size_t i = 0; i < count; ++i) check_entry(row[i], column[i]);
      visit(row, column, values);
    }
  }

  /// The matrix with its zeros written out, and its duplicates summed: float64 if its values need
  /// that, or else float32. A CSC or COO matrix is first sorted by row, in a scratch file.
  Array dense() const {
    if (element_count(shape_) > GiB(1024)) {
      fail(path_, ": written out, ", shape_text(shape_), " passes the limit of 2^40 values; ",
           "reduce its columns first");
    }
    const NpyType type = values_.type();
    const SparseMatrix csr = format_ == "csr" ? *this : by_rows();
    return type.size <= 2 || type == NpyType::of<float>() ? csr.dense_as<float>()
                                                          : csr.dense_as<double>();
  }

 private:
  static constexpr std::size_t chunk = 1U << 13U;

  /// Walks `indptr`, to find the row or column that has each entry.
  class Lines {
   public:
    explicit Lines(const SparseMatrix& matrix) : matrix_(matrix) {}

    /// Entries must be asked for in order.
    std::size_t line_of(std::size_t entry) {
      while (end_ <= entry) {
        if (next_ % chunk == 0) {
          ends_.resize(std::min(chunk, matrix_.major_.size() - 1 - next_));
          matrix_.major_.read(next_ + 1, std::span(ends_));
        }
        const std::size_t end = ends_[next_++ % chunk];
        if (end < end_ || end > matrix_.size()) matrix_.damaged("its indptr does not ascend");
        end_ = end;
      }
      return next_ - 1;
    }

   private:
    const SparseMatrix& matrix_;
    std::vector<std::uint64_t> ends_;
    std::size_t next_ = 0;
    std::size_t end_ = 0;
  };

  SparseMatrix(const ArrayFile& file, const std::string& prefix, std::string_view name)
      : path_(name.empty() ? text(file.path()) : text(file.path(), "[", printable(name), "]")),
        scratch_(file.scratch()),
        memory_(file.memory()),
        format_(format_of(file, prefix)),
        major_(file.open(prefix + (format_ == "coo" ? "row" : "indptr"))),
        minor_(file.open(prefix + (format_ == "coo" ? "col" : "indices"))),
        values_(file.open(prefix + "data")) {
    const Array shape = file.open(prefix + "shape");
    if (shape.size() != 2) fail(path_, ": it has ", shape.size(), " axes; save a matrix instead");
    shape_ = shape.read_all<std::uint64_t>();
    if (minor_.size() != size() || (format_ == "coo" && major_.size() != size()))
      damaged("its parts differ in length");
    if (format_ == "coo") return;
    const std::size_t lines = format_ == "csr" ? rows() : columns();
    if (major_.size() != saturating_add(lines, 1) || pointer(0) != 0 || pointer(lines) != size())
      damaged("its indptr does not fit its shape and its entries");
  }

  static std::optional<std::string> prefix_of(const ArrayFile& file, std::string_view name) {
    for (const char* joint : {"", "_", ".", "/", "_matrix."}) {
      std::string prefix = text(name, joint);
      const auto has = [&](const char* part) { return file.has(prefix + part); };
      if (has("data") && has("shape") && (has("indptr") || has("row") || has("format")))
        return prefix;
    }
    return std::nullopt;
  }

  static std::string required_prefix(const ArrayFile& file, std::string_view name) {
    if (const auto prefix = prefix_of(file, name)) return *prefix;
    fail(file.path(), ": it has no sparse matrix", name.empty() ? "" : " called ", printable(name),
         "; save one with scipy.sparse.save_npz");
  }

  std::string format_of(const ArrayFile& file, const std::string& prefix) const {
    if (const auto stated = file.sparse_format(prefix + "indptr")) return *stated;
    const std::optional<Blob> member = file.npz_member(prefix + "format");
    if (!member) return file.has(prefix + "row") ? "coo" : "csr";
    // Three letters end the member, as bytes or as UTF-32.
    const std::size_t length = std::min<std::size_t>(member->size(), 12);
    std::string format = member->read_text(member->size() - length, length);
    std::erase(format, '\0');
    format.erase(0, format.size() - std::min<std::size_t>(format.size(), 3));
    if (format == "csr" || format == "csc" || format == "coo") return format;
    fail(path_, ": the sparse format '", printable(format),
         "' is not csr, csc or coo; save matrix.tocsr() instead");
  }

  std::size_t pointer(std::size_t line) const {
    std::uint64_t entry = 0;
    major_.read(line, std::span(&entry, 1));
    return entry;
  }

  void read_entries(std::size_t first, std::size_t count, std::vector<std::uint64_t>& minor,
                    std::vector<double>& values) const {
    minor.resize(count);
    values.resize(count);
    minor_.read(first, std::span(minor));
    values_.read(first, std::span(values));
  }

  void check_entry(std::size_t row, std::size_t column) const {
    if (row >= rows() || column >= columns())
      damaged(text("the entry (", row, ", ", column, ") is outside ", shape_text(shape_)));
  }

  struct Entry {
    std::uint64_t column;
    double value;
  };

  /// Writes the entries by row after `next`, which is where each row starts.
  void sort_entries(const RowSorter::Size& sorting, std::span<std::uint64_t> next,
                    const File& file) const {
    RowSorter sorter(sorting, scratch_);
    scan([&](auto row, auto column, auto value) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        const Entry entry{column[i], value[i]};
        sorter.add(next[row[i]]++, std::as_bytes(std::span(&entry, 1)));
      }
    });
    sorter.finish([&](std::size_t first, std::span<const std::byte> entries) {
      file.write(next.size_bytes() + (first * sizeof(Entry)), entries);
    });
  }

  /// The same matrix as CSR. One pass counts each row's entries, and another puts them in place.
  SparseMatrix by_rows() const {
    // The matrix's own arrays keep some blocks meanwhile.
    const std::size_t held = saturating_add(saturating_mul(rows(), 8), MiB(6));
    const RowSorter::Size sorting{
        size(), sizeof(Entry),
        std::clamp((memory_ - std::min(held, memory_)) / 2, MiB(1), MiB(256))};
    if (saturating_add(held, MiB(1)) > std::min(memory_, usable_memory()) ||
        !sorting.is_feasible()) {
      fail(path_, ": sorting this ", format_, " matrix's ", rows(), " rows needs more than the ",
           "budget leaves; raise it (--memory), or save matrix.tocsr() instead");
    }
    std::vector<std::uint64_t> next(rows() + 1);
    scan([&](auto of_entry, auto, auto) {
      for (const std::uint64_t row : of_entry) ++next[row + 1];
    });
    std::partial_sum(next.begin(), next.end(), next.begin());
    File file = scratch_file(scratch_);
    file.write(0, std::as_bytes(std::span(next)));
    if (size() != 0) sort_entries(sorting, next, file);
    return_freed_memory();

    const std::size_t start = next.size() * 8;
    const Blob sorted(std::move(file));
    const auto field = [&](std::size_t offset, NpyType type) {
      const std::size_t first = std::min(start + offset, sorted.size());
      return Array(sorted.slice(first, sorted.size() - first), type, {size()}, {2});
    };
    SparseMatrix csr = *this;
    csr.format_ = "csr";
    csr.major_ = Array(sorted.slice(0, start), NpyType::of<std::uint64_t>(), {next.size()});
    csr.minor_ = field(offsetof(Entry, column), NpyType::of<std::uint64_t>());
    csr.values_ = field(offsetof(Entry, value), NpyType::of<double>());
    return csr;
  }

  /// Columns of one row, from `first` on.
  template <class T>
  void write_out(std::size_t row, std::size_t first, std::span<T> out) const {
    std::vector<std::uint64_t> places;
    std::vector<double> values;
    const std::size_t start = pointer(row);
    const std::size_t end = pointer(row + 1);
    if (start > end || end > size()) damaged("its indptr does not ascend");
    for (std::size_t entry = start; entry < end; entry += chunk) {
      read_entries(entry, std::min(chunk, end - entry), places, values);
      for (std::size_t i = 0; i < places.size(); ++i) {
        check_entry(row, places[i]);
        if (places[i] - first < out.size()) out[places[i] - first] += static_cast<T>(values[i]);
      }
    }
  }

  template <class T>
  Array dense_as() const {
    const auto read = [matrix = *this](std::size_t offset, std::span<std::byte> out) {
      const std::size_t width = matrix.columns();
      std::vector<T> values(ceil_div((offset % sizeof(T)) + out.size(), sizeof(T)));
      for (std::size_t done = 0, at = offset / sizeof(T); done < values.size();) {
        const std::size_t count = std::min(values.size() - done, width - (at % width));
        matrix.write_out(at / width, at % width, std::span(values).subspan(done, count));
        done += count;
        at += count;
      }
      std::copy_n(&std::as_bytes(std::span(values))[offset % sizeof(T)], out.size(), out.data());
    };
    return {Blob(path_, element_count(shape_) * sizeof(T), read), NpyType::of<T>(), shape_};
  }

  [[noreturn]] void damaged(std::string_view problem) const {
    fail(path_, ": the sparse matrix is damaged: ", problem, "; save it again");
  }

  std::filesystem::path path_;
  std::filesystem::path scratch_;
  std::size_t memory_;
  std::string format_;
  Array major_;  ///< `indptr`, or each entry's row.
  Array minor_;
  Array values_;
  Extents shape_;
};

}  // namespace sagebrush::detail

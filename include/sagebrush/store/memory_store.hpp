#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// A FeatureSource whose rows lie end to end in memory. Copies share the rows.
///
///     MemoryStore vectors(std::move(values), {16});
///     MemoryStore images = MemoryStore::view(pixels, {3, 32, 32});
class MemoryStore {
 public:
  /// Keeps `values`, which are rows of shape `row_shape`.
  template <Element T>
  MemoryStore(std::vector<T> values, Extents row_shape)
      : MemoryStore(std::make_shared<const std::vector<T>>(std::move(values)),
                    std::move(row_shape)) {}

  /// Reads `values` where they are. They must stay there, unchanged, while any copy is in use.
  template <ElementRange Values>
    requires std::ranges::borrowed_range<Values>
  static MemoryStore view(Values&& values, Extents row_shape) {
    const std::span all(std::forward<Values>(values));
    return {std::as_bytes(all), dtype_of<std::ranges::range_value_t<Values>>, std::move(row_shape)};
  }

  /// The same for values whose type is known only at run time. They must be aligned for it.
  /// `owner` is kept until the last copy has gone.
  static MemoryStore view(std::span<const std::byte> bytes, DType dtype, Extents row_shape,
                          std::shared_ptr<const void> owner = nullptr) {
    MemoryStore store(bytes, dtype, std::move(row_shape));
    store.owned_ = std::move(owner);
    return store;
  }

  /// The number of rows.
  std::size_t size() const { return bytes_.size() / row_bytes_; }
  DType dtype() const { return dtype_; }
  std::span<const std::size_t> row_shape() const { return row_shape_; }
  SourceMemory memory() const { return {.resident = bytes_.size()}; }

  /// See FeatureSource. The rows are lent where they lie.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::size_t rows = size();
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= rows) detail::no_such_row("MemoryStore", ids[i], rows);
      addresses[i] = bytes_.data() + (ids[i] * row_bytes_);
    }
  }

 private:
  template <class T>
  MemoryStore(std::shared_ptr<const std::vector<T>> values, Extents row_shape)
      : MemoryStore(std::as_bytes(std::span(*values)), dtype_of<T>, std::move(row_shape)) {
    owned_ = std::move(values);
  }

  MemoryStore(std::span<const std::byte> bytes, DType dtype, Extents row_shape)
      : bytes_(bytes),
        dtype_(dtype),
        row_shape_(std::move(row_shape)),
        row_bytes_(detail::saturating_mul(detail::element_count(row_shape_), size_of(dtype))) {
    if (row_bytes_ != 0 && bytes.size() % row_bytes_ == 0) return;
    detail::fail("MemoryStore: ", bytes.size() / size_of(dtype), " values are not whole rows of ",
                 shape_text(row_shape_), "; give the shape of one row, without the row count");
  }

  std::shared_ptr<const void> owned_;
  std::span<const std::byte> bytes_;
  DType dtype_;
  Extents row_shape_;
  std::size_t row_bytes_;
};

}  // namespace sagebrush

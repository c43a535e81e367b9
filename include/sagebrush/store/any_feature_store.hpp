#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/detail/prefetch.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/mapping.hpp"
#include "sagebrush/store/detail/row_format.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// How a store's rows stand for the nodes' features, where they are not simply those in order.
struct RowEncoding {
  std::vector<NodeId> positions{};  ///< For each node, the place of its row in the file.
  std::vector<float> scales{};      ///< For each channel, a positive factor on its stored values.
};

namespace detail {
struct StoreAccess;
}

/// A mapped file of feature rows whose dtype and shape are known only at run time.
///
/// It is a read-only handle: copies share the map, and every call is thread-safe.
class AnyFeatureStore {
 public:
  /// Opens an .npy file. Reads no rows.
  SAGEBRUSH_OUT_OF_LINE static AnyFeatureStore open(const std::filesystem::path& path) {
    detail::File file = detail::open_finished(path);
    detail::RowFormat format = detail::npy_row_format(file);
    return {std::move(file), std::move(format)};
  }

  /// Opens a file with no header. `shape` is `{rows, ...}`, and must account for every byte.
  SAGEBRUSH_OUT_OF_LINE static AnyFeatureStore open_raw(const std::filesystem::path& path,
                                                        DType dtype, const Extents& shape) {
    detail::File file = detail::open_finished(path);
    detail::RowFormat format = detail::raw_row_format(file, dtype, shape, "given");
    return {std::move(file), std::move(format)};
  }

  /// The same file, read through `encoding`. Ids are then nodes, and no longer places in the file.
  /// Training and gather() apply the scales; views show the stored values.
  AnyFeatureStore decoded(RowEncoding encoding) const {
    const std::size_t channels = Layout::of(0, row_shape()).channels;
    const auto& [positions, factors] = encoding;
    if (!positions.empty() && (positions.size() != size() ||
                               *std::max_element(positions.begin(), positions.end()) >= size())) {
      detail::fail(path(), ": the row order does not fit its ", size(),
                   " rows; prepare the data again");
    }
    const auto usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
    if (!factors.empty() &&
        (factors.size() != channels || !std::all_of(factors.begin(), factors.end(), usable))) {
      detail::fail(path(), ": its ", channels,
                   " channels need a positive scale each; prepare the data again");
    }
    AnyFeatureStore store = *this;
    store.encoding_ = std::make_shared<const RowEncoding>(std::move(encoding));
    return store;
  }

  /// One for each channel, or none.
  std::span<const float> scales() const { return encoding_->scales; }

  /// The place in the file of a node's row. Throws if there is no such node.
  std::size_t position(std::size_t id) const {
    if (id >= size() || id == detail::no_node) detail::no_such_row(path(), id, size());
    return encoding_->positions.empty() ? id : encoding_->positions[id];
  }

  const std::filesystem::path& path() const { return state_->map.file().path(); }
  DType dtype() const { return state_->format.dtype; }
  std::span<const std::size_t> row_shape() const { return state_->format.row_shape; }

  /// The number of rows.
  std::size_t size() const { return state_->format.rows; }

  /// The number of elements in a row.
  std::size_t row_size() const { return row_bytes() / size_of(dtype()); }
  std::size_t row_bytes() const { return state_->row_bytes; }

  /// Throws if the file was written to or cut since it was opened. gather() and lend() call it.
  /// Call it once more before keeping a result that was made from lent rows.
  void check_unchanged() const { state_->map.check_unchanged(); }

  /// See FeatureSource.
  SourceMemory memory() const {
    return {.resident = (encoding_->positions.size() * sizeof(NodeId)) + scales().size_bytes(),
            .mapped = state_->map.size()};
  }
  void drop_pages() const { state_->map.drop_pages(); }

  /// Copies rows `ids` into `out`, in the order given, converting to U. Throws if a value would
  /// not survive: an integer must be exact, and a finite number must stay finite.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    detail::check_gather_room(path(), ids.size(), row_size(), out);
    check_unchanged();
    std::vector<std::byte> copy(state_->is_mapped ? 0 : row_bytes());
    detail::visit_dtype(dtype(), [&]<class T>(T) {
      constexpr std::size_t lookahead = 8;
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (state_->is_mapped && i + lookahead < ids.size())
          detail::prefetch_row(address(ids[i + lookahead]), row_bytes());
        const auto* row = reinterpret_cast<const T*>(fetch(ids[i], copy.data()));
        detail::decode_values(path(), ids[i], row, scales(), out[i]);
      }
    });
    check_unchanged();
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// The same for a type that is known only at run time. `out` must be aligned for it.
  void gather(std::span<const NodeId> ids, DType type, std::span<std::byte> out) const {
    detail::visit_dtype(type, [&]<class U>(U) {
      const std::size_t rows = out.size() / (row_size() * sizeof(U));
      gather(ids, Rows<U>{reinterpret_cast<U*>(out.data()), rows, row_size()});
    });
  }

  /// See FeatureSource. The rows are lent where they lie in the map. Those of a file that takes
  /// over half of what `ulimit -v` allows are copied instead.
  SAGEBRUSH_OUT_OF_LINE void lend(std::span<const NodeId> ids, RowLease& lease) const {
    check_unchanged();
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    if (state_->is_mapped) {
      const std::byte* const first = data();
      for (std::size_t i = 0; i < ids.size(); ++i)
        addresses[i] = first + (position(ids[i]) * row_bytes());
      return;
    }
    std::byte* const copies = lease.staging(ids.size() * row_bytes()).data();
    for (std::size_t i = 0; i < ids.size(); ++i)
      addresses[i] = fetch(ids[i], copies + (i * row_bytes()));
    check_unchanged();
  }

 protected:
  /// The first row in the file, for a view that the user gets.
  const std::byte* exposed_data() const {
    state_->map.expose();
    return data();
  }

 private:
  friend struct detail::StoreAccess;

  const std::byte* data() const { return state_->map.data() + state_->format.data_offset; }

  const std::byte* address(std::size_t row) const { return data() + (position(row) * row_bytes()); }

  /// A row where it lies in the map, or else read into `copy`.
  const std::byte* fetch(std::size_t row, std::byte* copy) const {
    if (state_->is_mapped) return address(row);
    read_row(row, copy);
    return copy;
  }

  /// Copies a row without the map, whose pages would stay resident.
  void read_row(std::size_t row, std::byte* to) const {
    state_->map.file().read(state_->format.data_offset + (position(row) * row_bytes()),
                            {to, row_bytes()});
  }

  struct State {
    State(detail::File file, detail::RowFormat rows)
        : map(std::move(file)),
          format(std::move(rows)),
          row_bytes(format.row_bytes()),
          is_mapped(map.size() <= detail::address_limit() / 2) {
      map.expect_scattered_reads();
    }

    detail::Mapping map;
    detail::RowFormat format;
    std::size_t row_bytes;
    bool is_mapped;  ///< If not, only a view maps the file.
  };

  AnyFeatureStore(detail::File file, detail::RowFormat format)
      : state_(std::make_shared<const State>(std::move(file), std::move(format))) {}

  std::shared_ptr<const State> state_;
  std::shared_ptr<const RowEncoding> encoding_ = std::make_shared<const RowEncoding>();
};

namespace detail {

/// What the library's own readers and writers need of a store, and users do not.
struct StoreAccess {
  static AnyFeatureStore open(File file, RowFormat format) {
    return {std::move(file), std::move(format)};
  }
  static void read_row(const AnyFeatureStore& store, std::size_t row, std::byte* to) {
    store.read_row(row, to);
  }
  static const Mapping& map(const AnyFeatureStore& store) { return store.state_->map; }
  static const RowFormat& format(const AnyFeatureStore& store) { return store.state_->format; }
  static const RowEncoding& encoding(const AnyFeatureStore& store) { return *store.encoding_; }
};

}  // namespace detail

}  // namespace sagebrush

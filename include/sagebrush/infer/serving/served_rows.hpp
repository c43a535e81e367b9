#pragma once

// How a request gets its rows of node or edge features.

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail::serving {

/// Stored rows, and how a model is to read them.
struct ServedRows {
  AnySource source;
  std::size_t first_new = 0;  ///< Ids from this one on stand for the rows that a request brings.
  std::vector<std::size_t> columns{};  ///< The place of each of the model's. Empty: all, in order.
  bool avoids_map = false;             ///< If so, the rows are copied and no page stays resident.

  /// Decides `avoids_map`, and returns the memory that the rows then take.
  std::size_t fit_map_into(std::size_t room) {
    avoids_map = source.memory().mapped > room;
    return avoids_map ? 0 : source.memory().mapped;
  }
};

/// One request's rows. Reused, it stops allocating.
class RequestRows {
 public:
  explicit RequestRows(Budget& budget) : held_(budget, "the requests' rows") {}

  /// The rows `ids`, until release(). `given` holds the request's own rows, as floats.
  StoredRows fetch(const ServedRows& from, std::span<const NodeId> ids,
                   std::span<const float> given) {
    const AnySource& source = from.source;
    // All rows of a batch have one type and one set of scales.
    const bool is_plain = source.dtype() == DType::float32 && source.scales().empty();
    const bool converts = !from.columns.empty() || (!given.empty() && !is_plain);
    Layout layout = Layout::of(ids.size(), source.row_shape());
    if (!from.columns.empty()) layout = {.rows = ids.size(), .channels = from.columns.size()};
    make_room(from, ids.size(), converts ? layout.size() : 0);

    stored_ids_.clear();
    for (const NodeId id : ids) {
      if (id < from.first_new) stored_ids_.push_back(id);
    }
    const std::span<const std::byte* const> stored = lend(from);
    addresses_.resize(ids.size());
    for (std::size_t i = 0, next = 0; i < ids.size(); ++i) {
      const bool is_stored = ids[i] < from.first_new;
      addresses_[i] = is_stored ? stored[next++]
                                : reinterpret_cast<const std::byte*>(
                                      &given[(ids[i] - from.first_new) * source.row_size()]);
      if (!converts) continue;
      const std::span<float> out =
          std::span(floats_).subspan(i * layout.row_size(), layout.row_size());
      convert(addresses_[i], is_stored ? source.dtype() : DType::float32,
              is_stored ? source.scales() : std::span<const float>(), from, out);
      addresses_[i] = reinterpret_cast<const std::byte*>(out.data());
    }
    if (converts) return {addresses_.data(), DType::float32, layout};
    return {addresses_.data(), source.dtype(), layout,
            source.scales().empty() ? nullptr : source.scales().data()};
  }

  /// Rows of one zero each, for a model that reads no features.
  StoredRows blank(std::size_t count) {
    static constexpr float zero = 0;
    held_.resize(std::max(held_.bytes(), count * bytes_per_row));
    addresses_.assign(count, reinterpret_cast<const std::byte*>(&zero));
    return {addresses_.data(), DType::float32, {.rows = count, .channels = 1}};
  }

  void release() noexcept { lease_.release(); }

 private:
  /// Three lists of addresses and one of ids, with room to grow.
  static constexpr std::size_t bytes_per_row =
      RowLease::bytes_per_row + (2 * ((2 * sizeof(void*)) + sizeof(NodeId)));

  /// Charges the buffers before they grow. None of them shrinks.
  void make_room(const ServedRows& from, std::size_t rows, std::size_t floats) {
    const std::size_t copied =
        from.avoids_map ? from.source.row_bytes() : from.source.memory().staging_per_row;
    const std::size_t lists = std::max(list_bytes_, rows * bytes_per_row);
    const std::size_t staging = std::max(staging_bytes_, RowLease::staging_bytes(rows, copied));
    held_.resize(lists + staging + (std::max(floats, floats_.size()) * sizeof(float)));
    list_bytes_ = lists;
    staging_bytes_ = staging;
    if (floats <= floats_.size()) return;
    floats_ = std::vector<float>();  // First, so that the old and the new never add up.
    floats_.resize(floats);
  }

  std::span<const std::byte* const> lend(const ServedRows& from) {
    const AnySource& source = from.source;
    if (!from.avoids_map) {
      source.lend(stored_ids_, lease_);
      return lease_.addresses();
    }
    const std::span<const std::byte*> addresses = lease_.start(stored_ids_.size());
    const std::size_t bytes = source.row_bytes();
    std::byte* const copies = lease_.staging(stored_ids_.size() * bytes).data();
    places_.resize(stored_ids_.size());
    for (std::size_t i = 0; i < places_.size(); ++i)
      addresses[i] = places_[i] = copies + (i * bytes);
    if (const AnyFeatureStore* const file = source.file()) {
      file->check_unchanged();
      for (std::size_t i = 0; i < places_.size(); ++i)
        StoreAccess::read_row(*file, stored_ids_[i], places_[i]);
    } else {
      source.read(stored_ids_, places_);
    }
    return addresses;
  }

  static void convert(const std::byte* row, DType dtype, std::span<const float> scales,
                      const ServedRows& from, std::span<float> out) {
    const std::size_t positions = Layout::of(0, from.source.row_shape()).positions();
    visit_dtype(dtype, [&]<class T>(T) {
      const auto* const values = reinterpret_cast<const T*>(row);
      for (std::size_t k = 0; k < out.size(); ++k) {
        const std::size_t place = from.columns.empty() ? k : from.columns[k];
        if (place == absent_column) {
          out[k] = 0;
          continue;
        }
        out[k] = static_cast<float>(values[place]);
        if (!scales.empty()) out[k] *= scales[place / positions];
      }
    });
  }

  Reservation held_;
  std::size_t list_bytes_ = 0;
  std::size_t staging_bytes_ = 0;
  std::vector<NodeId> stored_ids_;
  RowLease lease_;
  std::vector<std::byte*> places_;
  std::vector<const std::byte*> addresses_;
  std::vector<float> floats_;
};

}  // namespace sagebrush::detail::serving

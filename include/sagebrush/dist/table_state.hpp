#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/dist/detail/routing.hpp"
#include "sagebrush/dist/detail/row_mirrors.hpp"
#include "sagebrush/dist/detail/row_service.hpp"
#include "sagebrush/dist/detail/shared_memory.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/detail/row_table.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/file_reader.hpp"

namespace sagebrush {

enum class ShardLayout : std::uint8_t {
  continuous,   ///< The shards lie end to end in memory that the ranks of one machine share.
  chunked,      ///< Each shard is a region of its own, which the ranks of one machine share.
  distributed,  ///< Each shard is private, and rows travel as messages. Any number of machines.
};

struct ShardOptions {
  ShardLayout layout = ShardLayout::distributed;

  /// The most memory for this rank's shard. A larger one goes to a file in `scratch`, behind a
  /// cache of this size; only the distributed layout allows that. With 0, a shard may take three
  /// quarters of the free budget, and a cache takes half.
  std::size_t memory = 0;
  std::filesystem::path scratch = detail::default_scratch_folder;

  /// In the distributed layout, room for copies of the other ranks' rows of the greatest `heat`.
  std::size_t mirror_bytes = 0;
  /// How much this rank wants each row; see sampled_heat(). It is read only while the table is
  /// made.
  std::span<const float> heat{};

  /// Loading, saving and answering move this much at a time, but no more than a sixteenth of the
  /// free budget, and at least a row.
  std::size_t staging_bytes = MiB(4);
};

namespace detail {

inline constexpr const char* shard_purpose = "the rows of this rank's shard";

/// Sets `row` to `values`, or adds them, in double. Returns the first value that does not fit.
inline std::optional<double> update_row(std::span<std::byte> row, DType dtype,
                                        std::span<const double> values, bool add) {
  return visit_dtype(dtype, [&]<class T>(T) -> std::optional<double> {
    auto* const stored = reinterpret_cast<T*>(row.data());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double value =
          add ? static_cast<double>(static_cast<Arithmetic<T>>(stored[i])) + values[i] : values[i];
      if (!convert(value, stored[i])) return value;
    }
    return std::nullopt;
  });
}

/// A ShardedTable, in bytes.
class TableState {
 public:
  /// Collective. With no `store`, the rows are zeros.
  TableState(Budget& budget, const Ranks& ranks, Ownership ownership, RowFormat format,
             const AnyFeatureStore* store, const ShardOptions& options)
      : budget_(&budget),
        ranks_(ranks.split(0, 0)),
        self_(ranks.rank()),
        ownership_(std::move(ownership)),
        format_(std::move(format)),
        row_bytes_(format_.row_bytes()),
        held_(budget, shard_purpose),
        bases_(static_cast<std::size_t>(ranks.size())) {
    if (store != nullptr) scales_.assign(store->scales().begin(), store->scales().end());
    check(options);
    const std::size_t free = budget.limit() - budget.used();
    piece_rows_ = std::max<std::size_t>(std::min(options.staging_bytes, free / 16) / row_bytes_, 1);
    make_shard(options);
    together(ranks_, [&] {
      if (store != nullptr) load(*store);
    });
    if (ranks_.size() == 1 || options.layout != ShardLayout::distributed) return;
    service_ = std::make_unique<RowService>(budget, ranks_, row_bytes_, piece_rows_,
                                            [this](std::size_t, std::span<const NodeId> rows,
                                                   std::byte* out) { shard_->gather(rows, out); });
    together(ranks_, [&] { make_mirrors(options); });
  }

  Budget& budget() const { return *budget_; }
  const Ranks& ranks() const { return ranks_; }
  const Ownership& ownership() const { return ownership_; }
  const RowFormat& format() const { return format_; }
  std::span<const float> scales() const { return scales_; }
  std::size_t piece_rows() const { return piece_rows_; }
  CacheCounters counters() const { return {hits_.load(), misses_.load()}; }

  /// Null if that rank's shard is empty, or not in memory that this rank can read.
  const std::byte* base(int rank) const { return bases_.at(static_cast<std::size_t>(rank)); }

  /// Whether lend() never has to copy a row.
  bool reaches_all_rows() const { return !service_ && shard_->is_in_memory(); }

  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    std::vector<NodeId> absent;
    std::size_t hits = 0;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto [owner, index] = ownership_.place(ids[i]);
      if (const std::byte* shard = bases_[static_cast<std::size_t>(owner)]) {
        addresses[i] = shard + (index * row_bytes_);
      } else if (addresses[i] = mirrors_ ? mirrors_->find(ids[i]) : nullptr;
                 addresses[i] != nullptr) {
        ++hits;
      } else {
        absent.push_back(ids[i]);
      }
    }
    hits_ += hits;
    if (absent.empty()) return;

    const Route route(ownership_, absent);
    std::byte* const staging = lease.staging(absent.size() * row_bytes_).data();
    fetch(route, staging);
    misses_ += absent.size() - route.of(static_cast<std::size_t>(self_)).size();
    std::vector<std::size_t> next = route.starts;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (addresses[i] != nullptr) continue;
      addresses[i] =
          staging + (next[static_cast<std::size_t>(ownership_.owner(ids[i]))]++ * row_bytes_);
    }
  }

  /// Collective. `values` has a row of `dtype` for each id.
  void update(std::span<const NodeId> ids, const std::byte* values, DType dtype, bool add) {
    if (!agree(ranks_, (2 * static_cast<std::uint64_t>(dtype)) + (add ? 1 : 0))) {
      fail("ShardedTable: the ranks scatter in different ways; make one call, with one type");
    }
    const std::size_t bytes = format_.row_size() * size_of(dtype);
    Route route(ownership_, {});
    together(ranks_, [&] { route = Route(ownership_, ids); });
    const Grouped delivery = deliver(ranks_, route);

    Reservation held(*budget_, "the rows of a scatter");
    std::vector<std::byte> out;
    std::vector<std::byte> in;
    together(ranks_, [&] {
      held.resize((ids.size() + delivery.indices.size()) * bytes);
      out.resize(ids.size() * bytes);
      in.resize(delivery.indices.size() * bytes);
    });
    for (std::size_t k = 0; k < ids.size(); ++k) {
      std::memcpy(&out[k * bytes], values + (route.origins[k] * bytes), bytes);
    }
    move_rows(ranks_, route, out, delivery, in, bytes);

    std::string misfit;
    together(ranks_, [&] { misfit = apply(delivery.indices, in.data(), dtype, add); });
    together(ranks_, [&] {
      fill_mirrors();
      if (!misfit.empty()) fail(misfit);
    });
  }

 private:
  void check(const ShardOptions& options) const {
    together(ranks_, [&] {
      if (ownership_.ranks() != ranks_.size() || ownership_.size() != format_.rows) {
        fail("ShardedTable: the ownership is of ", ownership_.size(), " rows on ",
             ownership_.ranks(), " ranks, but there are ", format_.rows, " on ", ranks_.size(),
             "; make it for these");
      }
      if (options.mirror_bytes != 0 && options.heat.size() != format_.rows) {
        fail("ShardedTable: mirrors need a heat for each of the ", format_.rows,
             " rows, but there are ", options.heat.size(), "; see sampled_heat()");
      }
    });
    const std::string words = text(ownership_.fingerprint(), shape_text(format_.row_shape),
                                   name_of(format_.dtype), " ", static_cast<int>(options.layout));
    if (!agree(ranks_, fnv1a(std::as_bytes(std::span(words))))) {
      fail("ShardedTable: the ranks differ in its ownership, shape, dtype or layout; ",
           "give each the same");
    }
  }

  void make_shard(const ShardOptions& options) {
    RowFormat own = format_;
    own.rows = ownership_.count(self_);
    const std::size_t free = budget_->limit() - budget_->used();
    const std::size_t memory = options.memory != 0 ? options.memory : free / 4 * 3;
    if (options.layout == ShardLayout::distributed) {
      together(ranks_, [&] {
        const std::size_t cache = options.memory != 0 ? options.memory : free / 2;
        shard_ = std::make_unique<RowTable>(*budget_, shard_purpose,
                                            RowTableSize{own.rows, row_bytes_, memory, cache},
                                            options.scratch);
      });
      bases_[static_cast<std::size_t>(self_)] = shard_->data();
      return;
    }
    together(ranks_, [&] {
      if (own.bytes() > memory) {
        fail<BudgetError>("ShardedTable: a shard of ", format_bytes(own.bytes()), " may take only ",
                          format_bytes(memory), "; give it more memory, or choose the distributed ",
                          "layout, whose shards can stay on disk");
      }
      held_.resize(own.bytes());
    });
    const bool chunked = options.layout == ShardLayout::chunked;
    const std::size_t whole = self_ == 0 ? format_.bytes() : 0;
    const SharedMemory& shared = shared_.emplace(ranks_, chunked ? own.bytes() : whole);
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      bases_[static_cast<std::size_t>(rank)] =
          chunked ? shared.region(rank) : shared.region(0) + (ownership_.start(rank) * row_bytes_);
    }
    shard_ = std::make_unique<RowTable>(
        *budget_, shard_purpose,
        Rows<std::byte>{bases_[static_cast<std::size_t>(self_)], own.rows, row_bytes_});
  }

  /// Through the page cache if there is room for a window on it, since a machine's ranks share
  /// that.
  void load(const AnyFeatureStore& store) const {
    const std::size_t rows = ownership_.count(self_);
    const std::size_t piece = std::min(piece_rows_, rows);
    const Reservation held(*budget_, "the rows being loaded", piece * row_bytes_);
    std::vector<std::byte> staging(held.bytes());
    const std::size_t free = budget_->limit() - budget_->used();
    FileReaderOptions options{.method = ReadMethod::mmap, .queue_depth = queue_depth_within(free)};
    if (FileReader::bytes_for(options) > free) options.method = ReadMethod::automatic;
    const FileReader reader(*budget_, store, options);
    std::vector<NodeId> ids;
    std::vector<std::byte*> to;
    for (std::size_t first = 0; first < rows; first += piece) {
      ids.resize(std::min(piece, rows - first));
      to.resize(ids.size());
      for (std::size_t i = 0; i < ids.size(); ++i) {
        ids[i] = ownership_.id(self_, first + i);
        to[i] = &staging[i * row_bytes_];
      }
      reader.read(ids, to);
      shard_->write_run(first, std::span(staging).first(ids.size() * row_bytes_));
    }
  }

  void fetch(const Route& route, std::byte* out) const {
    if (service_) {
      service_->fetch(route, out);
    } else {
      shard_->gather(route.indices, out);
    }
  }

  void make_mirrors(const ShardOptions& options) {
    mirrored_ = hottest_remote(ownership_, self_, options.heat, options.mirror_bytes / row_bytes_);
    if (mirrored_.empty()) return;
    mirrored_.shrink_to_fit();
    held_.resize(held_.bytes() + (mirrored_.size() * sizeof(NodeId)));
    mirrors_ = std::make_unique<RowMirrors>(*budget_, mirrored_, format_.rows, row_bytes_);
    fill_mirrors();
  }

  void fill_mirrors() const {
    const std::size_t piece = std::min(piece_rows_, mirrored_.size());
    const Reservation held(*budget_, "the rows being mirrored", piece * row_bytes_);
    std::vector<std::byte> staging(held.bytes());
    for (std::size_t first = 0; first < mirrored_.size(); first += piece) {
      const auto ids =
          std::span(mirrored_).subspan(first, std::min(piece, mirrored_.size() - first));
      const Route route(ownership_, ids);
      fetch(route, staging.data());
      for (std::size_t k = 0; k < ids.size(); ++k) {
        std::memcpy(mirrors_->find(ids[route.origins[k]]), &staging[k * row_bytes_], row_bytes_);
      }
    }
  }

  /// Skips a row that does not fit, and returns a message about the first.
  std::string apply(std::span<const NodeId> indices, const std::byte* values, DType dtype,
                    bool add) const {
    std::string misfit;
    std::vector<std::byte> row(row_bytes_);
    std::vector<double> wide(format_.row_size());
    for (const NodeId index : indices) {
      const std::byte* const given = std::exchange(values, values + (wide.size() * size_of(dtype)));
      if (!add && dtype == format_.dtype) {
        shard_->write_run(index, {given, row_bytes_});
        continue;
      }
      visit_dtype(dtype, [&]<class U>(U) {
        convert(reinterpret_cast<const U*>(given), wide.data(), wide.size());
      });
      if (add) shard_->read_run(index, row);
      if (const std::optional<double> bad = update_row(row, format_.dtype, wide, add); !bad) {
        shard_->write_run(index, row);
      } else if (misfit.empty()) {
        misfit = text("ShardedTable: row ", ownership_.id(self_, index), " would hold ", *bad,
                      ", which ", name_of(format_.dtype),
                      " cannot; scale or round the values, or store a wider type");
      }
    }
    return misfit;
  }

  Budget* budget_;
  Ranks ranks_;
  int self_;
  Ownership ownership_;
  RowFormat format_;
  std::size_t row_bytes_;
  std::vector<float> scales_;
  std::size_t piece_rows_ = 1;

  Reservation held_;
  std::optional<SharedMemory> shared_;
  std::vector<std::byte*> bases_;
  std::unique_ptr<RowTable> shard_;
  std::vector<NodeId> mirrored_;
  std::unique_ptr<RowMirrors> mirrors_;
  std::unique_ptr<RowService> service_;
  mutable std::atomic<std::size_t> hits_ = 0;
  mutable std::atomic<std::size_t> misses_ = 0;
};

}  // namespace detail
}  // namespace sagebrush

#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/feature_source.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

namespace detail {
class TypedRows;
}

/// Holds any FeatureSource, and supplies defaults for the members that a source may leave out.
///
/// Every source converts to it implicitly. It is a read-only handle: copies share the source.
class AnySource {
 public:
  template <class S>
    requires(!std::same_as<S, AnySource> && detail::LendsRows<S>)
  AnySource(S source) {  // NOLINT(google-explicit-constructor, hicpp-explicit-conversions)
    adopt(std::make_shared<const S>(std::move(source)));
  }

  /// The number of rows.
  std::size_t size() const { return size_; }
  DType dtype() const { return dtype_; }
  std::span<const std::size_t> row_shape() const { return row_shape_; }
  std::size_t row_size() const { return detail::element_count(row_shape_); }
  std::size_t row_bytes() const { return row_size() * size_of(dtype_); }
  std::span<const float> scales() const { return scales_; }
  Forecast* forecast() const { return forecast_; }
  bool on_device() const { return on_device_; }
  const SourceMemory& memory() const { return memory_; }

  /// Whether the rows only stand in for features that the nodes do not have, as NoFeatures' do.
  bool is_blank() const { return is_blank_; }

  /// The plain file store that it holds, or null if it holds another kind of source.
  const AnyFeatureStore* file() const { return file_; }

  /// For the library: null unless it is a dataset's whose node types each have their own source.
  const detail::TypedRows* typed() const { return typed_; }

  /// The file that the rows come from. Empty if there is none.
  std::filesystem::path path() const {
    return path_ != nullptr ? path_(source_.get()) : std::filesystem::path();
  }

  /// What messages call it: its path, or else "the features".
  std::string name() const { return path().empty() ? "the features" : path().native(); }

  /// Whether both are copies of one source.
  bool is_same(const AnySource& other) const { return identity_ == other.identity_; }

  CacheCounters counters() const {
    return counters_ != nullptr ? counters_(source_.get()) : CacheCounters();
  }

  /// Throws if the source can tell that its rows have changed since it was opened.
  void check_unchanged() const {
    if (check_unchanged_ != nullptr) check_unchanged_(source_.get());
  }

  /// See FeatureSource.
  void drop_pages() const {
    if (drop_pages_ != nullptr) drop_pages_(source_.get());
  }

  /// See FeatureSource.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    lend_(source_.get(), ids, lease);
    if (lease.addresses().size() != ids.size()) {
      detail::fail("a feature source lent ", lease.addresses().size(), " rows for ", ids.size(),
                   " ids; its lend() must start a lease with one for each");
    }
  }

  /// Copies the stored bytes of row `ids[i]` to `to[i]`, which is in the host's memory.
  void read(std::span<const NodeId> ids, std::span<std::byte* const> to) const {
    if (read_ != nullptr) {
      read_(source_.get(), ids, to);
      return;
    }
    if (on_device_) {
      detail::fail(name(), ": the rows are on a device, and the host needs to see some; give the ",
                   "source a read() member that copies rows to the host");
    }
    RowLease lease;
    lend(ids, lease);
    for (std::size_t i = 0; i < ids.size(); ++i)
      std::memcpy(to[i], lease.addresses()[i], row_bytes());
  }

  /// Copies rows `ids` into `out`, converted to U and scaled as a store's gather() does it. It
  /// reads one row at a time and leaves none resident, so it suits a few rows.
  template <Element U>
  void gather(std::span<const NodeId> ids, Rows<U> out) const {
    const std::string source = name();
    detail::check_gather_room(source, ids.size(), row_size(), out);
    std::vector<std::byte> stored(row_bytes());
    std::byte* const to = stored.data();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= size_) detail::no_such_row(source, ids[i], size_);
      if (file_ != nullptr) {
        detail::StoreAccess::read_row(*file_, ids[i], to);
      } else {
        read(ids.subspan(i, 1), {&to, 1});
      }
      detail::decode_values(source, ids[i], to, dtype_, out[i], scales_);
    }
  }

  /// The same, into a new vector.
  template <Element U>
  std::vector<U> gather(std::span<const NodeId> ids) const {
    return detail::gather_to_vector<U>(*this, ids);
  }

  /// A copy that charges the source's mapped pages to `budget`, which must outlive it. When the
  /// last such copy goes, the pages are dropped and stop counting as the process's.
  AnySource charged_to(Budget& budget) const {
    AnySource copy = *this;
    if (memory_.mapped == 0) return copy;
    copy.charge_ = std::make_shared<const Charge>(budget, *this);
    copy.memory_.mapped = 0;
    return copy;
  }

 private:
  using Ids = std::span<const NodeId>;
  using Places = std::span<std::byte* const>;

  class Charge {
   public:
    Charge(Budget& budget, const AnySource& rows)
        : source_(rows.source_),
          drop_pages_(rows.drop_pages_),
          held_(budget, "the features", rows.memory_.mapped) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() { drop_pages_(source_.get()); }

   private:
    std::shared_ptr<const void> source_;
    void (*drop_pages_)(const void*);
    Reservation held_;
  };

  template <FeatureSource S>
  void adopt(std::shared_ptr<const S> owned) {
    const S& source = *owned;
    source_ = std::move(owned);
    identity_ = &source;
    size_ = source.size();
    dtype_ = source.dtype();
    row_shape_ = source.row_shape();
    memory_ = {.staging_per_row = row_bytes()};
    if constexpr (requires { source.memory(); }) memory_ = source.memory();
    if constexpr (requires { source.scales(); }) scales_ = source.scales();
    if constexpr (requires { source.forecast(); }) forecast_ = source.forecast();
    if constexpr (requires { source.on_device(); }) on_device_ = source.on_device();
    if constexpr (requires { source.is_blank(); }) is_blank_ = source.is_blank();
    lend_ = [](const void* s, Ids ids, RowLease& lease) { as<S>(s).lend(ids, lease); };
    if constexpr (requires(Ids ids, Places to) { source.read(ids, to); })
      read_ = [](const void* s, Ids ids, Places to) { as<S>(s).read(ids, to); };
    if constexpr (requires { requires std::same_as<decltype(source.counters()), CacheCounters>; })
      counters_ = [](const void* s) { return as<S>(s).counters(); };
    if constexpr (requires { std::filesystem::path(source.path()); })
      path_ = [](const void* s) { return std::filesystem::path(as<S>(s).path()); };
    if constexpr (requires { source.check_unchanged(); })
      check_unchanged_ = [](const void* s) { as<S>(s).check_unchanged(); };
    if constexpr (requires { source.drop_pages(); })
      drop_pages_ = [](const void* s) { as<S>(s).drop_pages(); };
    if constexpr (std::same_as<S, detail::TypedRows>) typed_ = &source;
    if constexpr (std::derived_from<S, AnyFeatureStore>) {
      file_ = &source;
      identity_ = &detail::StoreAccess::encoding(source);  // Only a store's copies share it.
    }
    // Without these two members, no plan can keep the pages out of memory.
    if (drop_pages_ == nullptr || (read_ == nullptr && file_ == nullptr))
      memory_.resident += std::exchange(memory_.mapped, 0);
  }

  template <class S>
  static const S& as(const void* source) {
    return *static_cast<const S*>(source);
  }

  std::shared_ptr<const void> source_;
  std::shared_ptr<const Charge> charge_;
  const void* identity_ = nullptr;
  const AnyFeatureStore* file_ = nullptr;
  const detail::TypedRows* typed_ = nullptr;
  DType dtype_ = DType::float32;
  std::size_t size_ = 0;
  std::span<const std::size_t> row_shape_;
  std::span<const float> scales_;
  SourceMemory memory_;
  Forecast* forecast_ = nullptr;
  bool on_device_ = false;
  bool is_blank_ = false;
  void (*lend_)(const void*, Ids, RowLease&) = nullptr;
  void (*read_)(const void*, Ids, Places) = nullptr;
  CacheCounters (*counters_)(const void*) = nullptr;
  std::filesystem::path (*path_)(const void*) = nullptr;
  void (*check_unchanged_)(const void*) = nullptr;
  void (*drop_pages_)(const void*) = nullptr;
};

namespace detail {

/// Throws if the source's rows are on a device, which `reader` cannot read.
inline void require_host(const AnySource& source, const char* reader) {
  if (!source.on_device()) return;
  fail(reader, " reads rows on the host, but this source's are for a device; give it the store ",
       "that they came from");
}

}  // namespace detail
}  // namespace sagebrush

#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/store/file_reader.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush::detail {

/// A reader and a cache for each node type whose rows are in a file. The caches share one number of
/// bytes.
class TypedCaches {
 public:
  /// The most readers that it has, or else 1.
  static std::size_t count_readers(const TypedRows& rows) {
    return std::max<std::size_t>(mapped_types(rows).size(), 1);
  }

  /// `rows`, with a reader in place of each mapped file, and no caches. Appends to `readers`.
  static TypedRows with_readers(Budget& budget, const TypedRows& rows,
                                const FileReaderOptions& options,
                                std::vector<FileReader>& readers) {
    std::vector<AnySource> sources(rows.sources().begin(), rows.sources().end());
    for (const std::size_t type : mapped_types(rows)) {
      if (const AnyFeatureStore* const file = sources[type].file())
        sources[type] = readers.emplace_back(budget, *file, options);
    }
    return {rows.graph(), std::move(sources)};
  }

  /// A small type is kept whole. The others share the rest of `bytes` by their sizes, but
  /// each gets `batch_rows` rows as far as an equal share allows.
  TypedCaches(Budget& budget, const TypedRows& rows, const FileReaderOptions& options,
              CachePolicy policy, std::size_t bytes, std::size_t batch_rows)
      : graph_(rows.graph()) {
    const TypedRows read = with_readers(budget, rows, options, readers);
    sources_.assign(read.sources().begin(), read.sources().end());
    std::vector<std::size_t> types = mapped_types(rows);
    const auto bytes_for = [&](std::size_t type, std::size_t slots) {
      const AnySource& own = rows.sources()[type];
      return CacheSizes::with_slots(std::min(slots, own.size()), policy, own.row_bytes(),
                                    own.size())
          .bytes(own.row_bytes());
    };
    const auto whole = [&](std::size_t type) { return bytes_for(type, too_large); };
    std::ranges::stable_sort(types, {}, whole);
    double wanted = 0;
    for (const std::size_t type : types) wanted += static_cast<double>(whole(type));
    for (std::size_t i = 0; i < types.size(); ++i) {
      AnySource& source = sources_[types[i]];
      const std::size_t all = whole(types[i]);
      const double part = static_cast<double>(all) / wanted * static_cast<double>(bytes);
      const std::size_t equal = bytes / (types.size() - i);
      const std::size_t least = std::min(bytes_for(types[i], batch_rows), equal);
      const std::size_t share =
          all <= equal / 2
              ? all
              : std::min({all, bytes, std::max(least, static_cast<std::size_t>(part))});
      bytes -= share;
      wanted -= static_cast<double>(all);
      source = caches.emplace_back(budget, source, RowCacheOptions{share, policy});
    }
  }

  TypedRows rows() const { return {graph_, sources_}; }

  std::vector<FileReader> readers;
  std::vector<RowCache> caches;

 private:
  static std::vector<std::size_t> mapped_types(const TypedRows& rows) {
    std::vector<std::size_t> types(rows.sources().size());
    std::iota(types.begin(), types.end(), std::size_t{0});
    std::erase_if(types, [&](std::size_t t) { return rows.sources()[t].memory().mapped == 0; });
    return types;
  }

  Graph graph_;
  std::vector<AnySource> sources_;
};

/// As source_within(), for a source with types.
inline AnySource typed_source_within(Budget& budget, const AnySource& source) {
  const std::size_t free = budget.limit() - budget.used();
  if (source.memory().mapped <= free / 4 * 3) return source.charged_to(budget);
  const std::size_t depth = queue_depth_within(free / TypedCaches::count_readers(*source.typed()));
  return TypedCaches(budget, *source.typed(), {.queue_depth = depth}, CachePolicy::look_ahead,
                     free / 2, too_large)
      .rows();
}

}  // namespace sagebrush::detail

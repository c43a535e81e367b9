#pragma once

#include <cstddef>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/file_reader.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush::detail {

/// Chooses how to read a source when there is no plan. A plain store that leaves a quarter of the
/// free budget is read in place. A larger one is read from the disk, through a cache that leaves
/// half. Any other source is returned as it is.
SAGEBRUSH_OUT_OF_LINE AnySource source_within(Budget& budget, const AnySource& source,
                                              CachePolicy policy = CachePolicy::look_ahead) {
  if (source.file() == nullptr) return source;
  const std::size_t free = budget.limit() - budget.used();
  if (source.memory().mapped <= free / 4 * 3) return source.charged_to(budget);
  const FileReader reader(budget, *source.file(), {.queue_depth = queue_depth_within(free)});
  return RowCache(budget, reader,
                  {.bytes = (budget.limit() - budget.used()) / 2, .policy = policy});
}

}  // namespace sagebrush::detail

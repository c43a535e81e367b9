#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/threads.hpp"
#include "sagebrush/data/array_batch.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/batch_copier.hpp"
#include "sagebrush/data/loader.hpp"

namespace sagebrush {

struct ArrayLoaderOptions {
  std::size_t batch_size = 64;  ///< Seeds per batch. A SubgraphSampler ignores the first three.
  bool shuffle = true;
  bool drop_last = false;
  std::size_t workers = 2;  ///< Threads that sample and read. One more copies the batches.
  std::uint64_t seed = 0;   ///< The batches are those of a Loader whose context has this seed.
  /// The budget for the dataset, the cache and the batches in preparation. 0: default_memory().
  std::size_t memory = 0;
  /// The type of the batches' features. By default as stored, or float32 if they are quantised.
  std::optional<DType> dtype{};
};

/// A loader for a model in another library. It needs no Context, and its batches own their arrays.
///
///     ArrayLoader loader(dataset, NeighborSampler(dataset.graph()), dataset.train());
///     loader.start(epoch);
///     while (const std::optional<ArrayBatch> batch = loader.next()) train_on(*batch);
///
/// A batch counts against the budget until next() returns it. Features that do not fit the budget
/// are read through a look-ahead cache, which takes all that the batches leave. It serves one
/// thread at a time.
class ArrayLoader {
 public:
  /// No argument needs to outlive the call.
  ArrayLoader(Dataset dataset, const AnySampler& sampler, std::span<const NodeId> seeds,
              const ArrayLoaderOptions& options = {})
      : dataset_(checked(std::move(dataset), sampler, seeds)),
        budget_(options.memory != 0 ? options.memory : default_memory()),
        held_(budget_, "the graph, the labels and any features in memory",
              dataset_.resident_bytes()),
        copier_(budget_, dataset_, options.dtype),
        source_(choose_source(sampler, seeds, options)),
        loader_(budget_, RandomKey(options.seed), sampler, source_, dataset_.labels(), seeds,
                loader_options(options)) {}

  /// Batches in an epoch.
  std::size_t size() const { return loader_.size(); }
  const Budget& budget() const { return budget_; }
  /// The cache's hits and misses so far. Both are 0 if there is no cache.
  CacheCounters counters() const { return source_.counters(); }

  /// Starts to prepare an epoch's batches, and drops what is left of the epoch before.
  void start(std::uint64_t epoch) {
    thread_.reset();
    ready_.reset();
    error_ = nullptr;
    stopping_ = false;
    const auto stop = [this] { announce([this] { stopping_ = true; }); };
    const std::lock_guard lock(mutex_);
    thread_.emplace().start(1, "loader", [this, epoch](std::size_t) { produce(epoch); }, stop);
    running_ = true;
  }

  /// Waits at most that long, and returns whether next() would now return at once.
  bool wait_for(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [this] { return ready_ || !running_; });
  }

  /// Waits for the next batch. Empty at the epoch's end. If preparing the batch threw, so does
  /// this, and the epoch is over.
  std::optional<ArrayBatch> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return ready_ || !running_; });
    if (!ready_ && error_) std::rethrow_exception(std::exchange(error_, nullptr));
    changed_.notify_all();
    return std::exchange(ready_, std::nullopt);
  }

 private:
  class HostLoader : public Loader {
   public:
    HostLoader(Budget& budget, RandomKey key, const AnySampler& sampler, const AnySource& source,
               std::span<const Label> labels, std::span<const NodeId> seeds,
               const LoaderOptions& options)
        : Loader({budget, key,
                  [](const detail::StageContext& loader) { return detail::usual_stages(loader); }},
                 sampler, source, labels, seeds, options) {}
  };

  static Dataset checked(Dataset dataset, const AnySampler& sampler,
                         std::span<const NodeId> seeds) {
    const auto refuse = [&](const char* cause, const char* cure) {
      detail::fail(dataset.name(), ": ", cause, "; ", cure);
    };
    const std::optional<detail::Expansion> own = sampler.expansion(1);
    const Graph& graph = own ? own->graph : dataset.graph();
    if (dataset.has_types() || graph.types() != nullptr)
      refuse("it has node types, which this loader's batches cannot hold", "train it in a Session");
    if (dataset.num_graphs() != 0)
      refuse("it is a set of graphs, which this loader cannot batch", "train it in a Session");
    if (own && sampler.temporal() == nullptr && (graph.has_times() || dataset.graph().has_times()))
      refuse("it has times, and this sampler would read the future", "use a TemporalSampler");
    if (dataset.edge_features() &&
        detail::GraphAccess::identity(graph).edges.lock() !=
            detail::GraphAccess::identity(dataset.graph()).edges.lock()) {
      refuse("its edge features do not fit the sampler's graph", "sample the dataset's own");
    }
    for (const NodeId seed : seeds) {
      if (seed < dataset.num_nodes()) continue;
      detail::fail(dataset.name(), ": there is no node ", detail::id_text(seed), " among its ",
                   dataset.num_nodes(), "; ids count from 0");
    }
    return dataset;
  }

  LoaderOptions loader_options(const ArrayLoaderOptions& options) const {
    return {.batch_size = options.batch_size,
            .shuffle = options.shuffle,
            .drop_last = options.drop_last,
            .workers = options.workers,
            .edge_features = dataset_.edge_features()};
  }

  /// Samples a few batches to learn their size, and leaves the features what those do not need.
  AnySource choose_source(const AnySampler& sampler, std::span<const NodeId> seeds,
                          const ArrayLoaderOptions& options) {
    const AnySource& source = dataset_.source();
    detail::Schedule schedule(
        sampler, seeds, detail::stream(RandomKey(options.seed), detail::Stream::epochs),
        detail::schedule_options(loader_options(options), sampler, seeds.size(), {}));
    if (source.file() == nullptr) return source;

    const detail::EdgeSource edge_source(dataset_.edge_features(), budget_.limit());
    const std::size_t slots = options.workers + 1;
    std::size_t rows = 0;
    std::size_t batches = 0;
    Sample sample;
    std::vector<NodeId> chosen;
    schedule.set_epoch(0);
    for (std::size_t i = 0; i < std::min<std::size_t>(schedule.parts(), 4); ++i) {
      sampler.sample(schedule.part(i, chosen).request(), sample);
      rows = std::max(rows, sample.nodes().size());
      std::size_t slot = sample.bytes() + (rows * RowLease::bytes_per_row);
      for (const Block& block : sample.blocks())
        slot += block.num_edges() * edge_source.bytes_per_edge();
      batches = std::max(batches, copier_.bytes_for(sample.blocks(), rows) + ((slots + 1) * slot));
    }
    const std::size_t free = budget_.limit() - budget_.used();
    const std::size_t others =
        (batches / 2 * 3) + (free / 16) + edge_source.bytes() +
        detail::schedule_bytes(sampler, seeds, source.size(), options.shuffle);
    const std::size_t room = free - std::min(free, others);
    if (source.memory().mapped <= room) {
      RowLease lease;
      source.lend({}, lease);  // This maps the file, under a lock that a fork() must not find held.
      return source.charged_to(budget_);
    }
    const FileReaderOptions reading{.queue_depth = detail::queue_depth_within(free)};
    const FileReader reader(budget_, *source.file(), reading);
    const std::size_t cache = room - std::min(room, FileReader::bytes_for(reading));
    // A cache that cannot hold the batches in flight would need room to stage their rows as well.
    if (cache < slots * rows * source.row_bytes() / 2 * 3) return reader;
    return RowCache(budget_, reader, {.bytes = cache});
  }

  template <class Change>
  void announce(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void produce(std::uint64_t epoch) {
    std::exception_ptr error;
    try {
      for (const Batch& batch : loader_.epoch(epoch)) {
        {
          std::unique_lock lock(mutex_);
          changed_.wait(lock, [this] { return !ready_ || stopping_; });
          if (stopping_) break;
        }
        ArrayBatch arrays = copier_.copy(batch);
        announce([&] { ready_ = std::move(arrays); });
      }
    } catch (...) {
      error = std::current_exception();
    }
    announce([&] {
      std::swap(error_, error);
      running_ = false;
    });
  }

  Dataset dataset_;
  Budget budget_;
  Reservation held_;
  detail::BatchCopier copier_;
  AnySource source_;
  HostLoader loader_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<ArrayBatch> ready_;
  std::exception_ptr error_;
  bool running_ = false;
  bool stopping_ = false;
  std::optional<detail::Threads> thread_;
};

}  // namespace sagebrush

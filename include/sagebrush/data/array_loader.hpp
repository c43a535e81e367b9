#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/detail/threads.hpp"
#include "sagebrush/data/array_batch.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/batch_copier.hpp"
#include "sagebrush/data/detail/yielding_loader.hpp"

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
/// are read through a look-ahead cache, which gets the rest of the budget, and shrinks if a batch
/// needs the room. It serves one thread at a time.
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
        loader_(budget_, dataset_, copier_, RandomKey(options.seed), sampler, seeds,
                loader_options(options)) {}

  /// Batches in an epoch.
  std::size_t size() const { return loader_.size(); }
  const Budget& budget() const { return budget_; }
  /// The cache's hits and misses so far. Both are 0 if there is no cache.
  CacheCounters counters() const { return loader_.counters(); }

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
    // A graph that was not told its size may count fewer nodes than its dataset.
    const bool is_like_own = graph.num_nodes() == dataset.graph().num_nodes() &&
                             detail::GraphAccess::count_is_inferred(graph);
    if (own && graph.num_nodes() != dataset.num_nodes() && !is_like_own) {
      detail::fail(dataset.name(), ": it has ", dataset.num_nodes(),
                   " nodes, but the sampler's graph has ", graph.num_nodes(),
                   "; sample the dataset's graph, or one with num_nodes = ", dataset.num_nodes());
    }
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

  template <class Change>
  void announce(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void produce(std::uint64_t epoch) {
    std::exception_ptr error;
    try {
      loader_.run(epoch, [&](const Batch& batch) {
        {
          std::unique_lock lock(mutex_);
          changed_.wait(lock, [this] { return !ready_ || stopping_; });
          if (stopping_) return false;
        }
        ArrayBatch arrays = copier_.copy(batch);
        announce([&] { ready_ = std::move(arrays); });
        return true;
      });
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
  detail::YieldingLoader loader_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<ArrayBatch> ready_;
  std::exception_ptr error_;
  bool running_ = false;
  bool stopping_ = false;
  std::optional<detail::Threads> thread_;
};

}  // namespace sagebrush

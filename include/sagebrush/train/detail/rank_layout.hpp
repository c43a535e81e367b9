#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/detail/job_abort.hpp"
#include "sagebrush/dist/detail/pipeline.hpp"
#include "sagebrush/train/detail/fit_settings.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/plan/plan_request.hpp"

namespace sagebrush::detail {

/// For the stages that never read the features: every row is the same byte.
struct BlankSource {
  static constexpr std::size_t width = 1;
  static constexpr std::byte zero{};
  std::size_t rows;

  std::size_t size() const { return rows; }
  static DType dtype() { return DType::uint8; }
  static std::span<const std::size_t> row_shape() { return {&width, 1}; }
  static void lend(std::span<const NodeId> ids, RowLease& lease) {
    for (const std::byte*& address : lease.start(ids.size())) address = &zero;
  }
};

/// A rank's place among those that run fit(), and what they must agree on. Consecutive ranks form
/// a pipeline, which may have one stage.
class RankLayout {
 public:
  /// Collective. Throws on every rank, or on none.
  RankLayout(const AnyTask& task, const Fingerprint& fingerprint, const FitOptions& options,
             RandomKey key)
      : options_(options.parallel),
        sent_before_(options.ranks.bytes_sent()),
        ranks_(options.ranks.split(0, options.ranks.rank())),
        abort_(ranks_) {
    check_same([&](SharedSettings& settings) {
      settings.add_hash("seed", std::array{key.bits(0)});
      add_fit_options(settings, options);
      add_task(settings, task, fingerprint);
    });
    if (stages() == 0 || size() % stages() != 0) {
      fail("fit: ", size(), size() == 1 ? " rank" : " ranks", " cannot form pipelines of ",
           stages(), " stages; start a multiple of the stages");
    }
    if (stages() > 1 && options_.average_every != 0)
      fail("fit: a pipeline's stages sum their gradients at every step; leave the averaging out");
  }

  /// Collective. Throws on every rank if they differ in a setting that `describe` adds, since they
  /// would wait for each other for ever, or learn nonsense. One process alone does not call it.
  void check_same(FunctionRef<void(SharedSettings&)> describe) const {
    if (size() == 1) return;
    SharedSettings settings;
    together(ranks_, [&] { describe(settings); });
    settings.check(ranks_, "fit");
  }

  const Ranks& ranks() const { return ranks_; }
  std::size_t stages() const { return options_.stages; }
  std::size_t stage() const { return rank() % stages(); }
  bool is_last_stage() const { return stage() + 1 == stages(); }
  std::size_t average_every() const { return size() == 1 ? 0 : options_.average_every; }

  /// Collective. The stages of this rank's pipeline.
  Ranks pipeline() const {
    return ranks_.split(static_cast<int>(rank() / stages()), ranks_.rank());
  }

  /// Narrows one process's request to this rank's. If the items `are_nodes`, each goes to the rank
  /// whose shard has it. Other items have several seeds, and so no one owner.
  void assign(PlanRequest& request, bool are_nodes) const {
    request.loader.share = {rank() / stages(), size() / stages()};
    if (options_.shards) use_shards(*options_.shards, request);
    if (!are_nodes) request.loader.share.owner = nullptr;
    const std::size_t usual = stages() == 1 ? 1 : 2 * stages();
    request.least_parts = std::min(options_.micro_batches != 0 ? options_.micro_batches : usual,
                                   request.seeds.size());
    request.least_parts = std::clamp<std::size_t>(request.least_parts, 1, request.share_size());
    if (stage() == 0) return;
    request.source = AnySource(BlankSource{request.features.size()});
    request.loader.transform = {};
  }

  /// Collective. Fixes a batch's parts. All stages must cut alike, so they take the least limits.
  void settle(PlanRequest& request, MemoryPlan& plan) const {
    if (stages() > 1) {
      std::size_t& activations =
          request.accelerator != nullptr ? plan.device.activations : plan.activations;
      for (std::size_t* const limit :
           {&plan.part_size, &plan.part_rows, &plan.part_edges, &activations})
        *limit = all_reduce(ranks_, *limit, [](auto a, auto b) { return std::min(a, b); });
    } else if (request.least_parts == 1) {
      return;
    }
    const std::size_t seeds = std::min(plan.batch_size, request.seeds.size());
    request.loader.part_order = pipeline_order(
        std::max(request.least_parts, ceil_div(seeds, plan.part_size)), stages() - 1 - stage());
  }

  /// Collective. Whether each of these holds on any rank.
  std::array<bool, 3> any(std::array<bool, 3> wishes) const {
    if (size() == 1) return wishes;
    return all_reduce(ranks_, wishes, [](const auto& a, const auto& b) {
      return std::array{a[0] || b[0], a[1] || b[1], a[2] || b[2]};
    });
  }

  /// Collective.
  void sum(std::vector<double>& values) const { all_reduce(ranks_, std::span(values)); }

  /// Runs `work`, in which ranks wait for each other. If it throws, the job ends.
  void guard(FunctionRef<void()> work) const {
    if (size() == 1) {
      work();
      return;
    }
    try {
      work();
    } catch (const std::exception& error) {
      abort_.raise(error.what());
    }
  }

  /// Collective. What went `between_devices` has a place only if these ranks are the whole job.
  void report(FitResult& result, std::span<const std::uint64_t> between_devices) const {
    std::vector<std::uint64_t> sent = ranks_.bytes_sent();
    for (std::size_t to = 0; to < sent.size(); ++to) sent[to] -= sent_before_[to];
    if (between_devices.size() == sent.size()) {
      for (std::size_t to = 0; to < sent.size(); ++to) sent[to] += between_devices[to];
    }
    const std::vector<std::uint64_t> all = all_gather(ranks_, sent);
    for (std::size_t from = 0; from < size(); ++from) {
      const auto row = std::span(all).subspan(from * sent.size(), sent.size());
      result.bytes_sent.emplace_back(row.begin(), row.end());
    }
  }

 private:
  std::size_t rank() const { return static_cast<std::size_t>(ranks_.rank()); }
  std::size_t size() const { return static_cast<std::size_t>(ranks_.size()); }

  void use_shards(const AnyShards& shards, PlanRequest& request) const {
    const AnySource& rows = shards.source;
    if (shards.ranks != size() || rows.size() != request.features.size() ||
        Layout::of(1, rows.row_shape()) != Layout::of(1, request.features.row_shape())) {
      fail("fit: the shards have ", rows.size(), " rows of ", shape_text(rows.row_shape()), " on ",
           shards.ranks, " ranks, but there are ", request.features.size(), " of ",
           shape_text(request.features.row_shape()), " on ", size(),
           "; load the dataset's on these ranks");
    }
    request.source = rows;
    request.loader.share.owner = [owner = shards.owner, stages = stages()](NodeId seed) {
      return owner(seed) / stages;
    };
  }

  const ParallelOptions& options_;
  std::vector<std::uint64_t> sent_before_;
  Ranks ranks_;
  JobAbort abort_;
};

}  // namespace sagebrush::detail

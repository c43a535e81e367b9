#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/infer/serving/served_data.hpp"
#include "sagebrush/infer/serving/served_model.hpp"
#include "sagebrush/infer/serving/worker_pool.hpp"

namespace sagebrush::detail::serving {

/// All that the copies of a Predictor share. Thread-safe.
///
/// Requests run side by side. One that finds no room in the budget waits for the others to end,
/// frees every worker, and runs alone. So whether a request fits does not depend on the traffic.
class Server {
 public:
  Server(const SavedModel& saved, MakeOwnModel make, std::size_t memory, std::vector<int> fanouts,
         std::uint64_t seed)
      : model_(saved, std::move(make), memory, std::move(fanouts), seed),
        room_(budget().limit() - budget().used()),
        held_(budget(), "the graph and the features") {}

  const ServedModel& model() const { return model_; }
  Budget& budget() { return model_.ctx.budget(); }

  std::vector<std::string> warnings() {
    const std::lock_guard lock(update_mutex_);
    return data_->warnings;
  }

  void set_dataset(const Dataset& dataset) {
    const std::lock_guard lock(update_mutex_);
    auto data = std::make_unique<const ServedData>(model_, dataset, room_, data_.get());
    Turn turn(pool_, Access::exclusive);
    if (data->bytes > held_.bytes() + (budget().limit() - budget().used())) turn.free_memory();
    held_.resize(data->bytes);
    data_.swap(data);  // The old one is destroyed after the turn has ended.
  }

  void score(std::span<const NodeId> nodes, std::span<float> out) {
    check_room(nodes.size(), out);
    const std::size_t width = model_.outputs();
    std::size_t piece = std::min(nodes.size(), largest_piece);
    std::size_t done = 0;
    const auto attempt = [&](Turn& turn) {
      for (const NodeId node : nodes) data_->check_node(node);
      for (std::size_t count = 0; done < nodes.size(); done += count) {
        count = std::min(piece, nodes.size() - done);
        turn.worker(model_).score(*data_, nodes.subspan(done, count),
                                  out.subspan(done * width, count * width));
      }
    };
    if (fits_beside_others(attempt)) return;
    Turn turn(pool_, Access::exclusive);
    turn.free_memory();
    // A worker keeps what earlier pieces needed, so only a fresh one shows that a node cannot fit.
    for (std::size_t start = done; !fits(turn, attempt); start = done) {
      if (done != start) continue;
      if (piece == 1) refuse(text("node ", nodes[done]));
      piece /= 2;
    }
  }

  void score(const NewNode& node, std::span<float> out) {
    check_room(1, out);
    const auto attempt = [&](Turn& turn) {
      data_->check(node, model_.embedding_width());
      turn.worker(model_).score(*data_, node, out);
    };
    if (fits_beside_others(attempt)) return;
    Turn turn(pool_, Access::exclusive);
    turn.free_memory();
    if (!fits(turn, attempt)) refuse("the new node");
  }

 private:
  using Turn = WorkerPool::Turn;
  using Access = WorkerPool::Access;

  /// The most nodes in one pass. It bounds what a long request leaves a worker holding.
  static constexpr std::size_t largest_piece = 128;

  template <class Attempt>
  static bool fits(Turn& turn, const Attempt& attempt) {
    try {
      attempt(turn);
      return true;
    } catch (const BudgetError&) {
      turn.free_memory();
      return false;
    }
  }

  template <class Attempt>
  bool fits_beside_others(const Attempt& attempt) {
    Turn turn(pool_, Access::shared);
    return fits(turn, attempt);
  }

  void check_room(std::size_t nodes, std::span<const float> out) const {
    const std::size_t width = model_.outputs();
    if (out.size() == nodes * width) return;
    fail("Predictor: there is room for ", out.size(), " outputs, but the model gives ", width,
         " for each of ", nodes, " nodes; give room for ", nodes * width);
  }

  [[noreturn]] void refuse(const std::string& node) {
    fail<BudgetError>(data_->name, ": the neighbourhood of ", node, " does not fit the ",
                      format_bytes(room_ - held_.bytes()), " that the budget of ",
                      format_bytes(budget().limit()),
                      " leaves for requests; give the predictor lower fanouts, or more memory");
  }

  ServedModel model_;
  std::size_t room_;  // What the model leaves of the budget.
  Reservation held_;
  std::mutex update_mutex_;
  std::unique_ptr<const ServedData> data_;  // Changed with that mutex and an exclusive turn.
  WorkerPool pool_;
};

}  // namespace sagebrush::detail::serving

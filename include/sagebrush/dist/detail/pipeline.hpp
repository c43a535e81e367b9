#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/phase.hpp"
#include "sagebrush/dist/detail/comm_thread.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// The order in which a stage with `later` stages after it takes a batch's parts: it keeps one on
/// its way for each of those, and otherwise alternates forward and backward passes, so that its
/// memory does not grow with the parts (Narayanan et al., 2021). The last takes both at one go.
inline std::vector<std::size_t> pipeline_order(std::size_t parts, std::size_t later) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < parts + later; ++i) {
    if (i < parts) order.push_back(i);
    if (later != 0 && i >= later) order.push_back(i - later);
  }
  return order;
}

/// A tensor on its way between stages.
struct Parcel {
  struct Header {
    Layout layout{};
    std::uint64_t keys_drawn = 0;  ///< By the stages so far, so that dropout goes on as in one.
    std::size_t bytes = 0;
  };

  Parcel(Budget& budget, const Header& about)
      : header(about), held(budget, "the pipeline's messages", about.bytes), bytes(about.bytes) {}

  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  Header header;
  Reservation held;
  std::vector<std::byte> bytes;
};

/// One rank's stage of a pipeline. Every stage samples the same parts for itself, so only
/// activations and their gradients travel.
///
/// A stage keeps only a part's input while the later ones work on it, and runs its layers again for
/// the backward pass, as GPipe does (Huang et al., 2019). So it needs one tape at a time.
template <class Ctx>
class PipelineStage {
  using T = typename Ctx::Scalar;
  using R = Real<T>;

 public:
  /// `ranks` are the stages, in order, on a channel of their own.
  PipelineStage(Budget& budget, Ranks ranks, PhaseObserver* observer = nullptr)
      : budget_(budget), observer_(observer), comm_thread_(std::move(ranks)) {}

  /// The most that its messages hold, if a part's input and output have this many `values`.
  static std::size_t host_bytes(std::size_t values, std::size_t later) {
    return values * (((later + 1) * sizeof(T)) + (3 * sizeof(R)));
  }

  /// Takes the parts in pipeline_order(). The last stage gives its output to `learn`, which must
  /// run the backward pass.
  void run(Tape<Ctx>& tape, const Batch& part, FunctionRef<Tensor<Ctx>(const Tensor<Ctx>&)> layers,
           FunctionRef<void(const Tensor<Ctx>&)> learn) {
    if (part.seeds.empty()) return;
    const int stage = comm_thread_.ranks().rank();
    const bool is_back = !waiting_.empty() && waiting_.front().first_seed == part.first_seed;
    std::shared_ptr<const Parcel> input;
    if (is_back) {
      input = std::move(waiting_.front().input);
      waiting_.pop_front();
    } else if (stage != 0) {
      input = receive(stage - 1);
    }

    Tensor<Ctx> x = tape.input(part);
    if (input) {
      x = tape.variable(input->header.layout, input->values<T>()).of_nodes(part.nodes);
      while (tape.keys_drawn() < input->header.keys_drawn) tape.next_key();
    }
    const Tensor<Ctx> y = layers(x);
    if (stage + 1 == comm_thread_.ranks().size()) {
      learn(y);
    } else if (is_back) {
      const std::shared_ptr<const Parcel> gradient = receive(stage + 1);
      const InPhase phase(observer_, Phase::backward, part.index);
      tape.backward(y, gradient->values<R>());
    } else {
      send(stage + 1, tape, y.layout(), std::span(y.values().data, y.layout().size()));
      waiting_.push_back({part.first_seed, std::move(input)});
      return;
    }
    if (stage == 0) return;
    const std::vector<R> gradient = x.gradient();
    send(stage - 1, tape, x.layout(), std::span(gradient));
  }

 private:
  struct Waiting {
    std::size_t first_seed = 0;
    std::shared_ptr<const Parcel> input;
  };

  template <class U>
  void send(int to, Tape<Ctx>& tape, const Layout& layout, std::span<const U> values) {
    const InPhase phase(observer_, Phase::exchange);
    const auto parcel = std::make_shared<Parcel>(
        budget_, Parcel::Header{layout, tape.keys_drawn(), values.size_bytes()});
    tape.backend().copy(parcel->bytes.data(), values.data(), values.size_bytes());
    comm_thread_.add([this, to, parcel] {
      const std::vector<Send> sends = {{to, std::as_bytes(std::span(&parcel->header, 1))},
                                       {to, parcel->bytes}};
      comm_thread_.ranks().start(sends, {}).wait();
    });
  }

  std::shared_ptr<const Parcel> receive(int from) const {
    const InPhase phase(observer_, Phase::exchange);
    const auto fill = [&](std::span<std::byte> bytes) {
      const Receive message{from, bytes};
      comm_thread_.ranks().start({}, {&message, 1}).wait();
    };
    Parcel::Header header;
    fill(std::as_writable_bytes(std::span(&header, 1)));
    auto parcel = std::make_shared<Parcel>(budget_, header);
    fill(parcel->bytes);
    return parcel;
  }

  Budget& budget_;
  PhaseObserver* observer_;
  std::deque<Waiting> waiting_;  // The parts that later stages have.
  CommThread comm_thread_;
};

}  // namespace sagebrush::detail

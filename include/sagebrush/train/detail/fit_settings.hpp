#pragma once

// What the ranks of one fit() must agree on. They may differ in all that changes no result: the
// budget, threads, workers, storage and callbacks.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/detail/shared_settings.hpp"
#include "sagebrush/model/detail/spec_fields.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/train/detail/fingerprint.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush::detail {

inline void add_optimizer(SharedSettings& settings, const AdamOptions& adam) {
  settings.add("optimizer", adam.decoupled ? "AdamW" : "Adam");
  settings.add("learning rate", adam.lr);
  settings.add("beta1", adam.beta1);
  settings.add("beta2", adam.beta2);
  settings.add("epsilon", adam.epsilon);
  settings.add("weight decay", adam.weight_decay);
  settings.add("clipping norm", adam.clip_norm);
}

inline void add_optimizer(SharedSettings& settings, const SgdOptions& sgd) {
  settings.add("optimizer", "SGD");
  settings.add("learning rate", sgd.lr);
  settings.add("momentum", sgd.momentum);
  settings.add("weight decay", sgd.weight_decay);
  settings.add("clipping norm", sgd.clip_norm);
}

inline void add_resumed_run(SharedSettings& settings, const TrainingState& state, bool averages) {
  settings.add("resumed step", state.steps);
  settings.add("resumed epoch", state.epoch);
  settings.add("resumed batch", state.batch);
  settings.add_hash("resumed weights", state.parameters);
  settings.add("resumed best epoch", state.best_epoch);
  settings.add("resumed best validation loss", state.val ? text(state.val->loss) : "none");
  settings.add_hash("resumed best weights", state.best_parameters);
  if (averages) return;  // Each rank then has an optimizer of its own.
  for (const auto& [name, value] : state.optimizer.numbers)
    settings.add("resumed optimizer's " + printable(name), value);
  for (const auto& [name, values] : state.optimizer.arrays)
    settings.add_hash("resumed optimizer's " + printable(name), values);
}

inline void add_fit_options(SharedSettings& settings, const FitOptions& options) {
  settings.add("batch size", options.batch_size);
  settings.add("accumulation", options.accumulate);
  settings.add("epochs", options.epochs);
  settings.add("steps", options.steps);
  settings.add("warm-up", options.warmup);
  std::visit([&](const auto& optimizer) { add_optimizer(settings, optimizer); }, options.optimizer);
  settings.add("learning rate's decay", options.schedule.decay);
  settings.add("learning rate's warm-up", options.schedule.warmup);
  settings.add("learning rate's floor", options.schedule.floor);
  settings.add("learning rate's period", options.schedule.period);
  settings.add("learning rate's gamma", options.schedule.gamma);
  settings.add_hash("class weights", options.class_weights);
  settings.add("evaluation", options.evaluate);
  settings.add("patience", options.patience);
  settings.add("keep_best", options.keep_best);
  settings.add("metric for the best epoch", options.select);
  settings.add("auto_balance", options.auto_balance);
  settings.add("transform", static_cast<bool>(options.transform.apply));
  settings.add("transform's shape", shape_text(options.transform.shape));
  settings.add("recorder", options.recorder != nullptr);
  settings.add("stages", options.parallel.stages);
  settings.add("micro-batches", options.parallel.micro_batches);
  settings.add("averaging", options.parallel.average_every);
  settings.add("shards", options.parallel.shards ? options.parallel.shards->ranks : 0);
  settings.add("run to resume", options.resume ? "given" : "none");
  if (options.resume)
    add_resumed_run(settings, *options.resume, options.parallel.average_every != 0);
}

inline void add_task(SharedSettings& settings, const AnyTask& task,
                     const Fingerprint& fingerprint) {
  const Dataset& dataset = task.dataset();
  settings.add("number of nodes", dataset.graph().num_nodes());
  settings.add("number of edges", dataset.graph().num_edges());
  settings.add("features' shape", shape_text(dataset.source().row_shape()));
  settings.add("features' type", dataset.source().dtype());
  settings.add("task", task.kind());
  settings.add("number of classes", dataset.classes());
  settings.add_hash("features' names", dataset.schema().feature_names);
  settings.add_hash("classes' names", dataset.schema().class_names);
  settings.add_hash("training nodes", dataset.train());
  settings.add_hash("validation nodes", dataset.val());
  settings.add_hash("test nodes", dataset.test());
  for (const auto& [part, sum] : fingerprint) settings.add_hash(part, std::array{sum});
}

/// A sampler may be of any type, so it is known by what it draws for a few seeds of a trial batch.
/// It draws for one at a time, which any memory plan has room for.
inline void add_sampler(SharedSettings& settings, const AnySampler& sampler,
                        std::span<const NodeId> seeds, std::size_t batch_size) {
  settings.add("sampler's layers", sampler.layers());
  settings.add("sampler's batches in an epoch", sampler.batches(seeds.size(), batch_size));
  settings.add_hash("sampler or its fanouts", sampler.most_rows_per_seed());
  SampleRequest request;
  std::vector<NodeId> chosen;
  if (sampler.forms_batches()) sampler.choose(request, chosen);
  settings.add_hash("sampler's subgraphs", chosen);
  request.batch = sampler.forms_batches() ? std::span<const NodeId>(chosen)
                                          : seeds.first(std::min(batch_size, seeds.size()));
  Sample sample;
  for (const std::size_t place : evenly_spaced(request.batch.size(), 8)) {
    constexpr const char* name = "sampler or its settings";
    request.seeds = request.batch.subspan(place, 1);
    if (!sampler.graph_offsets().empty()) request.piece = {0, 1, 1};  // One node of a graph.
    sampler.sample(request, sample);
    settings.add_hash(name, sample.nodes());
    for (const Block& block : sample.blocks()) settings.add_hash(name, block.edges().sources);
  }
}

inline void add_spec(SharedSettings& settings, ModelSpec spec) {
  spec.checkpointing = false;  // It changes no result.
  for (const auto& [name, value] : fields_of(std::move(spec)))
    settings.add("model's " + name, value);
}

inline void add_scaling(SharedSettings& settings, const char* name, const ChannelScaling& scaling) {
  settings.add_hash(name, scaling.mean());
  settings.add_hash(name, scaling.deviation());
}

template <class Ctx>
void add_context(SharedSettings& settings, Ctx& ctx, bool resumes) {
  settings.add("backend", accelerator_of(ctx) != nullptr ? "a GPU" : "the CPU");
  settings.add("precision", dtype_of<typename Ctx::Scalar>);
  settings.add("loss scaling", ctx.loss_scaler() != nullptr);
  if (ctx.loss_scaler() != nullptr) {
    kernel::LossScaler scaler;
    ctx.backend().copy(&scaler, ctx.loss_scaler(), sizeof(scaler));
    settings.add("loss scale", scaler.scale);
    settings.add("loss scale's growth interval", scaler.growth_interval);
  }
  settings.add("model's number of parameters", ctx.parameters().size());
  add_scaling(settings, "input scaling", ctx.data_record().inputs);
  add_scaling(settings, "edge features' scaling", ctx.data_record().edges);
  add_scaling(settings, "edge weights' scaling", ctx.data_record().edge_weights);
  add_scaling(settings, "target scaling", ctx.data_record().targets);
  if (resumes) return;
  const Reservation held(ctx.budget(), "a copy of the weights", ctx.parameters().size_bytes());
  std::vector<std::byte> weights(held.bytes());
  ctx.backend().copy(weights.data(), ctx.parameters().data(), weights.size());
  settings.add_hash("initial weights", weights);
}

/// All that a model tells of itself. If the run `resumes`, its present weights do not count.
template <Model M>
void add_model(SharedSettings& settings, const M& model, bool resumes) {
  if constexpr (requires { add_spec(settings, model.spec()); }) add_spec(settings, model.spec());
  if constexpr (LayerwiseModel<M>) {
    settings.add("model's layers", model.depth());
    for (std::size_t layer = 0; layer < model.depth(); ++layer) {
      const std::optional<Reduce> reduce = model.neighbor_reduce(layer);
      settings.add_hash("model's aggregation", std::array{reduce ? static_cast<int>(*reduce) : -1});
    }
  }
  if constexpr (requires { model.keeps_history(); })
    settings.add("control variates", model.keeps_history());
  if constexpr (requires { model.named_parameters(); }) {
    std::vector<std::string> names;
    for (const auto& entry : model.named_parameters())
      names.push_back(entry.name + shape_text(entry.shape));
    settings.add_hash("parameters' names or shapes", names);
  }
  add_context(settings, model.context(), resumes);
}

}  // namespace sagebrush::detail

#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/model/detail/embedding_lookup.hpp"
#include "sagebrush/model/detail/graph_degrees.hpp"
#include "sagebrush/model/detail/layer_options.hpp"
#include "sagebrush/model/detail/layer_stack.hpp"
#include "sagebrush/model/detail/typed_layers.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/gat_layer.hpp"
#include "sagebrush/nn/gatv2_layer.hpp"
#include "sagebrush/nn/gin_layer.hpp"
#include "sagebrush/nn/readout.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {

/// The model that a ModelSpec describes.
///
///     const Network model(ctx, spec_for(dataset, {.arch = Arch::gcn}));
///     fit(model, dataset);
///
/// It is a LayerwiseModel, and has `spec()` and `named_parameters()`. Copies share their weights.
/// Its backend must be an EdgeBackend and a SpatialBackend, and for GIN a BatchNormBackend.
template <class Ctx>
class Network : public detail::LayerStack<Ctx> {
 public:
  /// Throws if the spec describes no model, or has a setting that its architecture lacks.
  Network(Ctx& ctx, ModelSpec description)
      : detail::LayerStack<Ctx>(ctx, std::move(description), "Network") {
    if (this->spec().has_types()) {
      add_typed_layers();
      this->add_head();
      return;
    }
    std::size_t width = add_inputs();
    for (const LayerSpec& layer : this->spec().layers) add(layer, std::exchange(width, layer.out));
    choose_readout(width);
    this->add_head();
  }

  /// Tells the model which dataset its batches will come from. GCN takes the graph's degrees here,
  /// and a model with an embedding throws unless the nodes are its own.
  ///
  /// fit(), evaluate() and infer() call it. A hand-written loop must call it before its first step,
  /// and whenever it turns to another dataset. A second call with the same graph costs nothing.
  void attach(const Dataset& dataset) const {
    this->context().data_record().is_attached_for_fit = false;
    if (typed_) {
      attach_types(dataset);
      return;
    }
    if (dataset.has_types()) detail::refuse_untyped_model(dataset.name());
    if (embedding_)
      embedding_->attach(dataset.name(), dataset.graph(), detail::NodeIdentity(dataset));
    if (degrees_) degrees_->attach(dataset.graph(), dataset.num_nodes());
  }
  void attach(const Graph& graph) const {
    this->context().data_record().is_attached_for_fit = false;
    if (typed_) detail::fail("Network::attach: the model has node types; give it the dataset");
    if (embedding_) embedding_->attach("the graph", graph, {graph.num_nodes(), graph});
    if (degrees_) degrees_->attach(graph, graph.num_nodes());
  }

  /// For the library: the embedding, if there is one, which fit() trains and a file holds.
  detail::EmbeddingInput* embedding_input() const { return embedding_.get(); }
  detail::ExternalStates external_states() const {
    return embedding_ ? detail::ExternalStates{embedding_.get()} : detail::ExternalStates();
  }

  /// For the library: the degrees that its GCN layers read. Null if it has none.
  detail::GraphDegrees* graph_degrees() const { return degrees_.get(); }

  /// For the library: null unless it has node types.
  const detail::TypedLayers<Ctx>* typed() const { return typed_.get(); }

  /// Its readout, if that is by attention.
  const std::optional<AttentionReadout<Ctx>>& attention() const { return attention_; }

  /// Returns `spec().as_stack()`, and throws if there is none.
  StackOptions options() const {
    if (std::optional<StackOptions> stack = this->spec().as_stack()) return std::move(*stack);
    detail::fail("Network::options: no StackOptions describe this model; read its spec()");
  }

 private:
  void add_typed_layers() {
    using StandIn = detail::TypedLayerStandIn<Ctx>;
    typed_ = std::make_shared<const detail::TypedLayers<Ctx>>(this->context(), this->spec());
    embedding_ = typed_->embedding;
    this->set_encode([](const Tensor<Ctx>&) -> Tensor<Ctx> { StandIn::refuse(); });
    for (const LayerSpec& layer : this->spec().layers) this->add_layer(StandIn{layer.reduce});
    this->set_all_layers(
        [typed = typed_](const Tensor<Ctx>& x, std::span<const Block> blocks) {
          const detail::TypedBatch* const batch = blocks.front().details().typed;
          if (batch == nullptr) {
            detail::fail("Network: it has node types, but the batch has none; give the loader the ",
                         "source() of a dataset that has them");
          }
          return (*typed)(x.tape(), *batch).of_nodes(blocks.back().nodes());
        },
        typed_->parameters);
  }

  void attach_types(const Dataset& dataset) const {
    detail::check_types(typed_->spec, dataset);
    if (!embedding_) return;
    embedding_->attach(dataset.name(), dataset.graph(),
                       detail::NodeIdentity(dataset).with_rows(typed_->spec.embedding_rows));
  }

  /// Sets up the encode stage, and returns the channels that the first layer receives.
  std::size_t add_inputs() {
    const InputSpec* const stored = this->spec().input(InputKind::features);
    const InputSpec* const learned = this->spec().input(InputKind::embedding);
    const std::size_t channels = stored != nullptr ? add_features(*stored) : 0;
    if (learned == nullptr) return channels;

    Ctx& ctx = this->context();
    embedding_ = std::make_shared<detail::EmbeddingInput>(ctx.budget(), ctx.key(), learned->rows,
                                                          learned->width);
    this->set_encode([embedding = embedding_, encoder = this->encode_stage(),
                      is_alone = stored == nullptr,
                      is_first = learned == &this->spec().inputs.front()](const Tensor<Ctx>& x) {
      if (is_alone) return detail::look_up(*embedding, x, {});
      const Tensor<Ctx> features = encoder ? encoder(x) : x;
      const Tensor<Ctx> rows = detail::look_up(*embedding, x, features.layout().grid);
      return (is_first ? concat(rows, features) : concat(features, rows)).of_nodes(x.nodes());
    });
    return channels + learned->width;
  }

  std::size_t add_features(const InputSpec& stored) {
    if (stored.encoder.channels.empty()) return Layout::of(0, stored.shape).channels;
    return this->add_encoder(Encoder(this->context(), detail::encoder_options(stored)));
  }

  void add(const LayerSpec& layer, std::size_t in) {
    Ctx& ctx = this->context();
    const GatLayerOptions attention{.in = in,
                                    .out = layer.concat ? layer.out / layer.heads : layer.out,
                                    .heads = layer.heads,
                                    .concat = layer.concat,
                                    .dropout = layer.attention_dropout};
    switch (layer.arch) {
      case Arch::sage:
        this->add_layer(TensorSageLayer(ctx, detail::sage_options(this->spec(), layer, in)));
        break;
      case Arch::gcn:
        if (!degrees_) degrees_ = std::make_shared<detail::GraphDegrees>(ctx.budget());
        this->add_layer(
            detail::AttachedGcnLayer<Ctx>{{ctx, {.in = in, .out = layer.out}}, degrees_});
        break;
      case Arch::gat: this->add_layer(GatLayer(ctx, attention)); break;
      case Arch::gatv2: this->add_layer(Gatv2Layer(ctx, attention)); break;
      case Arch::gin:
        if constexpr (BatchNormBackend<typename Ctx::BackendType, typename Ctx::Scalar>) {
          this->add_layer(GinLayer(ctx, {.in = in, .out = layer.out, .hidden = layer.hidden}));
        } else {
          detail::fail("Network: this backend has no kernels for GIN; add those of ",
                       "BatchNormBackend, or use another architecture");
        }
        break;
      case Arch::rgcn: break;  // It has node types.
    }
  }

  void choose_readout(std::size_t width) {
    const Readout kind = this->spec().head.readout;
    if (kind == Readout::none) return;
    if (kind == Readout::attention) {
      const AttentionReadout<Ctx>& layer = attention_.emplace(this->context(), width);
      this->add_readout(layer, layer.named_parameters());
      return;
    }
    Reduce reduce = kind == Readout::sum ? Reduce::sum : Reduce::mean;
    if (kind == Readout::max) reduce = Reduce::max;
    this->add_readout(
        [reduce](const Tensor<Ctx>& x, const Block& block) { return readout(x, block, reduce); });
  }

  std::shared_ptr<const detail::TypedLayers<Ctx>> typed_;
  std::optional<AttentionReadout<Ctx>> attention_;
  std::shared_ptr<detail::GraphDegrees> degrees_;  // Null unless a layer is GCN.
  std::shared_ptr<detail::EmbeddingInput> embedding_;
};

namespace detail {

template <class Ctx>
inline constexpr bool is_built_in_model<Network<Ctx>> = true;

}  // namespace detail
}  // namespace sagebrush

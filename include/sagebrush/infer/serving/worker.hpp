#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/infer/new_node.hpp"
#include "sagebrush/infer/serving/added_node.hpp"
#include "sagebrush/infer/serving/served_data.hpp"
#include "sagebrush/infer/serving/served_model.hpp"
#include "sagebrush/infer/serving/served_rows.hpp"
#include "sagebrush/infer/serving/typed_request.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush::detail::serving {

/// Answers one request at a time: it samples, fetches the rows, and runs a model that reads the
/// shared weights. Its buffers only grow, and each is charged to the budget before it does.
class Worker {
 public:
  explicit Worker(ServedModel& model)
      : model_(model),
        ctx_(SharingWith(), model.ctx),
        held_(ctx_.budget(), "the requests' samples"),
        added_(ctx_.budget()),
        node_rows_(ctx_.budget()),
        edge_rows_(ctx_.budget()),
        typed_(ctx_.budget()),
        new_embedding_(model.embedding_width()),
        embedding_buffer_(model.embedding_width()) {
    if (!model.network) {
      forward_ = model.make_own(ctx_).forward;
      return;
    }
    const Network<HostContext>& network = network_.emplace(ctx_, model.network->spec());
    forward_ = std::cref(network);
    if (GraphDegrees* const degrees = network.graph_degrees())
      degrees->set(Degrees::shared(degrees_));
    if (EmbeddingInput* const embedding = network.embedding_input()) {
      embedding->read_with(
          [this](std::span<const NodeId> ids, EmbeddingRows::Visit visit) { look_up(ids, visit); });
    }
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() = default;

  /// Both take requests that have been checked.
  void score(const ServedData& data, std::span<const NodeId> nodes, std::span<float> out) {
    has_new_node_ = false;
    SampleRequest asked = request(data, nodes);
    const std::optional<Time> time = usual_time(model_.description.weights.schema);
    if (time) asked.times = {&*time, 1};
    draw(nodes.size(), [&] {
      if (data.temporal) {
        data.temporal->sample(asked, sample_);
      } else {
        data.sampler.sample(asked, sample_);
      }
    });
    run(data, {}, out);
  }

  void score(const ServedData& data, const NewNode& node, std::span<float> out) {
    has_new_node_ = true;
    added_.set(data.graph, static_cast<NodeId>(data.nodes), node,
               node.undirected.value_or(data.is_undirected));
    draw(1, [&] { added_.sample(model_.fanouts, request(data, {}), sample_); });
    if (!new_embedding_.empty()) set_new_embedding(node);
    run(data, node, out);
  }

 private:
  /// An edge may bring a node. With room to grow, the node has a local id and a Degree here, and
  /// the edge has an id in the sampler's list, in the hop, and in the list of rows to fetch.
  static constexpr std::size_t bytes_per_edge =
      Hop::bytes_per_edge + Sample::bytes_per_node +
      (2 * ((2 * sizeof(NodeId)) + sizeof(Degree) + (2 * sizeof(EdgeId))));
  static constexpr std::size_t fewest_edges = 512;

  /// Ends the leases, which may pin a cache's slots or an old commit of a live store.
  class Releaser {
   public:
    explicit Releaser(Worker& worker) : worker_(worker) {}
    Releaser(const Releaser&) = delete;
    Releaser& operator=(const Releaser&) = delete;
    ~Releaser() {
      worker_.node_rows_.release();
      worker_.edge_rows_.release();
      worker_.typed_.release();
    }

   private:
    Worker& worker_;
  };

  SampleRequest request(const ServedData& data, std::span<const NodeId> seeds) const {
    return {.seeds = seeds,
            .key = ctx_.key(),
            .edge_ids = data.edge_features || !data.graph.edge_relations().empty(),
            .ignores_types = !data.typed};
  }

  /// Draws a sample within the edges that have been charged, and charges more until it fits.
  template <class DrawSample>
  void draw(std::size_t seeds, DrawSample draw_sample) {
    for (std::size_t edges = most_edges_;; edges += edges / 2) {
      held_.resize(std::max(held_.bytes(), (edges + seeds) * bytes_per_edge));
      sample_.scratch().limits.edges = most_edges_ = edges;
      sample_.forget_size();
      try {
        draw_sample();
        return;
      } catch (const SampleTooLarge&) {
        continue;
      }
    }
  }

  void run(const ServedData& data, const NewNode& node, std::span<float> out) {
    const Releaser releaser(*this);
    const std::span<const NodeId> nodes = sample_.nodes();
    const StoredRows rows = data.features ? node_rows_.fetch(*data.features, nodes, node.row)
                                          : node_rows_.blank(nodes.size());
    blocks_.assign(sample_.blocks().begin(), sample_.blocks().end());
    if (data.typed) {
      BlockDetails details = blocks_.front().details();
      details.typed = &typed_.fetch(*data.typed, data.type_features, sample_);
      blocks_.front() = blocks_.front().with(details);
    }
    if (data.edge_features) add_edge_features(*data.edge_features, node.edge_features);
    if (model_.needs_degrees()) add_degrees(data);

    Tape tape(ctx_, Mode::evaluate);
    const Tensor<HostContext> input = data.features
                                          ? tape.input(Batch{.nodes = nodes, .features = rows})
                                          : tape.input(rows).of_nodes(nodes);
    const TensorView<const float> outputs = forward_(input, blocks_).values();
    data.check_unchanged();
    check_size(outputs.layout, out.size() / model_.outputs());

    const std::size_t width = outputs.layout.row_size();
    std::copy_n(outputs.data, out.size(), out.begin());
    for (std::size_t i = 0; i < outputs.layout.rows; ++i) {
      const std::span<float> row = out.subspan(i * width, width);
      restore_target_row(ctx_.data_record().targets, outputs.layout, row);
      if (all_finite(row)) continue;
      fail(data.name, ": the model's output for ",
           has_new_node_ ? "the new node" : text("node ", nodes[i]),
           " is NaN or infinite; look for such features of nodes or edges near it");
    }
  }

  void check_size(const Layout& outputs, std::size_t seeds) const {
    if (outputs.rows == seeds && outputs.row_size() == model_.outputs()) return;
    fail("Predictor: the model gave ", outputs.rows, " rows of ", outputs.row_size(),
         " values for ", seeds, " nodes, but its outputs() is ", model_.outputs(),
         "; make its depth() and outputs() agree with its forward pass");
  }

  void add_edge_features(const ServedRows& from, std::span<const float> given) {
    edge_ids_.clear();
    for (const Block& block : blocks_) {
      for (const EdgeId edge : block.edge_ids()) edge_ids_.push_back(static_cast<NodeId>(edge));
    }
    StoredRows rows = edge_rows_.fetch(from, edge_ids_, given);
    for (Block& block : blocks_) {
      BlockDetails details = block.details();
      rows.layout.rows = block.num_edges();
      details.edge_features = rows;
      block = block.with(details);
      rows.addresses += block.num_edges();
    }
  }

  /// GCN looks degrees up by the blocks' node ids. A new node changes some degrees for one request
  /// only, so the blocks get local ids, and the network a list of degrees by those.
  void add_degrees(const ServedData& data) {
    const std::span<const NodeId> nodes = sample_.nodes();
    const std::span<const Degree> stored = data.degrees.by_node();
    degrees_->resize(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const Degree degree = nodes[i] < stored.size() ? stored[nodes[i]] : Degree();
      (*degrees_)[i] = has_new_node_ ? added_.degree_of(nodes[i], degree) : degree;
    }
    local_ids_.resize(nodes.size());
    std::iota(local_ids_.begin(), local_ids_.end(), NodeId{0});
    // A seed that is listed twice needs one id, or its self-loop would not be recognised.
    const std::span<const NodeId> seeds = sample_.seeds();
    for (std::size_t i = 1; i < seeds.size(); ++i) {
      local_ids_[i] =
          static_cast<NodeId>(std::find(seeds.begin(), seeds.end(), seeds[i]) - seeds.begin());
    }
    for (Block& block : blocks_) {
      BlockDetails details = block.details();
      details.nodes = std::span(local_ids_).first(block.num_sources());
      block = block.with(details);
    }
  }

  void set_new_embedding(const NewNode& node) {
    std::fill(new_embedding_.begin(), new_embedding_.end(), 0.0F);
    std::copy(node.embedding.begin(), node.embedding.end(), new_embedding_.begin());
    if (!node.embedding.empty()) return;
    float count = 0;
    for (const NodeId neighbor : node.neighbors) {
      if (neighbor == NewNode::itself) continue;
      count += 1;
      model_.read_embedding({&neighbor, 1}, embedding_buffer_, [&](std::size_t, const float* row) {
        for (std::size_t k = 0; k < new_embedding_.size(); ++k) new_embedding_[k] += row[k];
      });
    }
    for (float& value : new_embedding_) value /= std::max(count, 1.0F);
  }

  /// A new node is the only seed, so it has the first row and no other.
  void look_up(std::span<const NodeId> ids, EmbeddingRows::Visit visit) {
    const std::size_t first = has_new_node_ ? 1 : 0;
    if (has_new_node_) visit(0, new_embedding_.data());
    model_.read_embedding(ids.subspan(first), embedding_buffer_,
                          [&](std::size_t i, const float* row) { visit(first + i, row); });
  }

  const ServedModel& model_;
  HostContext ctx_;
  std::optional<Network<HostContext>> network_;
  decltype(OwnModel::forward) forward_;  // Of that network, or of a model of the user's own.

  Reservation held_;
  std::size_t most_edges_ = fewest_edges;
  Sample sample_;
  std::vector<Block> blocks_;
  std::vector<NodeId> edge_ids_;
  std::vector<NodeId> local_ids_;
  std::shared_ptr<std::vector<Degree>> degrees_ = std::make_shared<std::vector<Degree>>();

  bool has_new_node_ = false;
  AddedNode added_;
  RequestRows node_rows_;
  RequestRows edge_rows_;
  TypedRequest typed_;
  std::vector<float> new_embedding_;
  std::vector<float> embedding_buffer_;
};

}  // namespace sagebrush::detail::serving

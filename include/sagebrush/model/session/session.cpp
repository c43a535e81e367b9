// The bodies of Session that are the same for every backend and precision.

#include "sagebrush/model/session.hpp"
#include "sagebrush/data/names.hpp"
#include "sagebrush/infer/detail/attention_table.hpp"
#include "sagebrush/train/detail/task_batches.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sagebrush/infer/detail/collect_rows.hpp"
#include "sagebrush/infer/detail/edge_pass.hpp"
#include "sagebrush/infer/detail/ordered_sink.hpp"
#include "sagebrush/infer/detail/pair_table.hpp"
#include "sagebrush/infer/detail/prediction_table.hpp"
#include "sagebrush/io/output_format.hpp"
#include "sagebrush/model/session/any_network.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/task/edge_task.hpp"
#include "sagebrush/task/link_task.hpp"
#include "sagebrush/task/node_task.hpp"

namespace sagebrush {
namespace {

#ifdef SAGEBRUSH_SESSION_HAS_GPU
constexpr bool session_has_gpu = true;
#else
constexpr bool session_has_gpu = false;
#endif

void check_table_name(const Ranks& ranks, const std::filesystem::path& out) {
  detail::together(ranks, [&] { check_extension(out, {"a CSV table", {".csv"}}); });
}

void check_backend(const SessionOptions& options) {
  const bool on_gpu = options.backend == BackendKind::gpu;
  if (!Session::supports(options.backend)) {
    detail::fail("Session: this build has no GPU backend; ",
                 "turn it on as docs/gpu.md says, or use BackendKind::cpu");
  }
  if (!Session::supports(options.backend, options.precision))
    detail::fail("Session: the reference backend has only fp32; use that, or another backend");
  if (options.isa != Isa::best && options.backend != BackendKind::cpu)
    detail::fail("Session: `isa` is for the CPU backend; leave it out");
  if (!on_gpu && (options.gpu.device != 0 || options.gpu.memory != 0 || options.gpu.tf32))
    detail::fail("Session: `gpu` is for the GPU backend; choose BackendKind::gpu, or leave it out");
}

std::unique_ptr<detail::AnyNetwork> make_network(const ModelSpec& spec,
                                                 const SessionOptions& options) {
  check_backend(options);
#ifdef SAGEBRUSH_SESSION_HAS_GPU
  if (options.backend == BackendKind::gpu) return detail::make_gpu_network(spec, options);
#endif
  return detail::make_host_network(spec, options);
}

/// A model that takes no edge features suits a dataset with any.
void forget_unread_edges(detail::AnyNetwork& network) {
  for (const LayerSpec& layer : network.spec().layers) {
    if (!layer.edge_shape.empty()) return;
  }
  if (std::optional<Schema>& schema = network.record().schema) schema->edge_feature_names.clear();
}

}  // namespace

Session::TaskRef::TaskRef(const NodeTask& task) : task_(&task.dataset()) {}

const Dataset& Session::TaskRef::dataset() const {
  if (const auto* links = std::get_if<const LinkTask*>(&task_)) return (*links)->dataset();
  if (const auto* edges = std::get_if<const EdgeTask*>(&task_)) return (*edges)->dataset();
  return *std::get<const Dataset*>(task_);
}

bool Session::supports(BackendKind backend, Precision precision) {
  if (backend == BackendKind::gpu) return session_has_gpu;
  return backend == BackendKind::cpu || precision == Precision::fp32;
}

Session::Session(const ModelSpec& spec, const SessionOptions& options)
    : network_(make_network(spec, options)) {}

Session::Session(const SavedModel& saved, const SessionOptions& options)
    : Session(saved.spec(), options) {
  load(saved);
}

Session Session::open(const std::filesystem::path& file, const SessionOptions& options) {
  return Session(SavedModel::open(file), options);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

FitResult Session::fit(TaskRef task, const FitOptions& options) {
  const std::vector<int> wanted =
      detail::default_fanouts(task.dataset(), options, spec().layers.size());
  return fit(task, NeighborSampler(task.dataset().graph(), {.fanouts = fanouts(wanted)}), options);
}

FitResult Session::fit(TaskRef task, const AnySampler& sampler, const FitOptions& options) {
  FitResult result = std::visit(
      [&](const auto* own) { return network_->fit(*own, sampler, options); }, task.task_);
  forget_unread_edges(*network_);
  return result;
}

Evaluation Session::evaluate(TaskRef task, Split split, const EvaluateOptions& options) const {
  return std::visit([&](const auto* own) { return network_->evaluate(*own, split, options); },
                    task.task_);
}

Evaluation Session::evaluate(const Dataset& dataset, std::span<const NodeId> nodes,
                             const EvaluateOptions& options) const {
  return network_->evaluate(dataset, nodes, options);
}

void Session::infer(const Dataset& dataset, std::span<const NodeId> nodes,
                    const std::filesystem::path& out, const InferOptions& options) const {
  network_->infer(dataset, nodes, out, options);
}

void Session::infer(const Dataset& dataset, std::span<const NodeId> nodes,
                    const RowCallback& on_row, const InferOptions& options) const {
  network_->infer_rows(
      dataset, nodes, options,
      [&](std::size_t index, const Layout&, std::span<const float> row) { on_row(index, row); });
}

FloatArray Session::infer(const Dataset& dataset, std::span<const NodeId> nodes,
                          const InferOptions& options) const {
  return detail::collect_rows(
      budget(), options.ranks, nodes, detail::output_shape(spec(), options.layers),
      detail::transformed_shape(options.transform, dataset.source().row_shape()).size(),
      [&](std::span<const NodeId> some, detail::OutputSink sink) {
        network_->infer_rows(dataset, some, options, sink);
      });
}

Schema Session::predict(const Dataset& dataset, const std::filesystem::path& out,
                        const InferOptions& options) const {
  Reservation held(budget(), "the nodes' ids");
  std::vector<NodeId> nodes;
  detail::together(options.ranks, [&] {
    const std::optional<Schema>& own = schema();
    if (own && own->task != Task::links && dataset.has_types())
      nodes = nodes_of_types(dataset.graph(), own->labelled_types);
    held.resize((nodes.empty() ? dataset.labels().size() : nodes.size()) * sizeof(NodeId));
    if (!nodes.empty()) return;
    nodes.resize(dataset.labels().size());
    std::iota(nodes.begin(), nodes.end(), NodeId{0});
  });
  return predict(dataset, nodes, out, options);
}

Schema Session::predict(const Dataset& dataset, std::span<const NodeId> nodes,
                        const std::filesystem::path& out, const InferOptions& options) const {
  detail::together(options.ranks,
                   [&] { check_extension(out, {"an array or a table", {".npy", ".csv"}}); });
  // Imported weights say nothing of their classes, so the dataset's are the best guess.
  const bool is_unknown = is_imported_ && loaded_task_ == Task::multiclass;
  Schema outputs = schema().value_or(is_unknown ? dataset.schema() : Schema{.task = loaded_task_});
  if (options.layers != 0 &&
      (options.layers < spec().layers.size() || spec().head.readout != Readout::none))
    outputs = {.task = Task::links};  // A hidden layer's rows are embeddings.

  if (!out.native().ends_with(".csv") && !out.native().ends_with(".CSV")) {
    infer(dataset, nodes, out, options);
    return outputs;
  }
  std::unique_ptr<detail::PredictionTable> table;
  const auto keep = [&](std::size_t index, const Layout&, std::span<const float> row) {
    table->set(index, row);
  };
  std::unique_ptr<detail::OrderedSink> ordered;
  detail::together(options.ranks, [&] {
    if (nodes.empty()) detail::fail(out, ": there are no nodes to write outputs for; list some");
    if (options.ranks.rank() != 0) return;
    detail::check_replaceable(out);
    table = std::make_unique<detail::PredictionTable>(budget(), dataset, nodes, outputs.task,
                                                      outputs.class_names, out);
    ordered = std::make_unique<detail::OrderedSink>(budget(), nodes, out, keep);
  });
  network_->infer_rows(dataset, nodes, options,
                       [&](std::size_t index, const Layout& row, std::span<const float> values) {
                         if (ordered) ordered->add(index, row, values);
                       });
  detail::together(options.ranks, [&] {
    if (!ordered) return;
    ordered->finish();
    table->write();
  });
  return outputs;
}

std::size_t Session::top_k(const Dataset& dataset, std::span<const NodeId> sources,
                           const std::filesystem::path& out, const TopKOptions& options) const {
  const Ranks& ranks = options.infer.ranks;
  check_table_name(ranks, out);
  detail::TopKPass pass(budget(), schema(), network_->pair_weights(), dataset, sources, options);
  std::unique_ptr<detail::PairTable> table;
  detail::together(ranks, [&] {
    if (ranks.rank() != 0) return;
    detail::check_replaceable(out);
    table = std::make_unique<detail::PairTable>(
        budget(), dataset, out, options.infer.storage.scratch, "id,rank,target,score\n");
  });
  std::size_t count = 0;
  pass.run(
      network_->threads(),
      [&](std::span<const NodeId> nodes, detail::OutputSink sink) {
        network_->infer_rows(dataset, nodes, options.infer, sink);
      },
      [&](NodeId source, std::span<const ScoredTarget> targets) {
        ++count;
        if (table) table->add(source, targets);
      });
  detail::together(ranks, [&] {
    if (table) table->commit();
  });
  return count;
}

void Session::predict_edges(const Dataset& dataset, std::span<const Link> pairs,
                            const std::filesystem::path& out, const InferOptions& options) const {
  check_table_name(options.ranks, out);
  const detail::PairWeights head = network_->pair_weights();
  const bool are_classes = head.meaning.outputs > 1;
  std::vector<std::string> names;
  std::unique_ptr<detail::PairTable> table;
  detail::together(options.ranks, [&] {
    if (options.ranks.rank() != 0) return;
    detail::check_replaceable(out);
    names = detail::edge_class_names(dataset);
    if (detail::names_checksum(names) != head.meaning.classes_checksum) names.clear();
    table = std::make_unique<detail::PairTable>(
        budget(), dataset, out, options.storage.scratch,
        are_classes ? "source,target,class,probability\n" : "source,target,value\n");
  });
  detail::EdgePass pass(budget(), schema(), head, dataset, pairs, options);
  pass.run([&](const Dataset& rest, std::span<const NodeId> nodes, const InferOptions& how,
               detail::OutputSink sink) { network_->infer_rows(rest, nodes, how, sink); },
           [&](Link pair, std::span<const float> row) {
             if (!table) return;
             table->add(
                 pair.from, pair.to,
                 are_classes ? detail::class_fields(row, names) : detail::number_field(row[0]));
           });
  detail::together(options.ranks, [&] {
    if (table) table->commit();
  });
}

std::vector<float> Session::attention_weights(const Dataset& dataset,
                                              std::span<const NodeId> graphs,
                                              const InferOptions& options) const {
  return network_->attention_weights(dataset, graphs, options);
}

void Session::write_attention(const Dataset& dataset, std::vector<NodeId> graphs,
                              const std::filesystem::path& out, const InferOptions& options) const {
  check_table_name(options.ranks, out);
  detail::together(options.ranks, [&] {
    if (options.ranks.rank() != 0) return;
    detail::check_replaceable(out);
    std::ranges::sort(graphs);
    graphs.erase(std::unique(graphs.begin(), graphs.end()), graphs.end());
    const std::vector<float> weights = attention_weights(dataset, graphs, options);
    const Reservation held(budget(), "the attention weights", weights.size() * sizeof(float));
    detail::write_attention_table(budget(), dataset, graphs, weights, out);
  });
}

void Session::save(const std::filesystem::path& file, Notes notes) const {
  network_->save(
      file, nullptr,
      {.task = loaded_task_, .edge_weights = loaded_edge_weights_, .notes = std::move(notes)});
}

void Session::save_checkpoint(const std::filesystem::path& file, const TrainingState& state,
                              Notes notes) const {
  network_->save(file, &state, {.notes = std::move(notes)});
}

void Session::load(const SavedModel& saved) {
  network_->load(saved);
  forget_unread_edges(*network_);
  loaded_task_ = saved.info.task;
  loaded_edge_weights_ = saved.info.edge_weights;
  is_imported_ = saved.is_imported;
}

void Session::use_control_variates(const Dataset& dataset, const InferOptions& options) {
  network_->use_control_variates(dataset, options);
}

std::vector<int> Session::fanouts(std::vector<int> wanted) const {
  return network_->fanouts(std::move(wanted));
}

AnySampler Session::gpu_sampler(const Graph& graph, const std::vector<int>& fanouts, bool replace) {
  return network_->gpu_sampler(graph, fanouts, replace);
}

const ModelSpec& Session::spec() const { return network_->spec(); }
const std::optional<Schema>& Session::schema() const { return network_->record().schema; }

std::vector<std::string> Session::scaled_values() const {
  const detail::DataRecord& record = network_->record();
  std::vector<std::string> names;
  for (const auto& [name, scaling] : {std::pair{"features", &record.inputs},
                                      {"edge features", &record.edges},
                                      {"edge weights", &record.edge_weights},
                                      {"targets", &record.targets}}) {
    if (!scaling->empty()) names.emplace_back(name);
  }
  return names;
}

std::string Session::kernels() const { return network_->kernels(); }
Budget& Session::budget() const { return network_->budget(); }
std::size_t Session::training_bytes() const { return network_->training_bytes(); }

}  // namespace sagebrush

#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <sagebrush/model/defaults_for.hpp>
#include <sagebrush/model/session.hpp>
#include <variant>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

using Model = Exclusive<sb::Session>;
using Count = std::optional<std::size_t>;
using Nodes = std::optional<ArrayLike>;
using EpochCallback = nb::typed<nb::callable, nb::object(Figures)>;

sb::SessionOptions session_options(std::uint64_t seed, std::optional<double> memory,
                                   std::size_t threads, const std::string& precision) {
  return {.seed = seed,
          .memory = bytes_of(memory),
          .threads = threads,
          .precision = choice<sb::Precision>("precision", precision, {"fp32", "bf16", "fp16"})};
}

/// Only the figures that mean something for the task.
nb::object figures_of(const std::optional<sb::Evaluation>& scores, sb::Task task) {
  if (!scores) return nb::none();
  nb::dict figures;
  figures["loss"] = scores->loss;
  figures["nodes"] = scores->nodes;
  if (task != sb::Task::regression) {
    figures["accuracy"] = scores->accuracy;
    figures["micro_f1"] = scores->micro_f1;
    figures["macro_f1"] = scores->macro_f1;
  }
  if (scores->roc_auc) figures["roc_auc"] = *scores->roc_auc;
  return figures;
}

void make_session(Model* self, const sb::Dataset& dataset, const std::optional<std::string>& arch,
                  Count hidden, Count layers, std::optional<float> dropout, Count heads,
                  const std::optional<sb::Extents>& encoder, Count embedding, std::uint64_t seed,
                  std::optional<double> memory, std::size_t threads, const std::string& precision) {
  sb::StackOptions stack = sb::defaults_for(dataset).model;
  if (arch) {
    const auto kind =
        choice<sb::Arch>("arch", *arch, {"sage", "gcn", "gat", "gatv2", "gin", "rgcn"});
    stack = sb::defaults_for(dataset, kind).model;
  }
  stack.hidden = hidden.value_or(stack.hidden);
  stack.layers = layers.value_or(stack.layers);
  stack.dropout = dropout.value_or(stack.dropout);
  stack.heads = heads.value_or(stack.heads);
  stack.encoder = encoder.value_or(stack.encoder);
  stack.embedding = embedding.value_or(stack.embedding);
  const sb::SessionOptions options = session_options(seed, memory, threads, precision);
  const WithoutGil released;
  new (self) Model("Session", std::make_unique<sb::Session>(sb::spec_for(dataset, stack), options));
}

/// Ends fit() between two steps once a signal's handler or the callback has raised.
sb::FitResult fit_until_raised(sb::Session& session, const sb::Dataset& dataset,
                               const sb::AnySampler* sampler, sb::FitOptions options,
                               const std::optional<EpochCallback>& on_epoch) {
  std::exception_ptr raised;
  const auto note_raised = [&](auto&& call) {
    try {
      if (!raised) call();
    } catch (...) {
      raised = std::current_exception();
    }
    return raised != nullptr;
  };
  options.should_stop = [&, poll = SignalPoll()]() mutable { return note_raised(poll); };
  options.on_epoch = [&](const sb::EpochReport& epoch) {
    note_raised([&] {
      if (!on_epoch) return;
      const WithGil gil;
      nb::dict report;
      report["epoch"] = epoch.epoch;
      report["loss"] = epoch.loss;
      report["seconds"] = epoch.seconds;
      report["val"] = figures_of(epoch.val, dataset.task());
      call_python(*on_epoch, nb::make_tuple(report));
    });
  };
  sb::FitResult result =
      sampler != nullptr ? session.fit(dataset, *sampler, options) : session.fit(dataset, options);
  if (raised) std::rethrow_exception(raised);
  return result;
}

Figures fit(Model& model, const sb::Dataset& dataset, const sb::AnySampler* sampler, Count epochs,
            Count batch_size, std::optional<float> lr, float weight_decay, std::size_t patience,
            const std::string& select, const std::optional<EpochCallback>& on_epoch) {
  sb::FitOptions options = sb::defaults_for(dataset).fit;
  options.batch_size = batch_size.value_or(options.batch_size);
  options.epochs = epochs.value_or(options.epochs);
  auto& adam = std::get<sb::AdamOptions>(options.optimizer);
  adam.lr = lr.value_or(adam.lr);
  adam.weight_decay = weight_decay;
  options.patience = patience;
  options.select = choice<sb::Metric>(
      "select", select, {"auto", "accuracy", "loss", "micro_f1", "macro_f1", "roc_auc"});
  const sb::FitResult result = model.use([&](sb::Session& session) {
    if (dataset.num_graphs() == 0)
      options.fanouts.resize(session.spec().layers.size(), options.fanouts.back());
    return fit_until_raised(session, dataset, sampler, options, on_epoch);
  });
  warn(result.warnings);
  const nb::dict figures;
  figures["loss"] = result.loss;
  figures["steps"] = result.steps;
  figures["step_ms"] = result.step_ms;
  figures["best_epoch"] = result.best_epoch;
  figures["val"] = figures_of(result.val, dataset.task());
  figures["test"] = figures_of(result.test, dataset.task());
  return nb::borrow<Figures>(figures);
}

void on_progress(double /*done*/) { check_signals(); }

Figures evaluate(Model& model, const sb::Dataset& dataset,
                 const std::variant<std::string, ArrayLike>& nodes) {
  const sb::EvaluateOptions options{.on_progress = on_progress};
  const auto score = [&](const auto& which) {
    const sb::Evaluation scores =
        model.use([&](const sb::Session& s) { return s.evaluate(dataset, which, options); });
    if (scores.nodes == 0)
      throw std::invalid_argument("nodes: there is no labelled node among them; give some");
    return nb::borrow<Figures>(figures_of(scores, dataset.task()));
  };
  if (const std::string* split = std::get_if<std::string>(&nodes))
    return score(choice<sb::Split>("nodes", *split, {"train", "val", "test"}));
  return score(ids_of(std::get<ArrayLike>(nodes), "nodes", dataset.labels().size()));
}

Array infer(Model& model, const sb::Dataset& dataset, const Nodes& nodes, std::size_t layers) {
  const std::size_t count = dataset.labels().size();
  std::vector<sb::NodeId> ids =
      nodes ? ids_of(*nodes, "nodes", count) : std::vector<sb::NodeId>(count);
  if (!nodes) std::iota(ids.begin(), ids.end(), sb::NodeId{0});
  sb::FloatArray outputs = model.use([&](const sb::Session& session) {
    return session.infer(dataset, ids, {.layers = layers, .on_progress = on_progress});
  });
  return to_python(std::move(outputs.values), outputs.shape);
}

void predict(Model& model, const sb::Dataset& dataset, const Path& out, const Nodes& nodes) {
  const auto ids =
      nodes ? ids_of(*nodes, "nodes", dataset.labels().size()) : std::vector<sb::NodeId>();
  const sb::InferOptions options{.on_progress = on_progress};
  model.use([&](const sb::Session& session) {
    return nodes ? session.predict(dataset, ids, out, options)
                 : session.predict(dataset, out, options);
  });
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Model>(module, "Session", "One of Sagebrush's own models, on the CPU.")
      .def("__init__", &make_session, "dataset"_a, nb::kw_only(), "arch"_a = nb::none(),
           "hidden"_a = nb::none(), "layers"_a = nb::none(), "dropout"_a = nb::none(),
           "heads"_a = nb::none(), "encoder"_a = nb::none(), "embedding"_a = nb::none(),
           "seed"_a = 0, "memory"_a = nb::none(), "threads"_a = 0, "precision"_a = "fp32",
           "Makes a new model. What is left out is as `sagebrush train` chooses for the dataset.")
      .def_static(
          "open",
          [](const Path& path, std::uint64_t seed, std::optional<double> memory,
             std::size_t threads, const std::string& precision) {
            const sb::SessionOptions options = session_options(seed, memory, threads, precision);
            return new Model("Session",
                             std::make_unique<sb::Session>(sb::Session::open(path, options)));
          },
          "path"_a, nb::kw_only(), "seed"_a = 0, "memory"_a = nb::none(), "threads"_a = 0,
          "precision"_a = "fp32", nb::call_guard<WithoutGil>(), "Loads a saved model.")
      .def("fit", &fit, "dataset"_a, "sampler"_a.none() = nb::none(), nb::kw_only(),
           "epochs"_a = nb::none(), "batch_size"_a = nb::none(), "lr"_a = nb::none(),
           "weight_decay"_a = 0.0, "patience"_a = 0, "select"_a = "auto", "on_epoch"_a = nb::none(),
           "Trains with Adam, keeps the best epoch's weights, and returns that epoch's figures.")
      .def("evaluate", &evaluate, "dataset"_a, "nodes"_a = "test",
           "Scores 'train', 'val', 'test' or a list of nodes, with every neighbour.")
      .def("infer", &infer, "dataset"_a, "nodes"_a = nb::none(), nb::kw_only(), "layers"_a = 0,
           "The outputs for these nodes, or for all. Fewer `layers` than all give embeddings.")
      .def("predict", &predict, "dataset"_a, "out"_a, "nodes"_a = nb::none(),
           "Writes the outputs to a .npy file, or to a .csv table with the dataset's own ids.")
      .def(
          "save",
          [](Model& self, const Path& path) {
            self.use([&](const sb::Session& session) { session.save(path); });
          },
          "path"_a);
}

}  // namespace binding

#include "train_flags.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <sagebrush/train/data_match.hpp>
#include <string_view>

#include "model_flags.hpp"
#include "output.hpp"
#include "warning.hpp"

namespace cli {
namespace {

/// Whether a saved run keeps this flag. A file never decides where a later run writes, or what
/// depends on its number of ranks.
bool is_kept(std::string_view name) {
  constexpr std::array<std::string_view, 12> passing = {
      "--json",   "--save",  "--resume",  "--init",    "--scratch", "--stage",
      "--stages", "--shard", "--mirrors", "--metrics", "--trace",   "--report"};
  return name.starts_with("--") && std::count(passing.begin(), passing.end(), name) == 0;
}

void restore_flags(const ModelFile& file, Flags& flags) {
  if (!file.training) {
    sb::detail::fail(file.path,
                     ": it holds weights, but no run to resume; start from them with --init");
  }
  if (flags.has("--standardize") && file.info.standardization.mean.empty())
    sb::detail::fail(file.path, ": its run did not standardise; leave --standardize out");
  const bool leaves_gpu = flags.has("--backend") && flags.given().at("--backend") != "cuda";
  try {
    for (const auto& [name, value] : file.info.notes) {
      if (is_kept(name) && !(leaves_gpu && is_for_gpu(name))) flags.assume(name, value);
    }
  } catch (const UsageError& error) {
    sb::detail::fail(file.path, ": among its run's flags, ", sb::detail::printable(error.what()),
                     "; start from its weights with --init");
  }
}

/// fit() compares the data itself, if the run has a fingerprint.
void check_same_sizes(const ModelFile& file, const sb::Dataset& dataset) {
  const auto compare = [&](const char* what, Text saved, Text found) {
    if (saved == found) return;
    sb::detail::fail(file.path, ": its run had ", what, " ", sb::detail::printable(saved), ", but ",
                     dataset.folder(), " has ", found,
                     "; resume on the same data, or start from its weights with --init");
  };
  if (dataset.schema().feature_names.empty()) {
    compare("rows of shape", shape_text(file.architecture().shape),
            shape_text(dataset.features().row_shape()));
  }
  compare("the task", std::string(name_of(file.info.task)), std::string(name_of(dataset.task())));
  if (const auto nodes = file.info.notes.find("nodes"); nodes != file.info.notes.end())
    compare("a node count of", nodes->second, std::to_string(dataset.features().size()));
}

/// Whole numbers in one column may be meant as targets.
void warn_of_unused_classes(const sb::Dataset& dataset) {
  if (dataset.task() != sb::Task::multiclass || dataset.classes() < 100) return;
  const std::size_t used = sb::detail::count_used_classes(dataset.labels());
  if (2 * used > dataset.classes()) return;
  warn("the labels are taken as ", dataset.classes(), " classes, of which only ", used,
       " have a node; if they are numbers to predict, say --task regression");
}

void check_outputs(const ModelFile& file, const sb::Dataset& dataset) {
  if (sb::detail::match_labels({.schema = file.weights.schema}, dataset)) return;
  const std::size_t outputs = file.architecture().classes;
  // The last classes need not occur in the labels.
  if (dataset.task() == sb::Task::multiclass ? outputs >= dataset.classes()
                                             : outputs == dataset.classes()) {
    return;
  }
  sb::detail::fail(file.path, ": its model has ", outputs, " outputs, but ", dataset.folder(),
                   " needs ", dataset.classes(), "; train a new model");
}

}  // namespace

void TrainFlags::describe(Flags& flags) {
  flags.positional("DATASET", folder, "A dataset folder");
  flags.toggle("--json", json, "Print JSON lines");
  flags.text("--save", "FILE", save, "Keep the model and the run here, as it goes");
  flags.count("--save-every", save_every, 1, "Steps between saves within an epoch [a minute's]");
  flags.text("--resume", "FILE", resume, "Go on with a saved run, and its flags");
  flags.text("--init", "FILE", init, "Start from saved weights: ours, PyG's or TGraphX's")
      .excludes = "--resume";
  describe_model(flags, model);
  sampling.describe(flags);
  training.describe(flags);
  sharding.describe(flags);
  recording.describe(flags);
  machine.describe(flags);
}

void TrainFlags::settle(Flags& flags) {
  machine.measure_program();
  if (save.empty()) save = resume;
  if (save.empty() && save_every != 0) throw UsageError("--save-every requires --save");
  if (!resume.empty() || !init.empty()) {
    start = ModelFile::open(resume.empty() ? init : resume, model);
    if (!resume.empty()) restore_flags(*start, flags);
    start->impose(flags, model);
  }
  sampling.settle(flags, model.layers);
  if (start && sampling.fanouts.size() != model.layers) {
    sb::detail::fail(start->path, ": its model has ", model.layers, " layers, but --fanouts has ",
                     sampling.fanouts.size(), " entries; give one for each layer");
  }
  model.layers = sampling.fanouts.size();
  check_model(flags, model);
  if (sampling.keeps_history() && model.checkpointing)
    throw UsageError(
        "--checkpointing: control variates run each layer once; leave one of the two out");
  if (sampling.keeps_history() && training.fit.parallel.stages > 1)
    throw UsageError(
        "--stages: a pipeline cannot keep the history of control variates; leave one of the two "
        "out");
  training.check(flags, machine.launch.ranks);
  machine.settle(flags);
  if (machine.launch.speaks()) claims = claim_outputs(flags);
}

sb::ModelInfo TrainFlags::meet(const sb::Dataset& dataset, const Flags& flags) {
  sb::ModelInfo info{.task = dataset.task(), .edge_weights = !dataset.graph().weights().empty()};
  // Before the model is made, with an output for each number.
  sb::detail::check_class_numbers(dataset.folder() / "labels.npy", dataset.labels());
  if (machine.launch.speaks() && !flags.has("--task")) warn_of_unused_classes(dataset);
  if (start) {
    if (!resume.empty()) check_same_sizes(*start, dataset);
    model.shape = start->check_input(dataset);
    check_outputs(*start, dataset);
    if (!start->info.standardization.mean.empty()) training.standardize = false;  // It has its own.
  } else {
    suit_to(dataset, model);
  }
  if (machine.launch.speaks() && sampling.keeps_history() &&
      (model.reduce != sb::Reduce::mean || !model.edge_shape.empty())) {
    warn("control variates correct only plain means, so this model's layers are sampled as they ",
         "are; consider larger --fanouts");
  }
  info.architecture = model;

  info.notes["nodes"] = std::to_string(dataset.features().size());
  for (const auto& [name, value] : flags.given()) {
    if (is_kept(name))
      info.notes[name] = name == "--partition" ? std::filesystem::absolute(value).native() : value;
  }
  return info;
}

}  // namespace cli

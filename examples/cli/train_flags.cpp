#include "train_flags.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <sagebrush/data/warnings.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <sagebrush/sample/fanouts.hpp>
#include <string_view>

#include "graph_flags.hpp"
#include "message.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "values.hpp"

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

void restore_flags(const sb::SavedModel& file, Flags& flags) {
  if (!file.training) {
    fail(file.path, ": it holds weights, but no run to resume; start from them with --init");
  }
  if (flags.has("--standardize") && file.info.standardization.mean.empty())
    fail(file.path, ": its run did not standardise; leave --standardize out");
  const bool leaves_gpu = flags.has("--backend") && flags.given().at("--backend") != "cuda";
  try {
    for (const auto& [name, value] : file.info.notes) {
      if (is_kept(name) && !(leaves_gpu && is_for_gpu(name))) flags.assume(name, value);
    }
  } catch (const UsageError& error) {
    fail(file.path, ": among its run's flags, ", sb::printable(error.what()),
         "; start from its weights with --init");
  }
}

/// A model that predicts links goes on doing so, and no other model starts to.
void adopt_task(const sb::SavedModel& file, Flags& flags) {
  if (file.info.task == sb::Task::links) flags.assume("--task", "links");
  if (file.info.task == sb::Task::links && file.spec().head.edge_outputs != 0)
    flags.assume("--edge-labels", "");
  if (file.is_imported && !file.weights.schema) return;  // Its task is unknown.
  const bool asks_links = flags.has("--task") && flags.given().at("--task") == "links";
  if (asks_links == (file.info.task == sb::Task::links)) return;
  fail(file.path, ": its model's task is ", name_of(file.info.task), ", but the flags ask for ",
       flags.given().at("--task"), "; leave --task out, or train a new model");
}

/// Makes a link model go on with the split that it was trained on, even with --init or another
/// --seed. Any other split would test it on links that it has seen.
void adopt_split(const sb::SavedModel& file, Flags& flags, sb::LinkSplitOptions& split) {
  const std::optional<sb::LinkSplitOptions> own = split_of(file);
  if (!own) return;
  split.seed = own->seed;
  for (const char* name : {"--val-links", "--test-links", "--relation", "--split-by"}) {
    if (file.info.notes.contains(name)) flags.assume(name, file.info.notes.at(name));
  }
}

/// Refuses other shares on what may be the graph that the model was trained on.
void check_same_split(const sb::SavedModel& file, const sb::Dataset& dataset,
                      const sb::LinkSplitOptions& split) {
  const std::optional<sb::LinkSplitOptions> own = split_of(file);
  const auto nodes = file.info.notes.find("nodes");
  if (!own || nodes == file.info.notes.end() || nodes->second != text(dataset.num_nodes())) return;
  if ((split.val == own->val && split.test == own->test) || split.val + split.test == 0) return;
  fail(file.path, ": its run held out ", own->val, " and ", own->test, " of the links, and other ",
       "shares would test it on links that it has seen; leave out --val-links and --test-links, ",
       "or make both 0");
}

/// Compares the sizes only. fit() compares the data itself, if the run has a fingerprint.
void check_same_sizes(const sb::SavedModel& file, const sb::Dataset& dataset, sb::Task task) {
  const auto compare = [&](const char* what, Text saved, Text found) {
    if (saved == found) return;
    fail(file.path, ": its run had ", what, " ", sb::printable(saved), ", but ", dataset.name(),
         " has ", found, "; resume on the same data, or start from its weights with --init");
  };
  const sb::ModelSpec spec = file.spec();
  if (const sb::InputSpec* stored = spec.input(sb::InputKind::features);
      stored != nullptr && !spec.has_types() && dataset.schema().feature_names.empty()) {
    compare("rows of shape", sb::shape_text(stored->shape), sb::shape_text(dataset.schema().shape));
  }
  compare("the task", text(name_of(file.info.task)), text(name_of(task)));
  if (const auto nodes = file.info.notes.find("nodes"); nodes != file.info.notes.end())
    compare("a node count of", nodes->second, std::to_string(dataset.num_nodes()));
}

/// Refuses the flags that control variates cannot go with.
void check_control_variates(const TrainFlags& a) {
  if (a.model.arch != sb::Arch::sage) {
    throw UsageError(text("--sampler: control variates correct a mean of neighbours, which --arch ",
                          name_of(a.model.arch), " does not take; use another sampler"));
  }
  if (a.model.checkpointing) {
    throw UsageError(
        "--checkpointing: control variates run each layer once; leave one of the two out");
  }
  if (a.training.fit.parallel.stages > 1) {
    throw UsageError(
        "--stages: a pipeline cannot keep the history of control variates; leave one of the two "
        "out");
  }
}

void suit_graphs(TrainFlags& a, Flags& flags, const sb::Dataset& dataset) {
  if (!a.start) choose_graph_model(flags, dataset);
  if (a.resume.empty()) choose_graph_training(flags, dataset);
  if (flags.has("--fanouts")) return;
  if (flags.has("--layers")) a.model.layers = a.sampling.depth;
  a.sampling.fanouts.assign(a.model.layers, sb::all_neighbors);
}

/// Chooses the defaults that depend on the data.
void choose_flags(TrainFlags& a, Flags& flags, const sb::Dataset& dataset) {
  check_graph_flags(flags, dataset);
  if (!a.start) assume_encoder(flags, dataset);
  if (!a.start && a.training.is_links() && !a.links.edge_labels)
    a.model.layers = a.sampling.fanouts.size();  // choose_link_model() may have changed them.
  if (dataset.num_graphs() != 0) suit_graphs(a, flags, dataset);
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
  describe_readout(flags, model);
  sampling.describe(flags);
  training.describe(flags);
  sharding.describe(flags);
  links.describe(flags, model);
  recording.describe(flags);
  machine.describe(flags);
}

void TrainFlags::settle(Flags& flags) {
  machine.measure_program();
  if (save.empty()) save = resume;
  if (save.empty() && save_every != 0) throw UsageError("--save-every requires --save");
  links.task.split.seed = training.seed;
  if (links.edge_labels) flags.assume("--task", "links");
  if (!resume.empty() || !init.empty()) {
    start = open_model(resume.empty() ? init : resume, model);
    if (!resume.empty()) restore_flags(*start, flags);
    adopt_task(*start, flags);
    adopt_split(*start, flags, links.task.split);
  }
  links.settle(flags, training.is_links());
  if (start) spec = adopt_model(*start, flags, model);
  sampling.settle(flags, model.layers, training.is_links());
  if (start && sampling.fanouts.size() != model.layers) {
    fail(start->path, ": its model has ", model.layers, " layers, but ",
         flags.has("--layers") ? text("--layers is ", sampling.depth, "; leave it out")
                               : text("--fanouts has ", sampling.fanouts.size(),
                                      " entries; give one for each layer"));
  }
  model.layers = sampling.fanouts.size();
  check_model(flags, model);
  if (sampling.keeps_history()) check_control_variates(*this);
  training.settle(flags, machine.launch.ranks);
  machine.settle(flags);
  links.task.split.scratch = machine.storage.scratch;
  if (machine.launch.speaks()) claims = claim_outputs(flags);
}

void TrainFlags::choose_model(const sb::Dataset& dataset, Flags& flags) {
  const bool speaks = machine.launch.speaks();
  choose_flags(*this, flags, dataset);
  chosen = flags.chosen();
  Names warnings;
  if (const auto unused = flags.has("--task") ? std::nullopt : sb::unused_classes_warning(dataset))
    warnings.push_back(*unused);
  if (start) {
    if (!resume.empty())
      check_same_sizes(*start, dataset, training.is_links() ? sb::Task::links : dataset.task());
    check_same_split(*start, dataset, links.task.split);
    const sb::DatasetMatch match = sb::match_dataset(*start, dataset);
    warnings.insert(warnings.end(), match.warnings.begin(), match.warnings.end());
    for (sb::InputSpec& input : spec.inputs) {
      if (input.kind == sb::InputKind::features && input.type.empty()) input.shape = match.shape;
    }
    if (!start->info.standardization.mean.empty()) training.standardize = false;  // It has its own.
  } else {
    spec = new_model(flags, model, dataset, speaks);
  }
  if (training.standardize && spec.input(sb::InputKind::features) == nullptr)
    throw UsageError("--standardize: the model reads no features; leave it out");
  const sb::LayerSpec& layer = spec.layers.front();
  if (sampling.keeps_history() && (layer.reduce != sb::Reduce::mean || !layer.edge_shape.empty())) {
    warnings.emplace_back(
        "control variates correct only plain means, so this model's layers are sampled as they "
        "are; consider larger --fanouts");
  }
  for (Text warning : speaks ? warnings : Names()) warn(warning);
}

sb::Session::Notes TrainFlags::notes(const sb::Dataset& dataset, const Flags& flags) const {
  sb::Session::Notes kept = {{"nodes", std::to_string(dataset.num_nodes())}};
  if (training.is_links()) kept[split_seed_note] = std::to_string(links.task.split.seed);
  for (const auto& [name, value] : flags.given()) {
    const bool is_path = name == "--partition" || name == "--train-negatives" ||
                         name == "--val-negatives" || name == "--test-negatives";
    if (is_kept(name)) kept[name] = is_path ? std::filesystem::absolute(value).native() : value;
  }
  if (flags.has("--relation-fanouts")) kept["--relation-fanouts"] = sampling.relation_fanouts_given;
  return kept;
}

}  // namespace cli

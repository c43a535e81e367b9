#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <sagebrush/data/warnings.hpp>
#include <sagebrush/dist/together.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <sagebrush/task/edge_task.hpp>
#include <span>
#include <string>
#include <vector>

#include "commands.hpp"
#include "link_flags.hpp"
#include "machine_flags.hpp"
#include "message.hpp"
#include "model_file.hpp"
#include "output.hpp"
#include "progress.hpp"
#include "train_output.hpp"
#include "values.hpp"

namespace cli {
namespace {

struct EvaluateFlags {
  std::string folder;
  std::string file;
  std::string split = "test";
  bool json = false;
  sb::Task task{};
  sb::LinkTaskOptions links;
  NegativeFiles negatives;
  sb::StackOptions model;
  MachineFlags machine;

  void describe(Flags& flags) {
    flags.positional("DATASET", folder, "A dataset folder");
    describe_model_file(flags, file);
    flags.choice("--split", split, {"train", "val", "test", "all"},
                 "What to score; all is every node or graph that has a label [test]");
    flags.toggle("--json", json, "Print JSON");
    describe_foreign_model(flags, model);
    flags.choice("--task", task, {"multiclass", "multilabel", "regression", "links"},
                 "[the model's, or else the dataset's]");
    flags.group("For a model of links");
    negatives.describe(flags);
    describe_ranking(flags, links);
    flags.group("For a model of links that train did not save");
    flags.add("--val-links", "X", "The share of the links that was held out for validation [0.05]",
              [this](Text share) { links.split.val = parse_share(share); });
    flags.add("--test-links", "X", "The share that was held out for testing [0.1]",
              [this](Text share) { links.split.test = parse_share(share); });
    flags.add("--seed", "N", "The seed that picked them [0]",
              [this](Text seed) { links.split.seed = parse_integer<std::uint64_t>(seed, 0); });
    machine.describe(flags);
  }

  /// The model's task, or the one that the flags give it. Empty if the dataset decides.
  std::optional<sb::Task> task_of(const sb::SavedModel& saved, const Flags& flags) const {
    const bool is_known = saved.weights.schema || saved.info.task != sb::Task::multiclass;
    if (!flags.has("--task")) return is_known ? std::optional(saved.info.task) : std::nullopt;
    if (!is_known || task == saved.info.task) return task;
    fail(saved.path, ": its model's task is ", name_of(saved.info.task), ", but the flags ask for ",
         name_of(task), "; leave --task out");
  }

  /// Makes `links` the split that the model was trained on, but for the flags that were given.
  void settle_links(const sb::SavedModel& saved, const Flags& flags) {
    if (split != "val" && split != "test") {
      throw UsageError(text("--split ", split, ": a model of links reads its training links, so ",
                            "it can be scored only on val or test"));
    }
    if (const std::optional<sb::LinkSplitOptions> own = split_of(saved)) {
      if (!flags.has("--val-links")) links.split.val = own->val;
      if (!flags.has("--test-links")) links.split.test = own->test;
      if (!flags.has("--seed")) links.split.seed = own->seed;
      links.split.by = own->by;
      links.split.relations = own->relations;
    }
    const sb::Metadata& notes = saved.info.notes;
    const std::string name = "--" + split + "-negatives";
    (split == "val" ? negatives.test : negatives.val).clear();
    if (!flags.has(name) && notes.contains(name))
      (split == "val" ? negatives.val : negatives.test) = notes.at(name);
    links.split.scratch = machine.storage.scratch;
  }
};

/// A model and what it is to be scored on. Making one involves no other rank.
class Scoring {
 public:
  Scoring(EvaluateFlags& a, const Flags& flags) : Scoring(a, flags, open_to_run(a.file, a.model)) {}

  sb::Task task() const {
    if (edges_) return edges_->kind();
    return dataset_ ? dataset_->task() : sb::Task::links;
  }
  /// What is scored, in the singular.
  std::string item() const {
    if (!dataset_) return edges_ ? "edge" : "pair";
    return dataset_->num_graphs() != 0 ? "graph" : "node";
  }
  const Names& class_names() const { return class_names_; }
  const Names& warnings() const { return warnings_; }

  sb::Evaluation run(const EvaluateFlags& a) const {
    sb::EvaluateOptions options{.storage = a.machine.storage, .ranks = a.machine.launch.ranks};
    ProgressBar bar;
    if (a.machine.launch.speaks()) options.on_progress = bar.follow("evaluating");
    if (edges_) return session_.evaluate(*edges_, link_split_, options);
    if (links_) return session_.evaluate(*links_, link_split_, options);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it holds one of the two
    return session_.evaluate(*dataset_, nodes_, options);
  }

 private:
  Scoring(EvaluateFlags& a, const Flags& flags, const sb::SavedModel& saved)
      : session_(checked_spec(saved, flags, a.model), a.machine.session_options()) {
    const std::optional<sb::Task> task = a.task_of(saved, flags);
    if (task == sb::Task::links) {
      a.settle_links(saved, flags);
      open_links(a, saved);
    } else {
      for (const std::string name : {"--val-links", "--test-links", "--seed", "--val-negatives",
                                     "--test-negatives", "--k", "--ranked-sources"}) {
        if (flags.has(name)) throw UsageError(name + ": it is for a model of links");
      }
      open_nodes(a, saved, task);
    }
    session_.load(saved);
  }

  void open_links(const EvaluateFlags& a, const sb::SavedModel& saved) {
    const sb::Dataset whole = a.machine.open_dataset(a.folder, {.labelled = false});
    warnings_ = sb::match_dataset(saved, whole).warnings;
    link_split_ = a.split == "val" ? sb::Split::val : sb::Split::test;
    std::size_t items = 0;
    if (session_.spec().head.edge_outputs != 0) {
      items = edges_.emplace(whole, sb::EdgeTaskOptions{a.links.split}).items(link_split_);
      class_names_ = edges_->class_names();
    } else {
      items = links_.emplace(whole, a.negatives.split(whole, a.links.split), a.links)
                  .items(link_split_);
    }
    if (items == 0) {
      fail(saved.path, ": its split holds out no ", a.split, " link of ", whole.name(),
           "; train a model with --", a.split, "-links above 0");
    }
    if (saved.weights.schema && !saved.weights.schema->link_split.empty()) return;
    warnings_.emplace_back(
        "the model does not record which links it was trained on; if those include the held-out "
        "ones, these figures are too good");
  }

  void open_nodes(const EvaluateFlags& a, const sb::SavedModel& saved,
                  std::optional<sb::Task> task) {
    const sb::Dataset& dataset = dataset_.emplace(a.machine.open_dataset(a.folder, {.task = task}));
    warnings_ = sb::match_dataset(saved, dataset).warnings;
    class_names_ = saved.weights.schema.value_or(dataset.schema()).class_names;
    const auto is_labelled = [&](sb::NodeId node) { return dataset.labels()[node] >= 0; };
    if (a.split == "all") {
      held_.emplace(session_.budget(), "the nodes' ids",
                    dataset.labels().size() * sizeof(sb::NodeId));
      labelled_.reserve(dataset.labels().size());
      for (sb::NodeId node = 0; node < dataset.labels().size(); ++node) {
        if (is_labelled(node)) labelled_.push_back(node);
      }
      nodes_ = labelled_;
    } else {
      if (const auto warning = sb::split_overlap_warning(dataset)) warnings_.push_back(*warning);
      nodes_ = dataset.test();
      if (a.split == "train") nodes_ = dataset.train();
      if (a.split == "val") nodes_ = dataset.val();
    }
    if (std::any_of(nodes_.begin(), nodes_.end(), is_labelled)) return;
    if (a.split == "all")
      fail(dataset.name(), ": no ", item(), " has a label; import it with --labels");
    fail(dataset.name(), ": it has no ", a.split, " ", item(),
         " with a label; choose another --split, ", "such as all");
  }

  sb::Session session_;
  std::optional<sb::Dataset> dataset_;
  std::optional<sb::Reservation> held_;  // For `labelled_`.
  std::vector<sb::NodeId> labelled_;
  std::span<const sb::NodeId> nodes_;
  std::optional<sb::LinkTask> links_;
  std::optional<sb::EdgeTask> edges_;
  sb::Split link_split_ = sb::Split::test;
  Names class_names_;
  Names warnings_;
};

std::string name_of_class(const Names& names, std::size_t index) {
  return index < names.size() ? names[index] : std::to_string(index);
}

Json scores_json(const EvaluateFlags& a, const Scoring& scoring, const sb::Evaluation& scores) {
  const sb::Task task = scoring.task();
  Json json{{"split", a.split}, {"task", name_of(task)}, {scoring.item() + "s", scores.nodes}};
  add_scores(json, "", task, scores);
  for (std::size_t i = 0; task != sb::Task::links && i < scores.classes.size(); ++i) {
    const sb::ClassCounts& counts = scores.classes[i];
    json["classes"].push_back({{"name", name_of_class(scoring.class_names(), i)},
                               {scoring.item() + "s", counts.nodes},
                               {"precision", counts.precision()},
                               {"recall", counts.recall()},
                               {"f1", counts.f1()}});
  }
  for (std::size_t i = 0; task == sb::Task::multiclass && i < scores.confusion.size(); ++i)
    json["confusion"][i / scores.classes.size()].push_back(scores.confusion[i]);
  json["peak_rss_bytes"] = peak_rss_bytes();
  if (const auto ranks = a.machine.launch.ranks.size(); ranks > 1) json["ranks"] = ranks;
  return json;
}

void print_evaluation(const EvaluateFlags& a, const Scoring& scoring,
                      const sb::Evaluation& scores) {
  constexpr std::size_t most_classes = 50;
  const sb::Task task = scoring.task();
  const bool has_classes = task == sb::Task::multiclass || task == sb::Task::multilabel;
  print_line("split      ", a.split, ", ", scores.nodes, " ", scoring.item(), "s");
  print_line("loss       ", figure_text(scores.loss),
             task == sb::Task::regression ? " (mean squared error)" : "");
  if (has_classes) {
    print_line("accuracy   ", fixed(scores.accuracy, 4));
    print_line("micro F1   ", fixed(scores.micro_f1, 4));
    print_line("macro F1   ", fixed(scores.macro_f1, 4));
  }
  if (scores.roc_auc) print_line("ROC AUC    ", fixed(*scores.roc_auc, 4));
  if (scores.ranking) print_line("model      ", ranking_text(*scores.ranking));
  if (scores.popularity) print_line("popularity ", ranking_text(*scores.popularity));
  if (!has_classes || scores.classes.empty() || scores.classes.size() > most_classes) return;
  print_line("\n", std::setw(10), scoring.item() + "s", "  precision  recall      F1  class");
  for (std::size_t i = 0; i < scores.classes.size(); ++i) {
    const sb::ClassCounts& counts = scores.classes[i];
    print_line(std::setw(10), counts.nodes, "     ", fixed(counts.precision(), 4), "  ",
               fixed(counts.recall(), 4), "  ", fixed(counts.f1(), 4), "  ",
               without_controls(name_of_class(scoring.class_names(), i)));
  }
}

}  // namespace

void evaluate(Flags& flags) {
  run_launched([&](const Launch& launch) {
    EvaluateFlags a;
    a.machine.launch = launch;
    a.describe(flags);
    std::optional<Scoring> scoring;
    sb::run_together(launch.ranks, [&] {
      if (!flags.parse()) return;
      a.machine.measure_program();
      a.machine.settle(flags);
      scoring.emplace(a, flags);
    });
    if (!scoring) return;
    for (Text warning : launch.speaks() ? scoring->warnings() : Names()) warn(warning);
    const sb::Evaluation scores = scoring->run(a);
    if (a.json) {
      print_json(scores_json(a, *scoring, scores));
    } else {
      print_evaluation(a, *scoring, scores);
    }
  });
}

}  // namespace cli

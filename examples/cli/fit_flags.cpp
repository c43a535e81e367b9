#include "fit_flags.hpp"

#include <numeric>
#include <sagebrush/data/standardize.hpp>
#include <sagebrush/train/objective.hpp>
#include <span>
#include <vector>

#include "message.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace cli {

void FitFlags::describe(Flags& flags) {
  flags.group("Training");
  flags.count("--batch-size", fit.batch_size, 1,
              "Nodes, links or graphs per batch; subgraph samplers ignore it [{}; 512 links]");
  flags.count("--accumulate", fit.accumulate, 1, "Batches per step [{}]");
  flags.count("--epochs", fit.epochs, 1, "Passes over the training nodes, links or graphs [{}]");
  flags.count("--steps", fit.steps, 1, "Steps after the warm-up; evaluates once, at the end")
      .excludes = "--epochs";
  flags.count("--warmup", fit.warmup, 0, "Untimed first steps [0]");
  flags.count("--patience", fit.patience, 0, "Stop after N epochs with no better validation");
  flags.choice("--optimizer", optimizer, {"adam", "adamw", "sgd"}, "[adam]");
  flags.real("--lr", rates.lr, "The learning rate [{}]");
  flags.add("--embedding-lr", "X", "That of an embedding; 0 keeps its random start [as --lr]",
            [this](Text rate) { embedding_lr = parse_real(rate); });
  flags.real("--weight-decay", rates.weight_decay, "The L2 term; decoupled for adamw [0]");
  flags.real("--momentum", rates.momentum, "For sgd [0]", 1);
  flags.real("--clip", rates.clip_norm, "The largest L2 norm of all gradients [none]");
  flags.choice("--schedule", fit.schedule.decay, {"constant", "linear", "cosine", "step"},
               "How the learning rate falls [{}]");
  flags.count("--lr-warmup", fit.schedule.warmup, 0, "Steps over which it first rises [0]");
  flags.choice("--task", task, {"multiclass", "multilabel", "regression", "links"},
               "[as the labels suggest]");
  flags.add("--class-weights", "balanced|LIST", "In the loss [all 1]", [this](Text list) {
    balanced = list == "balanced";
    if (balanced) return;
    fit.class_weights = parse_list(list, "1,0.5,2 with a weight for each class, or 'balanced'",
                                   [](Text item) { return parse_real(item); });
  });
  flags.toggle("--standardize", standardize,
               "Standardise every channel, even if it is well scaled");
  flags.add("--no-auto-scale", "", "Leave badly scaled features and targets as they are",
            [this](Text) { fit.auto_scale = false; });
  flags.add("--no-auto-balance", "", "Leave the loss as it is when a class is rare",
            [this](Text) { fit.auto_balance = false; });
  flags.choice(
      "--select", fit.select,
      {"auto", "accuracy", "loss", "micro_f1", "macro_f1", "roc_auc", "mrr", "recall", "ndcg"},
      "Picks the best epoch [macro_f1 if a class is rare, else the task's usual]");
  flags.toggle("--allow-overlap", fit.allow_overlap, "Accept splits that share nodes");
  flags.count("--seed", seed, 0, "Decides the whole run [0]");
  flags.count("--workers", fit.workers, 0,
              "Loader threads [2; with a GPU, one for each core but one]", 1024);
  flags.toggle("--sample-on-host", fit.sample_on_host, "With a GPU: never sample there").excludes =
      "--sample-on-gpu";
  flags.add("--no-eval", "", "Skip validation and testing", [this](Text) { fit.evaluate = false; });

  flags.group("Under mpirun, where --batch-size is over all ranks");
  flags.count("--stages", fit.parallel.stages, 1,
              "Ranks in a pipeline, which share the layers [1]");
  flags.count("--micro-batches", fit.parallel.micro_batches, 1,
              "Parts of a rank's or a pipeline's seeds [1; in a pipeline, two for each stage]");
  flags.count("--average-every", fit.parallel.average_every, 0,
              "Step alone, and average the parameters every N steps [0: sum the gradients]");
}

void FitFlags::settle(const Flags& flags, const sb::Ranks& ranks) {
  if (is_links() && !flags.has("--batch-size")) fit.batch_size = 512;
  if (is_links() && !flags.has("--edge-labels") && fit.select != sb::Metric::automatic &&
      fit.select != sb::Metric::loss && fit.select < sb::Metric::roc_auc) {
    throw UsageError(
        "--select: with --task links, the best epoch goes by recall, ndcg, mrr, roc_auc or loss");
  }
  if (const std::size_t stages = fit.parallel.stages;
      static_cast<std::size_t>(ranks.size()) % stages != 0) {
    throw UsageError(text("--stages: the ranks must be a multiple of ", stages, ", and not ",
                          ranks.size(), "; start it with mpirun -n ", stages));
  }
  if (flags.has("--momentum") && optimizer != "sgd")
    throw UsageError("--momentum: it is for --optimizer sgd, not " + optimizer);
  if (fit.patience != 0 && (!fit.evaluate || fit.steps != 0))
    throw UsageError(
        "--patience: it needs validation after each epoch, so no --steps or --no-eval");
}

sb::FitOptions FitFlags::options_for(const sb::Dataset& dataset, sb::Time last_link) const {
  sb::FitOptions options = fit;
  if (optimizer == "sgd") {
    options.optimizer = rates;
  } else {
    options.optimizer = sb::AdamOptions{.lr = rates.lr,
                                        .weight_decay = rates.weight_decay,
                                        .decoupled = optimizer == "adamw",
                                        .clip_norm = rates.clip_norm};
  }
  if (embedding_lr && optimizer == "sgd") {
    options.embedding.optimizer = sb::SparseSgd{*embedding_lr};
  } else if (embedding_lr) {
    options.embedding.optimizer = sb::SparseAdam{.lr = *embedding_lr};
  }
  if (standardize) {
    std::vector<sb::NodeId> all(is_links() ? dataset.num_nodes() : 0);  // Links train on any node.
    std::iota(all.begin(), all.end(), sb::NodeId{0});
    if (const std::span<const sb::Time> times = dataset.graph().node_times(); !times.empty())
      std::erase_if(
          all, [&](sb::NodeId node) { return node < times.size() && times[node] > last_link; });
    if (dataset.num_graphs() != 0) all = dataset.nodes_of(dataset.train());
    options.transform =
        sb::Standardization::of(dataset.features(), all.empty() ? dataset.train() : all)
            .transform();
  }
  if (balanced) options.class_weights = sb::balanced_class_weights(dataset);
  return options;
}

}  // namespace cli

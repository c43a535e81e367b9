#include "link_flags.hpp"

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sagebrush/data/names.hpp>
#include <sagebrush/import/node_list.hpp>
#include <sagebrush/infer/top_k_options.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/model/defaults_for.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "message.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

Names parse_relations(Text list) {
  return parse_list(list, "rates or user:rates:movie", [](Text name) { return name; });
}

/// Turns a file's ids into nodes of the type of each link's target.
std::vector<sb::NodeId> read_negatives(Text file, const sb::Dataset& dataset,
                                       const sb::HeldOutLinks& links) {
  if (file.empty()) return {};
  const std::vector<std::int64_t> given = sb::load_npy<std::int64_t>(file);
  if (given.empty() || links.positives.empty() || given.size() % links.positives.size() != 0) {
    fail(file, ": it has ", given.size(), " ids for ", links.positives.size(),
         " held-out links; give each link a row, in the order of the edge list");
  }
  const sb::GraphTypes* const types = dataset.graph().types();
  const auto type_of = [&](sb::NodeId node) {
    return types != nullptr ? types->type_of(node) : 0U;
  };
  const Names ids = sb::node_ids(dataset);
  std::vector<std::unordered_map<std::string_view, sb::NodeId>> by_type(
      types != nullptr ? types->node_types().size() : 1);
  for (sb::NodeId node = 0; node < ids.size(); ++node) by_type[type_of(node)][ids[node]] = node;
  std::vector<sb::NodeId> nodes;
  nodes.reserve(given.size());
  const std::size_t each = given.size() / links.positives.size();
  for (const std::int64_t id : given) {
    const std::size_t row = nodes.size() / each;
    const auto& targets = by_type[type_of(links.positives[row].to)];
    const auto found = targets.find(std::to_string(id));
    if (found == targets.end()) {
      fail(file, ": row ", row, " has the id ", id, ", which no target in ", dataset.name(),
           " has; give the ids that the edge list uses");
    }
    nodes.push_back(found->second);
  }
  return nodes;
}

}  // namespace

double parse_share(Text share) {
  parse_real(share, 1);
  return std::strtod(share.c_str(), nullptr);
}

std::optional<sagebrush::LinkSplitOptions> split_of(const sagebrush::SavedModel& file) {
  const sagebrush::Metadata& notes = file.info.notes;
  if (!notes.contains(split_seed_note)) return std::nullopt;
  sagebrush::LinkSplitOptions split;
  try {
    split.seed = parse_integer<std::uint64_t>(notes.at(split_seed_note), 0);
    if (notes.contains("--val-links")) split.val = parse_share(notes.at("--val-links"));
    if (notes.contains("--test-links")) split.test = parse_share(notes.at("--test-links"));
    if (notes.contains("--relation")) split.relations = parse_relations(notes.at("--relation"));
    if (notes.contains("--split-by") && notes.at("--split-by") != "auto")
      split.by = notes.at("--split-by") == "time" ? sb::SplitBy::time : sb::SplitBy::random;
  } catch (const std::invalid_argument& error) {
    fail(file.path, ": in its run's split, ", sagebrush::printable(error.what()),
         "; train a new model");
  }
  return split;
}

std::vector<sb::Link> read_pairs(Text file, const sb::Dataset& dataset, Text relation,
                                 std::size_t memory) {
  const std::optional<sb::Relation> types = sb::relation_for(dataset.graph(), relation);
  const auto read = [&](const char* column, sb::TypeId sb::Relation::* end) {
    try {
      return sb::read_node_list(dataset, {.path = file, .columns = {column}}, memory,
                                types ? std::optional((*types).*end) : std::nullopt);
    } catch (const sb::Error& error) {
      const std::string_view message = error.what();
      const std::size_t advice = message.find("(--nodes-header");  // No such flag suits this file.
      if (advice == std::string_view::npos) throw;
      fail(message.substr(0, advice), "by naming its columns source,target");
    }
  };
  const sb::NodeList from = read("1", &sb::Relation::from);
  const sb::NodeList to = read("2", &sb::Relation::to);
  if (from.nodes.size() != to.nodes.size()) fail(file, ": give two ids on each line");
  std::vector<sb::Link> pairs(from.nodes.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {from.nodes[i], to.nodes[i]};
  return pairs;
}

void NegativeFiles::describe(Flags& flags) {
  flags.text("--val-negatives", "FILE", val,
             "A .npy row of wrong targets' ids for each validation link, to rank it against");
  flags.text("--test-negatives", "FILE", test, "The same for the test links");
}

sb::LinkSplit NegativeFiles::split(const sb::Dataset& dataset,
                                   const sb::LinkSplitOptions& options) const {
  sb::LinkSplit links = sb::split_links(dataset, options);
  if (val.empty() && test.empty()) return links;
  return links.with_candidates(read_negatives(val, dataset, links.val()),
                               read_negatives(test, dataset, links.test()));
}

void describe_ranking(Flags& flags, sb::LinkTaskOptions& task) {
  flags.count("--k", task.k, 0, "For Recall@k and NDCG@k; 0 ranks nothing [20]");
  flags.count("--ranked-sources", task.ranked_sources, 1,
              "The most to rank against all targets [a billion pairs' worth, at least 1000]");
}

std::string split_summary(const sb::LinkSplit& split) {
  const auto [unseen, all] = split.unseen_test_nodes();
  return text("held out ", split.val().positives.size(), " links for validation and ",
              split.test().positives.size(), " for testing", split.is_by_time() ? ", by time" : "",
              all == 0 ? "" : text("; ", unseen, " of ", all, " test nodes have no training link"));
}

void choose_link_split(Flags& flags, const sb::Dataset& dataset) {
  if ((flags.has("--val-links") || flags.has("--test-links")) &&
      std::filesystem::exists(dataset.folder() / "edge_splits.npy"))
    flags.choose("--split-by", dataset.graph().has_times() ? "time" : "random");
}

void choose_link_training(Flags& flags, const sb::LinkTask& task) {
  const std::size_t batch = sb::defaults_for(task).fit.batch_size;
  if (batch > 512) flags.choose("--batch-size", text(batch));
}

void choose_link_model(Flags& flags, const sb::LinkTask& task) {
  const auto [model, fit] = sb::defaults_for(task);
  const bool has_fixed_embedding = fit.embedding.optimizer.has_value();
  if (!has_fixed_embedding || flags.has_any_of("Model")) return;
  flags.choose("--embedding", text(model.embedding));
  flags.choose("--hidden", text(model.hidden));
  flags.choose("--embedding-lr", "0");
  if (!flags.has("--layers")) flags.choose("--fanouts", text(fit.fanouts.front()));
}

void LinkFlags::describe(Flags& flags, sagebrush::StackOptions& model) {
  flags.group("With --task links");
  flags.count("--outputs", model.classes, 1, "The width of each node's output [as --hidden]");
  flags.count("--negatives", task.negatives, 0, "Random wrong targets for each training link [1]",
              65536);
  flags.choice("--noise", task.noise, {"uniform", "degree", "mixed", "auto"},
               "How those are drawn [mixed if links with times share a softmax, else uniform]");
  flags.text("--train-negatives", "FILE", train_negatives,
             "A table that starts with the ids of a source and of a wrong target to train on");
  flags
      .count("--given-per-link", task.given_per_link, 1,
             "How many of its source's each link gets, beside --negatives [1]", 65536)
      .needs = "--train-negatives";
  flags.count("--share-negatives", task.share_negatives, 1,
              "Links that pool their negatives [32 between two types, else 1]", 1024);
  flags.choice("--loss", task.loss, {"auto", "bce", "bpr", "softmax"},
               "[softmax with shared negatives, else bce]");
  flags.choice("--score", score, {"auto", "dot", "distmult"}, "[distmult for several relations]");
  flags.toggle("--edge-labels", edge_labels,
               "Classify or regress the edges' labels, not the links");
  flags.add("--relation", "LIST", "To predict, as rates or user:rates:movie [all]",
            [this](Text list) { task.split.relations = parse_relations(list); });
  flags.choice("--split-by", task.split.by, {"auto", "random", "time"},
               "[the dataset's own splits, or else time if it has times]");
  flags.add("--val-links", "X", "The share of the links held out for validation [0.05]",
            [this](Text share) { task.split.val = parse_share(share); });
  flags.add("--test-links", "X", "The share held out for testing [0.1]",
            [this](Text share) { task.split.test = parse_share(share); });
  negatives.describe(flags);
  describe_ranking(flags, task);
  flags.count("--walks", walks.per_node, 1,
              "Train unsupervised, on the ends of N random walks from each node an epoch");
  flags.count("--walk-steps", walks.length, 1, "The most steps of such a walk [3]");
}

sb::LinkTask LinkFlags::make_task(const sb::Dataset& dataset, std::size_t memory) const {
  sb::LinkTaskOptions options = task;
  if (!train_negatives.empty()) {
    const Names& relations = task.split.relations;
    options.given_negatives = read_pairs(train_negatives, dataset,
                                         relations.empty() ? "" : relations.front(), memory / 4);
  }
  return {dataset, negatives.split(dataset, task.split), options};
}

void LinkFlags::settle(const Flags& flags, bool is_links) {
  const Names for_links = {
      "--outputs",  "--negatives",     "--noise",           "--val-links", "--test-links",
      "--walks",    "--walk-steps",    "--share-negatives", "--loss",      "--relation",
      "--split-by", "--val-negatives", "--test-negatives",  "--k",         "--ranked-sources",
      "--score",    "--edge-labels",   "--train-negatives"};
  const Names for_labels = {"--class-weights", "--no-auto-balance", "--allow-overlap"};
  for (Text name : is_links ? for_labels : for_links) {
    if (!flags.has(name) || (edge_labels && name == "--no-auto-balance")) continue;
    throw UsageError(name + (is_links ? ": it is for labelled nodes, and not for --task links"
                                      : ": it is for --task links"));
  }
  for (const std::string name :
       {"--negatives", "--noise", "--walks", "--share-negatives", "--loss", "--score",
        "--val-negatives", "--test-negatives", "--k", "--ranked-sources", "--train-negatives"}) {
    if (edge_labels && flags.has(name))
      throw UsageError(name + ": it is for predicting links, and not for --edge-labels");
  }
  if (task.negatives == 0 && train_negatives.empty())
    throw UsageError("--negatives: 0 leaves no negatives; give at least 1, or --train-negatives");
  if (flags.has("--walks")) {
    task.walks = walks;
  } else if (flags.has("--walk-steps")) {
    throw UsageError("--walk-steps requires --walks");
  }
  for (const std::string name : {"--patience", "--select"}) {
    if (flags.has(name) && task.split.val == 0)
      throw UsageError(name + ": it needs validation links; raise --val-links above 0");
  }
  if (task.split.val + task.split.test >= 1)
    throw UsageError("--val-links and --test-links leave no link to train on; lower them");
}

}  // namespace cli

#include "link_flags.hpp"

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>

#include "message.hpp"
#include "values.hpp"

namespace cli {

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
  } catch (const std::invalid_argument& error) {
    fail(file.path, ": in its run's split, ", sagebrush::printable(error.what()),
         "; train a new model");
  }
  return split;
}

void LinkFlags::describe(Flags& flags, sagebrush::StackOptions& model) {
  flags.group("With --task links");
  flags.count("--outputs", model.classes, 1, "The width of each node's output [as --hidden]");
  flags.count("--negatives", task.negatives, 1, "Unlinked pairs for each training link [1]", 65536);
  flags.choice("--noise", task.noise, {"uniform", "degree"}, "How those are drawn [uniform]");
  flags.add("--val-links", "X", "The share of the links held out for validation [0.05]",
            [this](Text share) { task.split.val = parse_share(share); });
  flags.add("--test-links", "X", "The share held out for testing [0.1]",
            [this](Text share) { task.split.test = parse_share(share); });
  flags.count("--walks", walks.per_node, 1,
              "Train unsupervised, on the ends of N random walks from each node an epoch");
  flags.count("--walk-steps", walks.length, 1, "The most steps of such a walk [3]");
}

void LinkFlags::settle(const Flags& flags, bool is_links) {
  const Names for_links = {"--outputs",    "--negatives", "--noise",     "--val-links",
                           "--test-links", "--walks",     "--walk-steps"};
  const Names for_labels = {"--class-weights", "--no-auto-balance", "--allow-overlap"};
  for (Text name : is_links ? for_labels : for_links) {
    if (!flags.has(name)) continue;
    throw UsageError(name + (is_links ? ": it is for labelled nodes, and not for --task links"
                                      : ": it is for --task links"));
  }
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

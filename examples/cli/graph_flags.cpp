#include "graph_flags.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>

#include "message.hpp"

namespace sb = sagebrush;

namespace cli {

void describe_readout(Flags& flags, sb::StackOptions& model) {
  flags.group("For a set of graphs, where train chooses other defaults and prints them");
  flags.choice("--readout", model.readout, {"auto", "sum", "mean", "max", "attention"},
               "How a graph's nodes become one row [auto: sum for gin, otherwise mean]");
}

void check_graph_flags(const Flags& flags, const sb::Dataset& dataset) {
  if (dataset.num_graphs() == 0) {
    if (!flags.has("--readout")) return;
    throw UsageError(text("--readout: it is for a set of graphs with a label for each, which ",
                          dataset.name(), " is not; leave it out"));
  }
  for (const std::string name :
       {"--sampler", "--importance", "--fanout-rule", "--sample-on-gpu", "--shard"}) {
    if (!flags.has(name) || flags.given().at(name) == "neighbor") continue;
    throw UsageError(text(name, ": ", dataset.name(),
                          " is a set of graphs, whose batches are whole ", "graphs; leave it out"));
  }
}

void choose_graph_model(Flags& flags, const sb::Dataset& dataset) {
  // GIN takes no edge features, and assume_encoder() has chosen for images.
  if (!flags.has_any_of("Model") && dataset.schema().shape.size() == 1 && !dataset.edge_features())
    flags.choose("--arch", "gin");
  if (flags.has("--arch") && flags.given().at("--arch") == "gin" && !flags.has("--fanouts"))
    flags.choose("--layers", "3");
}

void choose_graph_training(Flags& flags, const sb::Dataset& dataset) {
  const std::size_t graphs = std::max<std::size_t>(dataset.train().size(), 1);
  const std::size_t batch = std::bit_floor(std::clamp<std::size_t>(graphs / 12, 1, 128));
  flags.choose("--batch-size", std::to_string(batch));
  // A small set needs many epochs, and can afford them.
  const auto offsets = dataset.graph_offsets();
  std::size_t nodes = 1;
  for (const sb::NodeId graph : dataset.train()) nodes += offsets[graph + 1] - offsets[graph];
  const std::size_t epochs =
      std::min<std::size_t>(5'000'000, 500'000'000 / dataset.source().row_size()) / nodes;
  flags.choose("--epochs",
               std::to_string(std::clamp<std::size_t>((epochs + 5) / 10 * 10, 10, 300)));
  if (!flags.has("--optimizer")) flags.choose("--lr", "0.003");
}

}  // namespace cli

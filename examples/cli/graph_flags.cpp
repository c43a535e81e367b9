#include "graph_flags.hpp"

#include <sagebrush/model/defaults_for.hpp>
#include <string>

#include "fit_flags.hpp"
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
  if (!flags.has_any_of("Model") && sb::defaults_for(dataset).model.arch == sb::Arch::gin)
    flags.choose("--arch", "gin");
  if (flags.has("--arch") && flags.given().at("--arch") == "gin" && !flags.has("--fanouts"))
    flags.choose("--layers", text(sb::defaults_for(dataset, sb::Arch::gin).model.layers));
}

void choose_graph_training(Flags& flags, const sb::Dataset& dataset) {
  const sb::FitOptions fit = sb::defaults_for(dataset).fit;
  flags.choose("--batch-size", text(fit.batch_size));
  flags.choose("--epochs", text(fit.epochs));
  if (!flags.has("--optimizer")) flags.choose("--lr", text(learning_rate(fit)));
}

}  // namespace cli

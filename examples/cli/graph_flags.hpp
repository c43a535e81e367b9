#pragma once

// The flags and the defaults of `train` for a set of graphs.

#include <sagebrush/data/dataset.hpp>
#include <sagebrush/model/spec.hpp>

#include "flags.hpp"

namespace cli {

void describe_readout(Flags& flags, sagebrush::StackOptions& model);

/// Refuses the flags that cannot go with a set of graphs, or that only such a set can go with.
void check_graph_flags(const Flags& flags, const sagebrush::Dataset& dataset);

/// Chooses a new model's architecture and depth, where the flags leave them open.
void choose_graph_model(Flags& flags, const sagebrush::Dataset& dataset);

/// Chooses the batch size, the epochs and the learning rate from the size of the training graphs.
void choose_graph_training(Flags& flags, const sagebrush::Dataset& dataset);

}  // namespace cli

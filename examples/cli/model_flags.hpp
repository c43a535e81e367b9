#pragma once

#include <sagebrush/data/dataset.hpp>
#include <sagebrush/model/spec.hpp>

#include "flags.hpp"

namespace cli {

/// The values of --aggregator, in the order of sagebrush::Reduce.
Names aggregators();

/// Describes the options that the shapes of a model's weights cannot show.
void describe_layers(Flags& flags, sagebrush::StackOptions& model);

/// Describes all of a model's options.
void describe_model(Flags& flags, sagebrush::StackOptions& model);

/// Refuses flags that would have no effect on this model.
void check_model(const Flags& flags, const sagebrush::StackOptions& model);

/// If no model flag was given and the rows are images or volumes, chooses the flags of a model that
/// can see their layout.
void assume_encoder(Flags& flags, const sagebrush::Dataset& dataset);

/// Describes a new model for the dataset. If `speaks`, it says what the flags did not foresee.
sagebrush::ModelSpec new_model(const Flags& flags, const sagebrush::StackOptions& model,
                               const sagebrush::Dataset& dataset, bool speaks);

}  // namespace cli

#pragma once

#include <sagebrush/model/spec.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>

#include "flags.hpp"

namespace cli {

/// Reads a model that Sagebrush saved, or PyG's or TGraphX's weights. `layers` gives what the
/// shapes of another library's weights cannot show.
sagebrush::SavedModel open_model(Text file, const sagebrush::StackOptions& layers);

/// Returns the file's model, with the dropout and the checkpointing that the flags ask for. Throws
/// if another flag contradicts the file. `flags` must write to `model`, which becomes the file's.
sagebrush::ModelSpec adopt_model(const sagebrush::SavedModel& file, const Flags& flags,
                                 sagebrush::StackOptions& model);

/// open_model() for a command that does not train, which needs none of a checkpoint's state.
sagebrush::SavedModel open_to_run(Text file, const sagebrush::StackOptions& layers);

/// adopt_model(), which also refuses the flags that the model's architecture lacks.
sagebrush::ModelSpec checked_spec(const sagebrush::SavedModel& file, const Flags& flags,
                                  sagebrush::StackOptions& model);

/// Describes --model, for a command that runs a model.
void describe_model_file(Flags& flags, std::string& file);

/// Starts the group of flags for what another library's weights do not show.
void describe_foreign_model(Flags& flags, sagebrush::StackOptions& model);

}  // namespace cli

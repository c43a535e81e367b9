#pragma once

#include <sagebrush/data/dataset.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>

#include "flags.hpp"

namespace cli {

/// A model to start from: one that Sagebrush saved, or PyG's or TGraphX's weights.
struct ModelFile : sagebrush::SavedModel {
  /// `layers` gives what another library's shapes cannot show.
  static ModelFile open(Text file, const sagebrush::TensorGraphSageOptions& layers);

  /// Makes `model`, which `flags` write to, the file's. Throws if a flag contradicts it. Dropout
  /// and checkpointing are left to the flags.
  void impose(const Flags& flags, sagebrush::TensorGraphSageOptions& model) const;

  /// Throws unless the model can read the dataset's rows and edges. Returns the shape of the
  /// rows, once the model's columns have been picked from them.
  sagebrush::Extents check_input(const sagebrush::Dataset& dataset) const;

  bool foreign = false;
};

}  // namespace cli

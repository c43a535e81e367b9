#pragma once

#include <memory>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/stages/device_batches.hpp"
#include "sagebrush/data/stages/look_ahead.hpp"

namespace sagebrush::detail {

/// The stages that a loader's source and backend call for.
SAGEBRUSH_OUT_OF_LINE LoaderStages usual_stages(const StageContext& loader) {
  LoaderStages stages;
  if (loader.builder.source.forecast() != nullptr)
    stages.push_back(std::make_unique<LookAhead>(loader));
  if (loader.builder.accelerator != nullptr)
    stages.push_back(std::make_unique<DeviceCopy>(loader, *loader.builder.accelerator));
  return stages;
}

}  // namespace sagebrush::detail

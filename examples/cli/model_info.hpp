#pragma once

#include "flags.hpp"

namespace cli {

/// `sagebrush info` for a saved model, or for another library's weights.
void print_model_info(Text file, bool as_json);

}  // namespace cli

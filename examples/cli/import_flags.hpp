#pragma once

#include <sagebrush/data/import/sources.hpp>

#include "flags.hpp"

namespace cli {

/// The flags that name files to import, and say how to read them.
void describe_sources(Flags& flags, sagebrush::ImportSources& sources);

}  // namespace cli

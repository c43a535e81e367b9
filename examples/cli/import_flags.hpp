#pragma once

#include <sagebrush/data/import.hpp>

#include "flags.hpp"

namespace cli {

/// The flags that name files to import, and say how to read them.
void describe_sources(Flags& flags, sagebrush::ImportSources& sources);

/// `--nodes FILE`, and the flags that say how to read it.
void describe_node_list(Flags& flags, sagebrush::SourceFile& file);

}  // namespace cli

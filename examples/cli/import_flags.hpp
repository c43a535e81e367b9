#pragma once

#include <sagebrush/data/import.hpp>

#include "flags.hpp"

namespace cli {

/// Takes FILE, or FILE:ARRAY if no file has that whole name.
sagebrush::SourceFile parse_file(Text given);

/// One character, or its name, such as "tab".
char parse_mark(Text given);

/// The flags that name files to import, and say how to read them.
void describe_sources(Flags& flags, sagebrush::ImportSources& sources);

/// `--nodes FILE`, and the flags that say how to read it.
void describe_node_list(Flags& flags, sagebrush::SourceFile& file);

/// Whether `next` is a file like `first`, so that one pattern may have matched both.
bool are_parts(Text first, Text next);

}  // namespace cli

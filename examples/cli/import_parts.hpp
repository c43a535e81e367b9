#pragma once

// The flags of import whose values may say whose they are: TYPE=VALUE or FROM:NAME:TO=VALUE.

#include <sagebrush/data/import.hpp>

#include "flags.hpp"

namespace cli {

/// --edges, --features, --labels, --train, --val, --test and --splits.
void describe_main_parts(Flags& flags, sagebrush::ImportSources& sources);

/// --edges-time, --nodes-time, --edges-label and the split of the edges.
void describe_times_and_links(Flags& flags, sagebrush::ImportSources& sources);

/// The hidden flags that choose columns of the nodes' files, such as --features-columns.
void describe_node_columns(Flags& flags, sagebrush::ImportSources& sources);

void describe_edge_columns(Flags& flags, sagebrush::ImportSources& sources);
void describe_categorical(Flags& flags, sagebrush::ImportSources& sources);
void describe_node_count(Flags& flags, sagebrush::ImportSources& sources);

/// Stores a flag's file, or a further part of it. `none` leaves out a part that SOURCE has.
void store_file(Text flag, sagebrush::SourceFile& file, Text given, bool is_further);

Names parse_names(Text given);

}  // namespace cli

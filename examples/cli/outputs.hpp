#pragma once

#include <filesystem>
#include <list>
#include <sagebrush/io/output_claim.hpp>

#include "flags.hpp"
#include "output_formats.hpp"

namespace cli {

/// No other run can claim the same files while these exist.
using Claims = std::list<sagebrush::OutputClaim>;

/// Claims every file that a command will write, after its flags are parsed and before its work.
/// Throws if one cannot be written, has another format's extension, is another run's, is named
/// twice, or would replace an input. The inputs are the dataset's files, and all other files that
/// the flags name. `out` is the format of --out, and `beside_out` is an output that takes its name
/// from --out, if the command has them.
[[nodiscard]] Claims claim_outputs(const Flags& flags, const OutputFormat& out = {},
                                   const std::filesystem::path& beside_out = {});

}  // namespace cli

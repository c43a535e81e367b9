#pragma once

#include <filesystem>
#include <list>
#include <sagebrush/io/output_claim.hpp>

#include "flags.hpp"

namespace cli {

/// No other run can claim the same files while these exist.
using Claims = std::list<sagebrush::OutputClaim>;

/// Claims every file that a command will write, after its flags are parsed and before its work.
/// Throws if one cannot be written, is another run's, is named twice, or would replace an input.
/// The inputs are the dataset's files, and all other files that the flags name.
/// `beside_out` is an output that takes its name from --out, if the command has one.
[[nodiscard]] Claims claim_outputs(const Flags& flags,
                                   const std::filesystem::path& beside_out = {});

}  // namespace cli

#include <sagebrush/train/export_weights.hpp>
#include <string>

#include "commands.hpp"
#include "message.hpp"
#include "output.hpp"
#include "outputs.hpp"

namespace sb = sagebrush;

void cli::export_model(Flags& flags) {
  std::string file;
  std::string out;
  sb::Library library{};
  flags.positional("FILE", file, "A saved model");
  flags.choice("--as", library, {"pyg", "tgraphx"}, "Whose names to use").required = true;
  flags.text("--out", "WEIGHTS.safetensors", out, "The state dict to write").required = true;
  if (!flags.parse()) return;
  const Claims claims = claim_outputs(flags);

  sb::Safetensors contents = sb::read_safetensors(file);
  if (!sb::SavedModel::is_in(contents))
    fail(file, ": Sagebrush did not save this file; give one from train --save");
  const std::string module =
      sb::export_weights(sb::SavedModel::of(std::move(contents)), library, out);
  print_line("wrote ", out, ", the state dict of ", module);
}

#include <filesystem>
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
  flags
      .choice("--as", library, {"pyg", "tgraphx", "torch"},
              "Whose names to use; torch also writes its module, as WEIGHTS.py")
      .required = true;
  flags.text("--out", "WEIGHTS.safetensors", out, "The state dict to write").required = true;
  if (!flags.parse()) return;
  const std::filesystem::path source =
      library == sb::Library::torch ? sb::torch_module_path(out) : "";
  const Claims claims =
      claim_outputs(flags, {"a state dict in safetensors", {".safetensors"}}, source);

  sb::Safetensors contents = sb::read_safetensors(file);
  if (!sb::SavedModel::is_in(contents))
    fail(file, ": Sagebrush did not save this file; give one from train --save");
  const std::string module =
      sb::export_weights(sb::SavedModel::of(std::move(contents)), library, out);
  print_line("wrote ", out, ", the state dict of ", module,
             source.empty() ? "" : text(", and ", source, ", which defines it"));
}

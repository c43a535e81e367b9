#include <numeric>
#include <string>
#include <vector>

#include "commands.hpp"
#include "engine_flags.hpp"
#include "model_file.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "outputs.hpp"
#include "predictions.hpp"

void cli::predict(Flags& flags) {
  std::string folder;
  std::string file;
  std::string out;
  bool json = false;
  sb::TensorGraphSageOptions model;
  EngineFlags machine;
  flags.positional("DATASET", folder, "A dataset folder; it needs no labels or splits");
  flags.text("--model", "FILE", file, "A saved model, or PyG's or TGraphX's weights").required =
      true;
  flags.text("--out", "FILE", out, "Gets every node's logits as .npy, or its id and class as .csv")
      .required = true;
  flags.toggle("--json", json, "Print JSON");
  flags.group("What another library's weights do not show");
  describe_layers(flags, model);
  machine.describe(flags);
  if (!flags.parse()) return;
  const Claims claims = claim_outputs(flags);

  machine.measure_program();
  ModelFile saved = ModelFile::open(file, model);
  saved.training.reset();
  saved.impose(flags, model);
  machine.settle(flags);
  const sb::Dataset dataset = machine.open_dataset(folder, {.labelled = false});
  saved.check_input(dataset);

  std::vector<sb::NodeId> nodes(dataset.features().size());
  std::iota(nodes.begin(), nodes.end(), sb::NodeId{0});
  machine.program_bytes += nodes.size() * sizeof(sb::NodeId);
  const auto engine = machine.make_engine(model, 0);
  engine->load(saved.weights, file);
  saved.weights.clear();
  const sb::InferOptions options{.storage = machine.storage};
  // Another library's weights say nothing of their classes.
  const bool is_unknown = saved.foreign && saved.info.task == sb::Task::multiclass;
  const sb::Schema schema = saved.weights.schema.value_or(
      is_unknown ? dataset.schema() : sb::Schema{.task = saved.info.task});
  if (out.ends_with(".csv") || out.ends_with(".CSV")) {
    PredictionTable table(dataset, schema.task, schema.class_names, out);
    engine->infer_rows(dataset, nodes, options,
                       [&](std::size_t node, const sb::Layout&, std::span<const float> row) {
                         table.set(node, row);
                       });
    table.write();
  } else {
    engine->infer(dataset, nodes, out, options);
  }

  std::vector<std::string> names = schema.class_names;
  for (std::string& name : names) name = sb::detail::printable(name);
  if (json) {
    print_line(Json{{"nodes", nodes.size()},
                    {"outputs", model.classes},
                    {"output_names", names},
                    {"peak_rss_bytes", peak_rss_bytes()}});
    return;
  }
  if (schema.task != sb::Task::multiclass && names.size() > 1) {
    for (std::size_t i = 0; i < names.size(); ++i) print_line("output ", i, " is ", names[i]);
  }
  print_line("wrote ", out, ": ", nodes.size(), " rows of ", model.classes, "; peak memory ",
             sb::format_bytes(peak_rss_bytes()));
}

#include <sagebrush/data/node_list.hpp>
#include <sagebrush/model/embedder.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <string>
#include <utility>
#include <vector>

#include "commands.hpp"
#include "import_flags.hpp"
#include "machine_flags.hpp"
#include "message.hpp"
#include "model_file.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "outputs.hpp"

void cli::predict(Flags& flags) {
  std::string folder;
  std::string file;
  std::string out;
  sb::SourceFile nodes;
  bool embeddings = false;
  bool json = false;
  sb::StackOptions model;
  MachineFlags machine;
  flags.positional("DATASET", folder, "A dataset folder; it needs no labels or splits");
  flags.text("--model", "FILE", file, "A saved model, or PyG's or TGraphX's weights").required =
      true;
  flags
      .text("--out", "FILE", out,
            "Gets each node's logits or embedding as .npy, or a table with its id as .csv")
      .required = true;
  flags.toggle("--embeddings", embeddings, "Write the layer before the head, and not the outputs");
  flags.toggle("--json", json, "Print JSON");
  describe_node_list(flags, nodes);
  flags.group("What another library's weights do not show");
  describe_layers(flags, model);
  machine.describe(flags);
  if (!flags.parse()) return;
  for (const auto& given : flags.given()) {
    if (given.first.starts_with("--nodes-") && !flags.has("--nodes"))
      throw UsageError(given.first + " requires --nodes");
  }
  const Claims claims = claim_outputs(flags);

  machine.measure_program();
  sb::SavedModel saved = open_to_run(file, model);
  sb::ModelSpec spec = checked_spec(saved, flags, model);
  machine.settle(flags);
  const sb::Dataset dataset = machine.open_dataset(folder, {.labelled = false});
  for (Text warning : sb::match_dataset(saved, dataset).warnings) warn(warning);
  const sb::Task task = saved.info.task;
  if (embeddings) {
    saved = sb::embedder_of(std::move(saved));
    spec = saved.spec();
  }
  const bool is_for_all = !flags.has("--nodes");
  const sb::NodeList list =
      is_for_all ? sb::NodeList() : sb::read_node_list(dataset, nodes, machine.memory / 2);
  for (Text warning : list.warnings) warn(warning);

  sb::Session session(spec, machine.session_options());
  session.load(saved);
  saved = {};
  const sb::Reservation held(session.budget(), "the nodes' ids",
                             list.nodes.size() * sizeof(sb::NodeId));
  const sb::InferOptions options{.storage = machine.storage};
  const sb::Schema schema = is_for_all ? session.predict(dataset, out, options)
                                       : session.predict(dataset, list.nodes, out, options);
  const std::size_t rows = is_for_all ? dataset.num_nodes() : list.nodes.size();

  std::vector<std::string> names = schema.class_names;
  for (std::string& name : names) name = sb::printable(name);
  if (json) {
    print_line(Json{{"nodes", rows},
                    {"task", name_of(embeddings ? task : schema.task)},
                    {"embeddings", schema.task == sb::Task::links},
                    {"outputs", spec.outputs()},
                    {"output_names", names},
                    {"peak_rss_bytes", peak_rss_bytes()}});
    return;
  }
  if (schema.task != sb::Task::multiclass && names.size() > 1) {
    for (std::size_t i = 0; i < names.size(); ++i) print_line("output ", i, " is ", names[i]);
  }
  print_line("wrote ", out, ": ", rows,
             schema.task == sb::Task::links ? " embeddings of " : " rows of ", spec.outputs(),
             "; peak memory ", sb::format_bytes(peak_rss_bytes()));
}

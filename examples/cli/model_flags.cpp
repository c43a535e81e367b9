#include "model_flags.hpp"

#include <sagebrush/model/defaults_for.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <string>

#include "fit_flags.hpp"
#include "message.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

void check_types(const Flags& flags, const sb::StackOptions& model, const sb::ModelSpec& spec,
                 const sb::Dataset& dataset, bool speaks) {
  for (const sb::InputSpec& input : spec.inputs) {
    if (input.kind != sb::InputKind::embedding || model.embedding != 0) continue;
    const std::string type =
        text("the type '", sb::printable(input.type), "' has no features, so ");
    if (flags.has("--embedding"))
      throw UsageError(text("--embedding: ", type, "it needs one; give a width of at least 1"));
    if (speaks) warn(type, "each of its nodes gets a trainable embedding of width ", input.width);
  }
  if (speaks && dataset.edge_features())
    warn("a model with node types takes no edge features, so the dataset's go unused");
}

}  // namespace

Names aggregators() { return {"mean", "sum", "max"}; }

void describe_layers(Flags& flags, sb::StackOptions& model) {
  flags.choice("--aggregator", model.reduce, aggregators(), "Over neighbours [{}]");
  flags.toggle("--max-after-weights", model.max_after_weights,
               "Take the maximum as TGraphX does, and not as PyG does");
  flags.toggle("--normalize", model.normalize, "Scale each layer's output to length 1");
  flags.toggle("--residual", model.residual, "Add each layer's input to its output");
}

void describe_model(Flags& flags, sb::StackOptions& model) {
  flags.group("Model");
  flags.choice("--arch", model.arch, {"sage", "gcn", "gat", "gatv2", "gin", "rgcn"},
               "The kind of layer [{}]");
  flags.count("--hidden", model.hidden, 1, "Channels between layers [{}]");
  flags.count("--heads", model.heads, 1, "gat, gatv2: attention heads, which share --hidden [{}]");
  flags.count("--embedding", model.embedding, 0,
              "The width of a trainable vector for each node [0; 64 if there are no features]");
  flags.real("--dropout", model.dropout, "Between layers, and of attention [{}]", 1);
  describe_layers(flags, model);
  flags.count("--kernel", model.kernel, 1, "The layers' length along each axis; odd [{}]", 255);
  flags.add("--encoder", "LIST",
            "Channels of convolutions that first make each row a vector [with no model flag, "
            "chosen for images and volumes]",
            [&model](Text list) {
              model.encoder = parse_list(list, "8,16: each convolution's channels", [](Text item) {
                return parse_integer<std::size_t>(item, 1);
              });
            });
  flags.count("--encoder-kernel", model.encoder_kernel, 1, "Of those convolutions [{}]", 255);
  flags.count("--encoder-stride", model.encoder_stride, 1, "Of those convolutions [{}]", 255);
  flags.toggle("--checkpointing", model.checkpointing, "Recompute activations, to keep fewer");
}

void check_model(const Flags& flags, const sb::StackOptions& model) {
  for (const std::string name :
       {"--aggregator", "--max-after-weights", "--normalize", "--residual", "--kernel"}) {
    if (flags.has(name) && model.arch != sb::Arch::sage &&
        (model.arch != sb::Arch::rgcn || name != "--aggregator"))
      throw UsageError(text(name, ": it is for --arch sage, not ", name_of(model.arch)));
  }
  if (flags.has("--heads") && model.arch != sb::Arch::gat && model.arch != sb::Arch::gatv2)
    throw UsageError(text("--heads: it is for --arch gat|gatv2, not ", name_of(model.arch)));
  if (model.max_after_weights && model.reduce != sb::Reduce::max)
    throw UsageError("--max-after-weights requires --aggregator max");
  for (const std::string name : {"--encoder-kernel", "--encoder-stride"}) {
    if (flags.has(name) && model.encoder.empty()) throw UsageError(name + " requires --encoder");
  }
}

void assume_encoder(Flags& flags, const sb::Dataset& dataset) {
  // A sweep needs the rows' own grid in the first layer.
  if (flags.has_any_of("Model") || (flags.has("--cache") && flags.given().at("--cache") == "sweep"))
    return;
  const auto [model, fit] = sb::defaults_for(dataset);
  if (model.encoder.empty()) return;
  Names channels;
  for (const std::size_t width : model.encoder) channels.push_back(text(width));
  flags.choose("--encoder", joined(channels, ","));
  flags.choose("--hidden", text(model.hidden));
  flags.choose("--dropout", text(model.dropout));
  if (!flags.has("--optimizer")) flags.choose("--lr", text(learning_rate(fit)));
}

sb::ModelSpec new_model(const Flags& flags, const sb::StackOptions& model,
                        const sb::Dataset& dataset, bool speaks) {
  sb::ModelSpec spec = sb::spec_for(dataset, model);
  if (const sb::LayerSpec& first = spec.layers.front();
      first.concat && first.out % first.heads != 0) {
    throw UsageError(text("--heads: ", first.heads, " heads cannot share --hidden ", first.out,
                          " evenly; make --hidden a multiple of the heads"));
  }
  if (dataset.has_types()) {
    check_types(flags, model, spec, dataset, speaks);
    return spec;
  }
  if (!dataset.has_features() && model.embedding == 0 && dataset.num_graphs() == 0) {
    if (flags.has("--embedding")) {
      spec.inputs = {{.shape = dataset.schema().shape}};
    } else if (speaks) {
      warn(dataset.name(), " has no features, so each node gets a trainable embedding of width ",
           spec.inputs.front().width, "; --embedding sets that width, and 0 trains without one");
    }
  }
  if (speaks && dataset.edge_features() && model.arch != sb::Arch::sage)
    warn("--arch ", name_of(model.arch), " takes no edge features, so the dataset's go unused");
  return spec;
}

}  // namespace cli

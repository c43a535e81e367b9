#include "model_file.hpp"

#include <cstdio>
#include <sagebrush/train/import_weights.hpp>

#include "output.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

bool takes_rows(const ModelFile& file, const sb::Extents& rows) {
  const sb::TensorGraphSageOptions& model = file.architecture();
  if (!model.encoder.empty()) return rows == model.shape;
  // No weight depends on the number of positions.
  return sb::Layout::of(0, rows).channels == sb::Layout::of(0, model.shape).channels &&
         (file.foreign || rows.size() == model.shape.size());
}

}  // namespace

ModelFile ModelFile::open(Text file, const sb::TensorGraphSageOptions& layers) {
  sb::Safetensors contents = sb::read_safetensors(file);
  if (is_in(contents)) return {of(std::move(contents))};
  return {
      sb::import_weights(std::move(contents), {layers.reduce, layers.normalize, layers.residual}),
      true};
}

void ModelFile::impose(const Flags& flags, sb::TensorGraphSageOptions& model) const {
  sb::TensorGraphSageOptions own = architecture();
  own.dropout = 0;
  own.checkpointing = false;
  model = own;
  flags.store_again();
  own.dropout = model.dropout;
  own.checkpointing = model.checkpointing;

  nlohmann::json saved;
  nlohmann::json asked;
  sb::detail::visit_fields(own, sb::detail::JsonWriter{saved});
  sb::detail::visit_fields(model, sb::detail::JsonWriter{asked});
  for (const auto& item : saved.items()) {
    if (asked[item.key()] == item.value()) continue;
    sb::detail::fail(path, ": its model has ", item.key(), " ", item.value().dump(),
                     ", but the flags ask for ", asked[item.key()].dump(),
                     "; leave that flag out, or train a new model");
  }
}

void ModelFile::check_input(const sb::Dataset& dataset) const {
  const sb::TensorGraphSageOptions& model = architecture();
  const auto rows = dataset.features().row_shape();
  if (!takes_rows(*this, {rows.begin(), rows.end()})) {
    sb::detail::fail(path, ": its model takes rows of shape ", shape_text(model.shape), ", but ",
                     dataset.folder(), " has ", shape_text(rows),
                     "; give it a dataset like its own");
  }
  if (const auto& edges = dataset.edge_features(); !model.edge_shape.empty()) {
    if (!edges || sb::Layout::of(0, edges->row_shape()).channels != model.edge_shape.front() ||
        (edges->row_shape().size() > 1) != (model.edge_shape.size() > 1)) {
      sb::detail::fail(path, ": its model takes edge features of shape ",
                       shape_text(model.edge_shape), ", but ", dataset.folder(), " has ",
                       edges ? shape_text(edges->row_shape()) : "none",
                       "; give it a dataset like its own");
    }
  } else if (edges) {
    std::fputs("sagebrush: warning: the model takes no edge features, so the dataset's go unused\n",
               stderr);
  }
  if (dataset.graph().weights().empty() != info.edge_weights) return;
  std::fprintf(stderr, "sagebrush: warning: the dataset has %sedge weights, but the model %s %s\n",
               info.edge_weights ? "no " : "", foreign ? "may have been trained" : "was trained",
               info.edge_weights ? "with some" : "without");
}

}  // namespace cli

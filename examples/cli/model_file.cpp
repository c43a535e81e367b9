#include "model_file.hpp"

#include <sagebrush/train/data_match.hpp>
#include <sagebrush/train/import_weights.hpp>

#include "output.hpp"
#include "warning.hpp"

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

sb::Extents ModelFile::check_input(const sb::Dataset& dataset) const {
  const sb::TensorGraphSageOptions& model = architecture();
  sb::Schema named = weights.schema.value_or(sb::Schema());
  named.shape = {};  // The architecture says more of that.
  const sb::Transform columns = sb::detail::match_features({.schema = named}, dataset, {});
  const auto shape = sb::detail::transformed_shape(columns, dataset.features().row_shape());
  sb::Extents rows(shape.begin(), shape.end());
  if (!takes_rows(*this, rows)) {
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
    warn("the model takes no edge features, so the dataset's go unused");
  }
  if (!named.feature_names.empty() && dataset.schema().feature_names.empty()) {
    warn("the dataset's columns have no names, so they are taken to be the model's, in its order: ",
         sb::detail::some_names(named.feature_names));
  }
  if (named.feature_names.empty() && !dataset.schema().feature_names.empty()) {
    warn("the model has no names for its columns, so it takes the dataset's in their order: ",
         sb::detail::some_names(dataset.schema().feature_names));
  }
  if (dataset.graph().weights().empty() == info.edge_weights) {
    warn("the dataset has ", info.edge_weights ? "no " : "", "edge weights, but the model ",
         foreign ? "may have been" : "was", " trained ",
         info.edge_weights ? "with some" : "without");
  }
  return rows;
}

}  // namespace cli

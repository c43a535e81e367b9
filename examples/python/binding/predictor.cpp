#include <algorithm>
#include <cstdint>
#include <sagebrush/infer/predictor.hpp>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

struct Served : sb::Predictor {
  std::size_t num_nodes;  // The length of a mask.
};

void make_predictor(Served* self, const Path& model, const sb::Dataset& dataset,
                    const std::optional<std::vector<int>>& fanouts, std::uint64_t seed,
                    std::optional<double> memory) {
  const sb::PredictorOptions options{fanouts.value_or(std::vector<int>()), seed, bytes_of(memory)};
  sb::Predictor predictor = [&] {
    const WithoutGil released;
    return sb::Predictor(sb::SavedModel::open(model), dataset, options);
  }();
  warn(predictor.warnings());
  new (self) Served{std::move(predictor), dataset.labels().size()};
}

Array score_nodes(const Served& predictor, const ArrayLike& nodes) {
  constexpr std::size_t chunk = 256;
  const std::vector<sb::NodeId> ids = ids_of(nodes, "nodes", predictor.num_nodes);
  const std::size_t width = predictor.outputs();
  std::vector<float> outputs(ids.size() * width);
  {
    const WithoutGil released;
    SignalPoll poll;
    for (std::size_t done = 0; done < ids.size(); done += chunk) {
      poll();
      const std::size_t count = std::min(chunk, ids.size() - done);
      predictor.predict(std::span(ids).subspan(done, count),
                        std::span(outputs).subspan(done * width, count * width));
    }
  }
  return to_python(std::move(outputs), {ids.size(), width});
}

Array score_new_node(const Served& predictor, const ArrayLike& x, const ArrayLike& neighbors,
                     const std::optional<ArrayLike>& edge_weight) {
  const Input given = checked("floats", x, "x");
  if (const auto& schema = predictor.schema(); schema && given.ndim() > 1) {
    const sb::Extents shape(given.shape_ptr(), given.shape_ptr() + given.ndim());
    if (shape != schema->shape) {
      throw std::invalid_argument("x: the shape is " + sb::shape_text(shape) +
                                  "; give one row of " + sb::shape_text(schema->shape));
    }
  }
  const std::vector<float> row = copy_of(values_of<float>(given));
  const std::vector<sb::NodeId> ids = ids_of(neighbors, "neighbors", predictor.num_nodes);
  std::vector<float> weights;
  if (edge_weight)
    weights = copy_of(values_of<float>(checked("floats", *edge_weight, "edge_weight")));
  return to_python([&] {
    const WithoutGil released;
    return predictor.predict_new({.row = row, .neighbors = ids, .edge_weights = weights});
  }());
}

}  // namespace

void bind_predictor(nb::module_& module) {
  nb::class_<Served>(module, "Predictor",
                     "Scores a few nodes at a time with a saved model, from any thread.")
      .def("__init__", &make_predictor, "model"_a, "dataset"_a, nb::kw_only(),
           "fanouts"_a = nb::none(), "seed"_a = 0, "memory"_a = nb::none())
      .def("predict", &score_nodes, "nodes"_a, "A row of outputs for each of these nodes.")
      .def("predict_new", &score_new_node, "x"_a, "neighbors"_a, "edge_weight"_a = nb::none(),
           "The outputs for a node that the graph lacks, with edges from `neighbors`.");
}

}  // namespace binding

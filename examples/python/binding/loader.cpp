#include <cstdint>
#include <memory>
#include <sagebrush/data/array_loader.hpp>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

class Batch : public nb::object {
  NB_OBJECT_DEFAULT(Batch, object, "sagebrush.batch.Batch[numpy.typing.NDArray[typing.Any]]",
                    is_anything)
};

struct Batches {
  sb::ArrayLoader loader;
  std::size_t target_width = 0;
  std::uint64_t next_epoch = 0;
  std::size_t starts = 0;
};
using Loader = Exclusive<Batches>;

struct Epoch {
  Loader* loader;
  std::size_t start;
  bool ended = false;
};

template <class T>
nb::object unless_empty(std::vector<T>& values) {
  return values.empty() ? nb::none() : nb::object(to_python(std::move(values)));
}

nb::dict edge_fields(sb::EdgeArrays& edges) {
  nb::dict fields;
  const std::size_t count = edges.index.size() / 2;
  fields["edge_index"] = to_python(std::move(edges.index), {2, count});
  fields["edge_weight"] = unless_empty(edges.weights);
  fields["edge_attr"] = edges.features.data ? nb::object(to_python(edges.features)) : nb::none();
  return fields;
}

Batch to_batch(sb::ArrayBatch& batch, std::size_t target_width) {
  const nb::module_ classes = nb::module_::import_("sagebrush.batch");
  nb::list layers;
  for (sb::EdgeArrays& layer : batch.layers) {
    const nb::dict fields = edge_fields(layer);
    fields["size"] = std::pair(layer.sources, layer.destinations);
    layers.append(call_python(classes.attr("Layer"), nb::tuple(), fields));
  }
  const nb::dict fields = edge_fields(batch.subgraph);
  fields["x"] = to_python(batch.features);
  fields["y"] = target_width == 0
                    ? to_python(std::move(batch.labels))
                    : to_python(std::move(batch.targets), {batch.seeds, target_width});
  fields["n_id"] = to_python(std::move(batch.nodes));
  fields["batch_size"] = batch.seeds;
  fields["layers"] = layers;
  fields["num_sampled_nodes"] = batch.hop_nodes;
  fields["num_sampled_edges"] = batch.hop_edges;
  fields["loss_weight"] = unless_empty(batch.loss_weights);
  return nb::borrow<Batch>(call_python(classes.attr("Batch"), nb::tuple(), fields));
}

Batch next_batch(Epoch& epoch) {
  if (epoch.ended) throw nb::stop_iteration();
  std::size_t target_width = 0;
  std::optional<sb::ArrayBatch> batch = epoch.loader->use([&](Batches& batches) {
    if (epoch.start != batches.starts) {
      throw sb::Error(
          "Loader: a later epoch has started, which ends this one; make a second "
          "Loader to iterate twice at a time");
    }
    while (!batches.loader.wait_for(poll_period)) check_signals();
    target_width = batches.target_width;
    return batches.loader.next();
  });
  epoch.ended = !batch;
  if (!batch) throw nb::stop_iteration();
  return to_batch(*batch, target_width);
}

Epoch start_epoch(Loader& loader, std::optional<std::uint64_t> number) {
  return loader.use([&](Batches& batches) {
    const std::uint64_t epoch = number.value_or(batches.next_epoch);
    batches.next_epoch = epoch + 1;
    const Epoch started{&loader, ++batches.starts};
    batches.loader.start(epoch);
    return started;
  });
}

void make_loader(Loader* self, const sb::Dataset& dataset, const sb::AnySampler& sampler,
                 const ArrayLike& nodes, std::size_t batch_size, bool shuffle, bool drop_last,
                 std::optional<double> memory, std::size_t workers, std::uint64_t seed,
                 const nb::object& dtype) {
  const std::vector<sb::NodeId> seeds = ids_of(nodes, "nodes", dataset.num_nodes());
  const sb::ArrayLoaderOptions options{batch_size,
                                       shuffle,
                                       drop_last,
                                       workers,
                                       seed,
                                       bytes_of(memory),
                                       output_dtype(dataset.source(), dtype)};
  const WithoutGil released;
  // NOLINTNEXTLINE(modernize-make-unique): Clang 14 cannot make an aggregate with parentheses
  std::unique_ptr<Batches> batches(new Batches{
      {dataset, sampler, seeds, options}, dataset.targets().count != 0 ? dataset.classes() : 0});
  new (self) Loader("Loader", std::move(batches));
}

Figures counters_of(Loader& loader) {
  const auto [cache, peak] = loader.use([](const Batches& batches) {
    return std::pair(batches.loader.counters(), batches.loader.budget().peak());
  });
  const nb::dict figures;
  figures["hits"] = cache.hits;
  figures["misses"] = cache.misses;
  figures["peak_bytes"] = peak;
  return nb::borrow<Figures>(figures);
}

}  // namespace

void bind_loader(nb::module_& module) {
  nb::class_<Epoch>(module, "Epoch", "One pass over a loader's batches.")
      .def(
          "__iter__", [](Epoch& self) { return &self; }, nb::rv_policy::reference)
      .def("__next__", &next_batch);

  const sb::ArrayLoaderOptions usual;
  nb::class_<Loader>(module, "Loader",
                     "Samples batches around `nodes` and reads their features, on its own threads "
                     "and within `memory`. Each iteration over it is the next epoch.")
      .def("__init__", &make_loader, "dataset"_a, "sampler"_a, "nodes"_a, nb::kw_only(),
           "batch_size"_a = usual.batch_size, "shuffle"_a = false, "drop_last"_a = usual.drop_last,
           "memory"_a = nb::none(), "workers"_a = usual.workers, "seed"_a = usual.seed,
           "dtype"_a = nb::none())
      .def("__len__",
           [](Loader& self) { return self.use([](const Batches& b) { return b.loader.size(); }); })
      .def(
          "__iter__", [](Loader& self) { return start_epoch(self, std::nullopt); },
          nb::keep_alive<0, 1>())
      .def(
          "epoch", [](Loader& self, std::uint64_t number) { return start_epoch(self, number); },
          "number"_a, nb::keep_alive<0, 1>(),
          "Starts that epoch, whose batches depend only on the seed and its number.")
      .def("counters", &counters_of, "The cache's hits and misses, and the budget's peak_bytes.");
}

}  // namespace binding

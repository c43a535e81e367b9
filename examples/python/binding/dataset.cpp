#include <cstdint>
#include <memory>
#include <sagebrush/data/dataset.hpp>
#include <variant>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

using Name = std::optional<std::string>;
using Given = std::optional<ArrayLike>;

std::optional<sb::Task> task_of(const Name& task) {
  if (!task) return std::nullopt;
  return choice<sb::Task>("task", *task, {"multiclass", "multilabel", "regression"});
}

sb::AnySource source_of(const std::variant<Store, ArrayLike>& x) {
  if (const Store* store = std::get_if<Store>(&x)) return store->rows;
  const auto rows = std::make_shared<const InputRows>(std::get<ArrayLike>(x), "x");
  return sb::MemoryStore::view(rows->bytes, rows->dtype, rows->row_shape, rows);
}

void make_dataset(sb::Dataset* self, const sb::Graph& graph,
                  const std::variant<Store, ArrayLike>& x, const Given& y, const Given& train,
                  const Given& val, const Given& test, Name task) {
  const sb::AnySource source = source_of(x);
  if (y && !task) task = nb::cast<Name>(call_helper("task_for", *y, "y", source.size()));
  sb::Supervision truth{.task = task_of(task)};
  if (y) {
    const Input given = checked("labels", *y, "y", source.size(), task);
    if (given.dtype() == nb::dtype<sb::Label>()) {
      truth.labels = copy_of(values_of<sb::Label>(given));
    } else {
      truth.targets = copy_of(values_of<float>(given));
    }
  }
  const auto split = [&](const Given& ids, const char* name) {
    return ids ? ids_of(*ids, name, source.size()) : std::vector<sb::NodeId>();
  };
  sb::Splits splits{split(train, "train"), split(val, "val"), split(test, "test")};
  if ((train || val || test) && splits.train.empty() && splits.val.empty() && splits.test.empty()) {
    throw std::invalid_argument(
        "train, val, test: they name no node; give some, or leave all three out for a random "
        "split");
  }
  const WithoutGil released;
  new (self) sb::Dataset(sb::Dataset::from(graph, source, std::move(truth), std::move(splits)));
}

}  // namespace

void bind_dataset(nb::module_& module) {
  using sb::Dataset;
  nb::class_<Dataset>(module, "Dataset", "A graph with features, labels and splits.")
      .def("__init__", &make_dataset, "graph"_a, "x"_a, "y"_a = nb::none(), nb::kw_only(),
           "train"_a = nb::none(), "val"_a = nb::none(), "test"_a = nb::none(),
           "task"_a = nb::none(),
           "A contiguous array `x` is read where it lies. A split is a list of ids or a mask. "
           "Without any, the labelled nodes are split 60/20/20, at random or by their times.")
      .def_static(
          "open",
          [](const Path& folder, std::optional<double> memory, const Name& task, bool labelled) {
            const sb::DatasetOptions options{
                .memory = bytes_of(memory), .task = task_of(task), .labelled = labelled};
            return abandonable([folder, options] { return Dataset::open(folder, options); });
          },
          "folder"_a, nb::kw_only(), "memory"_a = nb::none(), "task"_a = nb::none(),
          "labelled"_a = true,
          "Opens a folder. A graph of over a quarter of `memory` stays on the disk.")
      .def_prop_ro("graph", [](const Dataset& self) { return self.graph(); })
      .def_prop_ro("num_nodes", &Dataset::num_nodes)
      .def_prop_ro("num_classes", &Dataset::classes, "Or the number of targets for each node.")
      .def_prop_ro("class_names", [](const Dataset& self) { return self.schema().class_names; })
      .def_prop_ro(
          "shape",
          [](const Dataset& self) { return shape_tuple(self.num_nodes(), self.schema().shape); },
          "That of the features.")
      .def_prop_ro("task", [](const Dataset& self) { return std::string(name_of(self.task())); })
      .def_prop_ro("train", [](const Dataset& self) { return to_python(self.train()); })
      .def_prop_ro("val", [](const Dataset& self) { return to_python(self.val()); })
      .def_prop_ro("test", [](const Dataset& self) { return to_python(self.test()); });
}

}  // namespace binding

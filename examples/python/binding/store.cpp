#include <algorithm>
#include <cstdint>
#include <memory>
#include <sagebrush/data/open_features.hpp>
#include <sagebrush/store/any_feature_writer.hpp>
#include <string>

#include "arrays.hpp"
#include "calls.hpp"

namespace binding {
namespace {

struct Draft {
  std::optional<sb::AnyFeatureWriter> file;
  sb::Extents row_shape;

  sb::AnyFeatureWriter& open() {
    if (!file) throw sb::Error("FeatureWriter: it is closed; create another");
    return *file;
  }
};
using Writer = Exclusive<Draft>;

/// The rows to move between two looks at the signals.
std::size_t chunk_rows(std::size_t row_bytes) {
  return std::clamp<std::size_t>(sb::MiB(4) / std::max<std::size_t>(row_bytes, 1), 1, 1024);
}

Store open_store(const Path& path) {
  return abandonable([path] { return Store(sb::open_features(path), path); });
}

Array fetch(const Store& store, const ArrayLike& listed, const nb::object& dtype) {
  const std::vector<sb::NodeId> ids = ids_of(listed, "ids", store.rows.size());
  sb::RowArray out{.dtype = output_dtype(store.rows, dtype), .shape = {ids.size()}};
  out.shape.insert(out.shape.end(), store.rows.row_shape().begin(), store.rows.row_shape().end());
  {
    const WithoutGil released;
    const std::size_t bytes = store.rows.row_size() * sb::size_of(out.dtype);
    out.data = {static_cast<std::byte*>(::operator new(ids.size() * bytes)),
                [](std::byte* data) { ::operator delete(data); }};
    const std::size_t chunk = chunk_rows(bytes);
    SignalPoll poll;
    for (std::size_t done = 0; done < ids.size(); done += chunk) {
      poll();
      const auto some = std::span(ids).subspan(done, std::min(chunk, ids.size() - done));
      store.rows.gather(some, out.dtype, {out.data.get() + (done * bytes), some.size() * bytes});
    }
  }
  return to_python(out);
}

void write(Writer& writer, std::size_t first, const ArrayLike& values) {
  const InputRows rows(values, "rows");
  writer.use([&](Draft& draft) {
    if (rows.row_shape != draft.row_shape) {
      throw std::invalid_argument("rows: each has the shape " + sb::shape_text(rows.row_shape) +
                                  ", but the store's have " + sb::shape_text(draft.row_shape) +
                                  "; give an array whose first axis counts the rows");
    }
    const std::size_t count = rows.array.shape(0);
    const std::size_t bytes = count == 0 ? 0 : rows.bytes.size() / count;
    draft.open().check_room(first, count);
    const std::size_t chunk =
        std::max<std::size_t>(sb::MiB(16) / std::max<std::size_t>(bytes, 1), 1);
    SignalPoll poll;
    for (std::size_t done = 0; done < count; done += chunk) {
      poll();
      draft.open().write(first + done,
                         rows.bytes.subspan(done * bytes, std::min(chunk, count - done) * bytes),
                         rows.dtype);
    }
  });
}

Store commit(Writer& writer) {
  return writer.use([](Draft& draft) {
    const sb::AnyFeatureStore rows = draft.open().commit();
    draft.file.reset();
    return Store(rows, rows.path());
  });
}

/// Commits, unless the block raised or has committed. Otherwise nothing is left behind.
void leave_block(Writer& writer, const nb::args& raised) {
  const bool succeeded = raised.empty() || raised[0].is_none();
  writer.use([&](Draft& draft) {
    std::optional<sb::AnyFeatureWriter> file = std::exchange(draft.file, std::nullopt);
    if (file && succeeded) file->commit();
  });
}

}  // namespace

void bind_store(nb::module_& module) {
  nb::class_<Store> store(module, "FeatureStore",
                          "A read-only file with a row of features for each node. Threads may "
                          "share it, and it can be pickled for a worker process.");
  nb::class_<Writer>(module, "FeatureWriter", "Fills a new store. A `with` block commits it.")
      .def("write", &write, "first"_a, "rows"_a,
           "Writes rows from row `first` on, converted to the store's type. Any order will do.")
      .def("commit", &commit, "Puts the file in place and opens it. Every row must be written.")
      .def(
          "__enter__", [](Writer& self) { return &self; }, nb::rv_policy::reference)
      .def("__exit__", &leave_block, nb::sig("def __exit__(self, *raised: object) -> None"));

  store
      .def_static("open", &open_store, "path"_a,
                  "Opens a .npy file, or the features of a dataset's folder. Reads no rows.")
      .def_static(
          "create",
          [](const Path& path, const sb::Extents& shape, const nb::object& dtype) {
            if (shape.empty()) throw std::invalid_argument("shape: it is empty; give (rows, ...)");
            return new Writer(
                "FeatureWriter",
                std::make_unique<Draft>(Draft{
                    sb::AnyFeatureWriter(std::filesystem::absolute(path), dtype_of(dtype), shape),
                    sb::Extents(shape.begin() + 1, shape.end())}));
          },
          "path"_a, "shape"_a, "dtype"_a = "float32",
          "Starts a .npy file of shape (rows, ...). Nothing at `path` changes until the commit.")
      .def("fetch", &fetch, "ids"_a, "dtype"_a = nb::none(),
           "Copies these rows, in this order, into a new array of shape (len(ids), ...).")
      .def("__len__", [](const Store& self) { return self.rows.size(); })
      .def_prop_ro(
          "shape",
          [](const Store& self) { return shape_tuple(self.rows.size(), self.rows.row_shape()); })
      .def_prop_ro("dtype",
                   [](const Store& self) { return std::string(name_of(self.rows.dtype())); })
      .def("__getstate__", [](const Store& self) { return std::pair(self.origin, self.written); })
      .def("__setstate__", [](Store* self, const std::pair<Path, std::int64_t>& state) {
        Store opened = open_store(state.first);
        if (opened.written != state.second) {
          throw sb::Error(state.first.native() +
                          ": the file has changed since the store was opened; open it again");
        }
        new (self) Store(std::move(opened));
      });
}

}  // namespace binding

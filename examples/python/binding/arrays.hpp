#pragma once

// Arrays to and from Python. sagebrush/_arrays.py checks those that come in.

#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <sagebrush/data/array_batch.hpp>
#include <sagebrush/store/any_source.hpp>
#include <span>
#include <utility>
#include <vector>

#include "binding.hpp"

namespace binding {

inline bool is_anything(PyObject* /*object*/) { return true; }

// These are any object. They only give the stubs a type's name.
class ArrayLike : public nb::object {
  NB_OBJECT_DEFAULT(ArrayLike, object, "numpy.typing.ArrayLike", is_anything)
};
class Array : public nb::object {
  NB_OBJECT_DEFAULT(Array, object, "numpy.typing.NDArray[typing.Any]", is_anything)
};
class Figures : public nb::object {
  NB_OBJECT_DEFAULT(Figures, object, "dict[str, typing.Any]", is_anything)
};

/// A view that keeps its array alive. Any thread may destroy it.
using Input = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// Calls a function of sagebrush/_arrays.py.
template <class... Arguments>
nb::object call_helper(const char* function, const Arguments&... arguments) {
  return call_python(nb::module_::import_("sagebrush._arrays").attr(function),
                     nb::make_tuple(arguments...));
}

/// The same for one that checks an array.
template <class... Arguments>
Input checked(const char* function, nb::handle value, const char* name,
              const Arguments&... arguments) {
  return nb::cast<Input>(call_helper(function, value, name, arguments...));
}

template <class T>
std::span<const T> values_of(const Input& array) {
  return {static_cast<const T*>(array.data()), array.size()};
}

template <class T>
std::vector<T> copy_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

/// Takes a mask too, if it is told the `count` of nodes.
std::vector<sb::NodeId> ids_of(nb::handle value, const char* name,
                               std::optional<std::size_t> count = std::nullopt);

/// Feature rows, where they lie.
struct InputRows {
  InputRows(nb::handle value, const char* name);

  Input array;
  std::span<const std::byte> bytes;
  sb::DType dtype = sb::DType::float32;
  sb::Extents row_shape;
};

/// From a name, or from NumPy's or PyTorch's type.
sb::DType dtype_of(nb::handle dtype);

/// The type in which Python gets a source's rows. Unless one is `asked` for, it is the stored type,
/// or float32 where that is quantised or is bfloat16, which NumPy lacks.
sb::DType output_dtype(const sb::AnySource& source, nb::handle asked);

/// A NumPy array that shares the rows. For bfloat16, it is an object with only `__dlpack__`.
Array to_python(const sb::RowArray& rows);

Array to_python(std::shared_ptr<void> data, nb::dlpack::dtype dtype, const sb::Extents& shape);

template <class T>
Array to_python(std::vector<T> values, sb::Extents shape = {}) {
  if (shape.empty()) shape = {values.size()};
  values.reserve(1);  // NumPy takes a null address for a request to allocate.
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  return to_python({owner, owner->data()}, nb::dtype<T>(), shape);
}

/// As int64, which is what PyTorch indexes with.
inline Array to_python(std::span<const sb::NodeId> ids) {
  return to_python(std::vector<std::int64_t>(ids.begin(), ids.end()));
}

inline nb::typed<nb::tuple, int, nb::ellipsis> shape_tuple(std::size_t rows,
                                                           std::span<const std::size_t> row_shape) {
  nb::list shape;
  shape.append(rows);
  for (const std::size_t extent : row_shape) shape.append(extent);
  return nb::tuple(shape);
}

}  // namespace binding

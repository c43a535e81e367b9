#include "arrays.hpp"

#include <array>
#include <cstdint>
#include <string>

namespace binding {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype to_dlpack(sb::DType dtype) {
  constexpr std::array codes = {Code::Float, Code::Float, Code::Float, Code::Bfloat,
                                Code::Int,   Code::UInt,  Code::Int,   Code::UInt};
  return {static_cast<std::uint8_t>(codes.at(static_cast<std::size_t>(dtype))),
          static_cast<std::uint8_t>(8 * sb::size_of(dtype)), 1};
}

}  // namespace

std::vector<sb::NodeId> ids_of(nb::handle value, const char* name,
                               std::optional<std::size_t> count) {
  return copy_of(values_of<sb::NodeId>(checked("ids", value, name, count)));
}

InputRows::InputRows(nb::handle value, const char* name)
    : array(checked("rows", value, name)),
      bytes(static_cast<const std::byte*>(array.data()), array.nbytes()) {
  if (array.ndim() == 0)
    throw std::invalid_argument(std::string(name) + ": it is one number; give an array of rows");
  while (to_dlpack(dtype) != array.dtype())
    dtype = static_cast<sb::DType>(static_cast<int>(dtype) + 1);
  for (std::size_t axis = 1; axis < array.ndim(); ++axis) row_shape.push_back(array.shape(axis));
}

sb::DType dtype_of(nb::handle dtype) {
  return choice<sb::DType>(
      "dtype", nb::cast<std::string>(call_helper("dtype_name", dtype)),
      {"float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16"});
}

sb::DType output_dtype(const sb::AnySource& source, nb::handle asked) {
  if (!asked.is_none()) return dtype_of(asked);
  const bool widens = source.dtype() == sb::DType::bfloat16 || !source.scales().empty();
  return widens ? sb::DType::float32 : source.dtype();
}

Array to_python(const sb::RowArray& rows) {
  return to_python(rows.data, to_dlpack(rows.dtype), rows.shape);
}

Array to_python(std::shared_ptr<void> data, nb::dlpack::dtype dtype, const sb::Extents& shape) {
  void* const start = data.get();
  const nb::capsule owner(new std::shared_ptr<void>(std::move(data)), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<void>*>(held);
  });
  const auto as = [&]<class Framework>(Framework) {
    return nb::borrow<Array>(nb::cast(nb::ndarray<Framework>(
        start, shape.size(), shape.data(), owner, nullptr, dtype, nb::device::cpu::value)));
  };
  return dtype == to_dlpack(sb::DType::bfloat16) ? as(nb::array_api()) : as(nb::numpy());
}

}  // namespace binding

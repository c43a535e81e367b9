// Reads the MATLAB files of versions 5 to 7 with matio.

#include <matio.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/interface.hpp"

namespace sagebrush::detail {
namespace {

using Sizes = StoredArray::Sizes;

/// matio's first complaint since the last check.
thread_local std::string complaint;

void check(const std::string& label, bool succeeded) {
  const std::string reason = std::exchange(complaint, {});
  if (succeeded && reason.empty()) return;
  fail(label, ": the MATLAB data is damaged",
       reason.empty() ? "" : text(" (", printable(reason), ")"), "; copy or save the file again");
}

std::shared_ptr<mat_t> open_file(const std::string& label, const std::string& path) {
  Mat_LogInitFunc("sagebrush", [](int level, auto* message) {
    if (level < (MATIO_LOG_LEVEL_WARNING) && complaint.empty()) complaint = message;
  });
  const std::shared_ptr<mat_t> file(Mat_Open(path.c_str(), MAT_ACC_RDONLY), &Mat_Close);
  check(label, file != nullptr);
  return file;
}

/// NumPy's name for a type. matio numbers the classes and the types differently.
std::string numpy_type(const matvar_t& array) {
  const bool is_sparse = array.class_type == MAT_C_SPARSE;
  const auto is = [&](matio_classes dense, matio_types sparse) {
    return is_sparse ? array.data_type == sparse : array.class_type == dense;
  };
  if (is(MAT_C_DOUBLE, MAT_T_DOUBLE)) return "f8";
  if (is(MAT_C_SINGLE, MAT_T_SINGLE)) return "f4";
  if (is(MAT_C_INT8, MAT_T_INT8)) return "i1";
  if (is(MAT_C_INT16, MAT_T_INT16)) return "i2";
  if (is(MAT_C_INT32, MAT_T_INT32)) return "i4";
  if (is(MAT_C_INT64, MAT_T_INT64)) return "i8";
  if (is(MAT_C_UINT8, MAT_T_UINT8)) return array.isLogical != 0 ? "b1" : "u1";
  if (is(MAT_C_UINT16, MAT_T_UINT16)) return "u2";
  if (is(MAT_C_UINT32, MAT_T_UINT32)) return "u4";
  if (is(MAT_C_UINT64, MAT_T_UINT64)) return "u8";
  return {};
}

/// What an array is, if it does not hold real numbers.
const char* refusal_of(const matvar_t& array) {
  if (array.isComplex != 0) return "complex array";
  if (array.class_type == MAT_C_CHAR) return "char";
  if (array.class_type == MAT_C_CELL) return "cell";
  if (array.class_type == MAT_C_STRUCT) return "struct array";
  if (array.class_type == MAT_C_SPARSE) return array.rank == 2 ? nullptr : "object";
  return numpy_type(array).empty() ? "object" : nullptr;
}

std::size_t count_of(const matvar_t& array) {
  if (array.dims == nullptr) return 0;
  return std::accumulate(array.dims, array.dims + array.rank, std::size_t{1}, std::multiplies());
}

/// An array's variable, and the fields that lead to it.
struct Place {
  std::shared_ptr<const ArrayRequest> request;
  std::size_t variable;
  Sizes fields;
  std::string name;

  std::string label() const { return text(request->path, "[", printable(name), "]"); }
};

/// An array in an unpacked copy of its variable. matio would inflate a compressed one from its
/// start for each piece, and does not look at its checksum.
struct OpenArray {
  explicit OpenArray(const Place& place)
      : label(place.label()),
        copy(place.request->unpack_variable(place.variable)),
        file(open_file(label, copy)),
        variable(Mat_VarReadNextInfo(file.get()), &Mat_VarFree),
        array(variable.get()) {
    for (const std::size_t field : place.fields)
      array = array == nullptr ? nullptr : Mat_VarGetStructFieldByIndex(array, field, 0);
    check(label, array != nullptr);
  }

  std::string label;
  std::string copy;
  std::shared_ptr<mat_t> file;
  std::shared_ptr<matvar_t> variable;
  matvar_t* array;
};

StoredArray open_dense(const Place& place) {
  const OpenArray opened(place);
  const matvar_t& array = *opened.array;
  // matio would read past the end without complaint.
  check(opened.label, count_of(array) <= std::filesystem::file_size(opened.copy));
  if (count_of(array) > INT_MAX)
    fail(opened.label, ": it has more than 2^31 values; save it with -v7.3");
  const auto read = [opened](const Sizes& start, const Sizes& count, std::byte* out) {
    check(opened.label,
          Mat_VarReadDataLinear(opened.file.get(), opened.array, out, static_cast<int>(start[0]), 1,
                                static_cast<int>(count[0])) == 0);
  };
  return {.type = numpy_type(array),
          .shape = Sizes(array.dims, array.dims + array.rank),
          .column_major = true,
          .extents = {count_of(array)},
          .transient = true,
          .read = read};
}

/// matio reads a sparse matrix only as a whole, which takes `bytes`.
StoredArray open_sparse(const Place& place, std::string_view part, std::size_t bytes) {
  if (bytes > place.request->memory) {
    fail(place.label(), ": this sparse matrix is read whole, which needs ",
         format_bytes(bytes - place.request->memory),
         " more than the budget leaves; raise it (--memory), or save with -v7.3, which streams");
  }
  const OpenArray opened(place);
  check(opened.label, Mat_VarReadDataAll(opened.file.get(), opened.array) == 0 &&
                          opened.array->data != nullptr && !numpy_type(*opened.array).empty());
  const auto& matrix = *static_cast<const mat_sparse_t*>(opened.array->data);
  // The arrays may have room for more entries than there are.
  const std::size_t entries = matrix.njc == 0 ? 0 : matrix.jc[matrix.njc - 1];
  check(opened.label, entries <= matrix.nir && entries <= matrix.ndata);
  const void* numbers = part == ".indptr" ? matrix.jc : matrix.ir;
  if (part == ".data") numbers = matrix.data;
  const std::string type = part == ".data" ? numpy_type(*opened.array) : "u4";
  const auto width = static_cast<std::size_t>(type[1] - '0');
  const Sizes shape{part == ".indptr" ? matrix.njc : entries};
  const auto read = [numbers, width, owner = opened.variable](const Sizes& start,
                                                              const Sizes& count, std::byte* out) {
    std::memcpy(out, static_cast<const std::byte*>(numbers) + (start[0] * width), count[0] * width);
  };
  return {.type = type, .shape = shape, .extents = shape, .transient = true, .read = read};
}

// NOLINTNEXTLINE(misc-no-recursion): structs nest.
void list(matvar_t& array, const Place& place, std::vector<PluginArray>& arrays) {
  if (array.class_type == MAT_C_STRUCT && count_of(array) == 1) {
    for (unsigned i = 0; i < Mat_VarGetNumberOfFields(&array); ++i) {
      Place inner = place;
      inner.fields.push_back(i);
      inner.name += text(".", static_cast<const char*>(Mat_VarGetStructFieldnames(&array)[i]));
      if (matvar_t* field = Mat_VarGetStructFieldByIndex(&array, i, 0)) list(*field, inner, arrays);
    }
  } else if (const char* what = refusal_of(array)) {
    arrays.push_back({place.name, [=]() -> StoredArray {
                        fail(place.label(), ": it is a MATLAB ", what,
                             "; name an array of numbers, or save this one with writetable");
                      }});
  } else if (array.class_type == MAT_C_SPARSE) {
    const std::size_t rows = array.dims[0];
    const std::size_t columns = array.dims[1];
    // Until the data is read, `nbytes` is the most entries that the matrix may have.
    const std::size_t bytes = (array.nbytes * (array.isLogical != 0 ? 5 : 12)) + (columns * 4);
    for (const std::string_view part : {".data", ".indices", ".indptr"}) {
      arrays.push_back({text(place.name, part), [=] { return open_sparse(place, part, bytes); },
                        part == ".indptr" ? "csc" : ""});
    }
    arrays.push_back({place.name + ".shape", [=] { return stored_shape(rows, columns); }});
  } else {
    arrays.push_back({place.name, [=] { return open_dense(place); }});
  }
}

void list_file(const ArrayRequest& request, std::vector<PluginArray>& arrays) {
  const auto shared = std::make_shared<const ArrayRequest>(request);
  const auto file = open_file(request.path, request.path);
  for (std::size_t index = 0;; ++index) {
    const std::shared_ptr<matvar_t> variable(Mat_VarReadNextInfo(file.get()), &Mat_VarFree);
    if (!variable) break;
    complaint.clear();  // A variable that cannot be read is reported if it is opened.
    if (variable->name != nullptr && *variable->name != '\0')
      list(*variable, {shared, index, {}, variable->name}, arrays);
  }
  check(request.path, true);
}

}  // namespace
}  // namespace sagebrush::detail

void sagebrush_list_arrays_1(const sagebrush::detail::ArrayRequest& request,
                             std::vector<sagebrush::detail::PluginArray>& arrays) {
  sagebrush::detail::list_file(request, arrays);
}

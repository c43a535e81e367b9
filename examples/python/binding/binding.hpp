#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <sagebrush/store/any_feature_store.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gil.hpp"

namespace binding {

namespace nb = nanobind;
namespace sb = sagebrush;
using nb::literals::operator""_a;  // NOLINT(misc-unused-using-decls)
using Path = std::filesystem::path;

void bind_store(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_dataset(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_session(nb::module_& module);
void bind_predictor(nb::module_& module);

/// Python's FeatureStore, which remembers how another process can open the same rows.
struct Store {
  Store(sb::AnyFeatureStore store, const Path& opened)
      : rows(std::move(store)),
        origin(std::filesystem::absolute(opened)),
        written(std::filesystem::last_write_time(rows.path()).time_since_epoch().count()) {}

  sb::AnyFeatureStore rows;
  Path origin;
  std::int64_t written;
};

/// A `memory` argument, which may be `1.5 * GiB`, in the library's form: 0 is the default.
inline std::size_t bytes_of(std::optional<double> memory) {
  if (!memory) return 0;
  if (*memory >= 65536 && *memory < 1e18) return static_cast<std::size_t>(*memory);
  throw std::invalid_argument("memory: give the budget in bytes, such as 2 * sagebrush.GiB");
}

/// Returns the value of an enum that has the given name. `names` are in the order of the values.
template <class Enum>
Enum choice(const char* argument, const std::string& given,
            std::initializer_list<const char*> names) {
  std::string known;
  int value = 0;
  for (const char* name : names) {
    if (given == name) return static_cast<Enum>(value);
    known += (value++ == 0 ? "" : ", ") + std::string(name);
  }
  throw std::invalid_argument(std::string(argument) + ": there is no '" + given +
                              "'; give one of " + known);
}

inline void warn(const std::vector<std::string>& sentences) {
  for (const std::string& sentence : sentences) {
    if (unless_exiting([&] { return PyErr_WarnEx(PyExc_UserWarning, sentence.c_str(), 1); }) != 0)
      throw nb::python_error();
  }
}

}  // namespace binding

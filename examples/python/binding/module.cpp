#include <exception>
#include <sagebrush/core/budget.hpp>
#include <sagebrush/core/version.hpp>
#include <string>

#include "binding.hpp"

namespace {

/// The library cannot tell that an array is an np.memmap, nor name the cure in Python.
void add_cure_for_arrays(const std::exception_ptr& raised, void* /*payload*/) {
  try {
    std::rethrow_exception(raised);
  } catch (const sagebrush::BudgetError& error) {
    const std::string message = error.what();
    if (message.find("features in memory") == std::string::npos) throw;
    throw sagebrush::BudgetError(message +
                                 ". If x is an array or an np.memmap, all of it counts; give "
                                 "FeatureStore.open(path) as x, to leave it on the disk");
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  namespace nb = nanobind;
  // A daemon thread, or a cycle that is never collected, may hold an object when Python ends.
  nb::set_leak_warnings(false);
  module.attr("version") = std::string(sagebrush::version);
  const nb::exception<sagebrush::Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<sagebrush::BudgetError> budget_error(module, "BudgetError", error);
  nb::register_exception_translator(add_cure_for_arrays);  // The last one runs first.
  binding::bind_store(module);
  binding::bind_graph(module);
  binding::bind_dataset(module);
  binding::bind_loader(module);
  binding::bind_session(module);
  binding::bind_predictor(module);
}

#include <sagebrush/core/budget.hpp>
#include <sagebrush/core/version.hpp>
#include <string>

#include "binding.hpp"

// NOLINTNEXTLINE(readability-identifier-naming, performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  namespace nb = nanobind;
  // A daemon thread, or a cycle that is never collected, may hold an object when Python ends.
  nb::set_leak_warnings(false);
  module.attr("version") = std::string(sagebrush::version);
  const nb::exception<sagebrush::Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<sagebrush::BudgetError> budget_error(module, "BudgetError", error);
  binding::bind_store(module);
  binding::bind_graph(module);
  binding::bind_dataset(module);
  binding::bind_loader(module);
  binding::bind_session(module);
  binding::bind_predictor(module);
}

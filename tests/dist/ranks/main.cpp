#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_all.hpp>
using Listener = Catch::EventListenerBase;
using AssertionEnded = void;
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
using Listener = Catch::TestEventListenerBase;
using AssertionEnded = bool;
#endif

#include <sstream>

#include "sagebrush/dist/mpi.hpp"
#include "support/world.hpp"

const sagebrush::Ranks& test::world() {
  static const sagebrush::Mpi mpi;
  return mpi.world();
}

namespace {

/// A rank that left a test early would leave the others waiting for it.
struct AbortOnFailure : Listener {
  using Listener::Listener;

  AssertionEnded assertionEnded(const Catch::AssertionStats& stats) override {
    const Catch::AssertionResult& result = stats.assertionResult;
    if (result.isOk()) return AssertionEnded();
    std::ostringstream out;
    out << result.getSourceInfo() << ": FAILED in \""
        << Catch::getResultCapture().getCurrentTestName() << "\"\n  "
        << result.getExpressionInMacro() << "\n  " << result.getExpandedExpression() << "\n  "
        << result.getMessage();
    for (const auto& info : stats.infoMessages) out << "\n  " << info.message;
    test::world().abort(out.str());
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(AbortOnFailure)  // NOLINT(bugprone-throwing-static-initialization)

// NOLINTNEXTLINE(bugprone-exception-escape): Catch2 reports its own
int main(int argc, char** argv) {
  const sagebrush::Mpi mpi;
  test::world();
  return Catch::Session().run(argc, argv);
}

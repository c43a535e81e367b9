#include <atomic>
#include <cstddef>
#include <sagebrush/infer/predictor.hpp>
#include <span>
#include <thread>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/serving.hpp"

namespace {
namespace served_own_model {

using namespace test::serving;  // NOLINT(google-build-using-namespace)

/// To a Predictor it is a model of the user's own, but it has a built-in one's outputs.
struct Wrapped {  // NOLINT(*-member-init): an aggregate
  sb::Network<Ctx> inner;
  std::size_t stated_outputs;

  Ctx& context() const { return inner.context(); }
  sb::Tensor<Ctx> operator()(const sb::Tensor<Ctx>& x, std::span<const sb::Block> blocks) const {
    return inner(x, blocks);
  }
  std::size_t depth() const { return inner.depth(); }
  std::size_t outputs() const { return stated_outputs; }
  sb::NamedParameters<Ctx> named_parameters() const { return inner.named_parameters(); }
};

/// The file's description is dropped, as that of a model of one's own has none.
sb::Predictor serve(const Setup& s, const sb::ModelSpec& spec, std::size_t outputs = 3) {
  sb::SavedModel saved = s.saved;
  saved.info.spec.reset();
  saved.info.architecture.reset();
  return {saved, [spec, outputs](Ctx& ctx) { return Wrapped{{ctx, spec}, outputs}; }, s.dataset};
}

TEST_CASE("A Predictor serves a model of one's own, for stored nodes and new ones") {
  const int number = GENERATE(0, 2, 8, 9);  // With scaling, edge features, images and batch norms.
  CAPTURE(number);
  const Setup s(case_number(number));
  const sb::Predictor predictor = serve(s, s.saved.spec());
  const Ids all = test::first_nodes(60);
  CHECK(predictor.outputs() == 3);
  CHECK(test::relative_error(predictor.predict(all), whole_graph(s.saved, s.dataset, all)) < 2e-5);

  const Arrival arrival(s.c);
  const sb::Dataset larger = s.lists.with(arrival.node(), false).dataset(s.dir);
  CHECK(test::relative_error(predictor.predict_new(arrival.node()),
                             whole_graph(s.saved, larger, {60})) < 2e-5);
}

TEST_CASE("Threads share a Predictor of a model of one's own", "[threads]") {
  const Setup s(case_number(0));
  const Ids all = test::first_nodes(60);
  const Floats expected = serve(s, s.saved.spec()).predict(all);
  const sb::Predictor predictor = serve(s, s.saved.spec());
  std::atomic<int> right = 0;
  const auto ask = [&] {
    for (int i = 0; i < 5; ++i) right += predictor.predict(all) == expected ? 1 : 0;
  };
  std::vector<std::thread> threads(3);
  for (std::thread& thread : threads) thread = std::thread(ask);
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 15);
}

TEST_CASE(
    "A Predictor refuses a model of one's own that misses its weights, its data or its width") {
  const Setup s(case_number(0));
  sb::ModelSpec wider = s.saved.spec();
  wider.layers.front().out += 1;
  CHECK_FAILS(serve(s, wider), "make the model that the weights are for");
  CHECK_FAILS(serve(s, s.saved.spec(), 4).predict(0), "its outputs() is 4");

  sb::Predictor predictor = serve(s, s.saved.spec());
  CHECK_FAILS(predictor.set_dataset(Lists({.shape = {6}}).dataset(s.dir)), "but the model takes");
  CHECK(predictor.predict(0).size() == 3);
}

}  // namespace served_own_model
}  // namespace

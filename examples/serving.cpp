// Scores a stored node, and then a new node that copies its row and its neighbours.
//
//   serving DATASET MODEL

#include <algorithm>
#include <cstdio>
#include <exception>
#include <sagebrush/infer/predictor.hpp>
#include <vector>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  if (argc != 3) throw sb::Error("usage: serving DATASET MODEL");
  const auto dataset = sb::Dataset::open(argv[1]);
  const sb::Predictor predictor(sb::SavedModel::open(argv[2]), dataset);
  std::vector<float> logits(predictor.outputs());
  const auto best = [&] { return std::max_element(logits.begin(), logits.end()) - logits.begin(); };

  const std::vector<sb::NodeId> nodes = {0};
  predictor.predict(nodes, logits);
  std::printf("node 0: class %td\n", best());

  const std::vector<float> row = dataset.source().gather<float>(nodes);
  std::vector<sb::NodeId> buffer;
  predictor.predict_new({.row = row, .neighbors = dataset.graph().neighbors(0, buffer)}, logits);
  std::printf("a new node like it: class %td\n", best());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#include <numeric>
#include <sagebrush/infer/detail/prediction_table.hpp>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("A table of predictions keeps names as text, and appears only when it is whole") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const test::TempDir out;
  sb::Budget budget(sb::MiB(1));
  std::vector<sb::NodeId> nodes(dataset.num_nodes());
  std::iota(nodes.begin(), nodes.end(), sb::NodeId{0});
  const auto start_of_table = [&](sb::Task task, const std::vector<std::string>& names) {
    test::write_file(out / "t.csv", "older");
    sb::detail::PredictionTable table(budget, dataset, nodes, task, names, out / "t.csv");
    for (std::size_t node = test::ToyDataset::nodes; node-- > 0;)
      table.set(node, std::array{0.0F, 100 * static_cast<float>(node)});
    CHECK(test::read_file(out / "t.csv") == "older");
    CHECK(test::count_entries(out.path()) == 1);
    table.write();
    const std::string lines = test::read_file(out / "t.csv");
    return lines.substr(0, lines.find("\n2,"));
  };
  CHECK(start_of_table(sb::Task::regression, {}) == "id,target_0,target_1\n0,0,0\n1,0,100");
  CHECK(start_of_table(sb::Task::multiclass, {"price, \"net\"", "=SUM(A1)"}) ==
        "id,class,probability\n0,\"price, \"\"net\"\"\",0.5\n1,'=SUM(A1),1");
  CHECK(start_of_table(sb::Task::multilabel, {"cat", "dog"}) ==
        "id,probability_0,probability_1\n0,0.5,0.5\n1,0.5,1");
  CHECK(start_of_table(sb::Task::links, {}) == "id,embedding_0,embedding_1\n0,0,0\n1,0,100");
}

#include <cstdint>
#include <sagebrush/import/node_list.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("A list of nodes reads the same however it was saved") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const std::string contents = GENERATE(
      std::string("17\n4\n299\n4\n"), std::string("17,4,299,4"), std::string("17 4 299 4\n"),
      std::string("\xEF\xBB\xBFid\r\n17\r\n004\r\n299\r\n4\r\n"),
      std::string("# mine\n1.7e+01\n4.0\n2.99e+02\n4\n"),
      std::string("score;node_id\n0,5;17\n1,5;4\n2,5;299\n0,1;4\n"),
      std::string(",0\n0,17\n1,4\n2,299\n3,4\n"),
      test::npy("<i4", "(4, 1)", test::bytes_of<std::int32_t>({17, 4, 299, 4})));
  CAPTURE(contents);
  CHECK(sb::read_node_list(dataset, {test::write_file(folder / "list", contents)}).nodes ==
        std::vector<sb::NodeId>{17, 4, 299, 4});
}

TEST_CASE("A list of nodes may be a mask, and tells what it guessed") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto read = [&](const std::string& contents) {
    return sb::read_node_list(dataset, {test::write_file(folder / "list", contents)});
  };
  std::string mask(test::ToyDataset::nodes, '\0');
  mask[5] = mask[9] = 1;
  CHECK(read(test::npy("|b1", "(300,)", mask)).nodes == std::vector<sb::NodeId>{5, 9});
  CHECK(read("1\n0\n1\n").nodes == std::vector<sb::NodeId>{1, 0, 1});
  CHECK(read("id\n5\n").warnings.empty());
  CHECK(test::lacking(read("5x\n6\n7\n").warnings.at(0), {"5x", "as the header"}) == test::nothing);
  CHECK(test::lacking(read("0\n6\n7\n").warnings.at(0), {"pandas"}) == test::nothing);

  CHECK_FAILS(read(""), "list: it names no node");
  CHECK_FAILS(read("5\n300\n-1\n"), "2 of its 3 ids: 300, -1;", "from 0 to 299");
  CHECK_FAILS(read(",label\n8,0\n5,1\n"), "name the one with the ids");
  CHECK_FAILS(read(test::npy("|b1", "(3,)", mask.substr(0, 3))), "each of the 300 nodes");
  CHECK_FAILS(read(test::npy("<f4", "(1,)", test::bytes_of<float>({1.5F}))), "list");
  sb::save_npy(folder / "long.npy", std::vector<std::int64_t>(100'000, 7));
  CHECK_FAILS(sb::read_node_list(dataset, {folder / "long.npy"}, sb::MiB(1)), "pass the budget");
}

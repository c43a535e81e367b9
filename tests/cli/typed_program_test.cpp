// The commands on a dataset with node types.

#include <algorithm>
#include <string>

#include "run_program.hpp"
#include "support/typed_data.hpp"

TEST_CASE("The program describes, trains, resumes and predicts a dataset with node types") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TypedShop shop(90, {3});
  shop.prepared();
  const auto run = [&](const std::string& arguments) {
    const test::Ran ran = run_program(shop.folder, arguments + " --json");
    INFO(ran.err);
    REQUIRE(ran.status == 0);
    return ran.last_json();
  };
  const nlohmann::json info = run("info shop");
  CHECK(info.at("node_types") == nlohmann::json{{"user", 120}, {"item", 90}, {"tag", 6}});
  CHECK(info.at("edge_types").at("item:seen:user") == (119 * 4) + 90);

  const std::string train =
      "train shop --hidden 8 --fanouts 4,2 --lr 0.03 --batch-size 24 --threads 1 "
      "--relation-fanouts item:seen:user=1,1 --relation-fanouts tag:on:item=0,0 ";
  const nlohmann::json whole = run(train + "--epochs 5 --save whole");
  CHECK(whole.at("test_accuracy") > 0.9);
  run(train + "--epochs 2 --save part");
  CHECK(run("train shop --resume part --epochs 5").at("test_loss") == whole.at("test_loss"));
  CHECK(run("info whole").at("relations").size() == 4);
  CHECK(run("evaluate shop --model whole").at("accuracy") == whole.at("test_accuracy"));
  CHECK(run("predict shop --model whole --out users.csv").at("nodes") == 120);
  CHECK(std::ranges::count(test::read_file(shop.folder / "users.csv"), '\n') == 121);
  run("predict shop --model whole --embeddings --out all.csv");
  const std::string table = test::read_file(shop.folder / "all.csv");
  CHECK(test::lacking(table, {"id,type,embedding_0", "\n119,user,", "\n120,item,"}) ==
        test::nothing);
  test::write_file(shop.folder / "list", "130\n");
  const std::string listed = "predict shop --model whole --nodes list --out some.csv";
  CHECK(test::lacking(run_program(shop.folder, listed).err, {"no node of the type", "user"}) ==
        test::nothing);
  CHECK(run(listed + " --nodes-type item").at("nodes") == 1);

  const test::Ran refused = run_program(shop.folder, train + "--arch gcn");
  CHECK(test::lacking(refused.err, {"gcn cannot take node types"}) == test::nothing);
}

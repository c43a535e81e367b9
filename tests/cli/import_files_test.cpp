#include <cmath>
#include <sagebrush/io/npy.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "cli/run_program.hpp"

TEST_CASE("The program imports loose files, and predicts in the user's own words") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::write_file(work / "e.txt", "-5:=1+1\n=1+1:a,b\n-5:gone\n");
  test::write_file(work / "x.csv", "who;size;kind\n=1+1;1,5;caf\xE9\n\"a,b\";-1,5;@x\n-5;;@x\n");
  test::write_file(work / "train.txt", "\"=1+1\"\n\"a,b\"\n");
  const std::string import = "import --edges e.txt --features x.csv --train train.txt ";
  const auto fails = [&](const std::string& arguments, int status, const char* cure) {
    const test::Ran ran = run_program(work, arguments);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {cure}) == test::nothing);
  };
  fails(import + "--edges-delimiter : data", 1, "--fill");
  fails(import + "--edges-delimiter : --fill 0 --train-header no data", 1,
        "--features-encoding windows-1252");
  fails(import, 2, "OUT");
  fails(import + "--labels-header maybe data", 2, "yes or no");

  const std::string settled =
      import + "--edges-delimiter : --fill 0 --train-header no --encoding cp1252 --undirected data";
  const auto summary = run_program(work, settled + " --json").last_json();
  CHECK(summary["edges"] == 4);
  CHECK(summary["unknown_edges"] == 1);
  CHECK(test::lacking(summary["notes"].dump(), {"'gone' in line 3"}) == test::nothing);
  fails(settled, 1, "--force");
  CHECK(run_program(work, "import data again --drop-self-loops --json").last_json()["edges"] == 4);

  REQUIRE(run_program(work, "train data --epochs 60 --lr 0.05 --no-eval --save model").status == 0);
  // The model keeps the names of its classes, whatever the dataset that it is run on says.
  test::fs::remove(work / "data/class_names.txt");
  REQUIRE(run_program(work, "predict data --model model --out p.npy").status == 0);
  const std::size_t files = test::count_entries(work.path());
  REQUIRE(run_program(work, "predict data --model model --out p.csv").status == 0);
  CHECK(test::count_entries(work.path()) == files + 1);
  std::istringstream table(test::read_file(work / "p.csv"));
  std::vector<std::string> lines;
  for (std::string line; std::getline(table, line);) lines.push_back(line);
  REQUIRE(lines.size() == 4);
  CHECK(lines[0] == "id,class,probability");
  CHECK(lines[1].starts_with("'=1+1,caf\xC3\xA9,"));
  CHECK(lines[2].starts_with("\"a,b\",'@x,"));
  CHECK(lines[3].starts_with("-5,"));
  const auto logits = sb::load_npy<double>(work / "p.npy");
  const double probability = 1 / (1 + std::exp(-std::abs(logits.at(4) - logits.at(5))));
  CHECK(std::abs(std::stod(lines[3].substr(lines[3].rfind(',') + 1)) - probability) < 1e-6);
}

TEST_CASE("Flags amend what a folder or a file of arrays gives") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  sb::save_npy(work / "edge_index.npy", std::vector{0, 1, 1, 2}, {2, 2});
  sb::save_npy(work / "features.npy", std::vector{1.0F, 2.0F, 3.0F});
  test::write_file(work / "y", "a\nb\na\n");
  CHECK(run_program(work, "import . a --json").last_json()["edges"] == 2);
  CHECK(run_program(work, "import . b --undirected --labels y --split 100,0,0 --json")
            .last_json()["edges"] == 4);
  const auto info = run_program(work, "info b --verify --json").last_json();
  CHECK(info["classes"] == 2);
  CHECK(info["train_nodes"] == 3);
  const std::string arrays = std::string(test::fixtures_folder) + "/arrays/";
  CHECK(test::lacking(run_program(work, "import --edges '" + arrays + "types.pt:absent' c").err,
                      {"no array called absent"}) == test::nothing);
}

TEST_CASE("No argument of import is ignored") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::write_file(work / "part-0.csv", "source,target\na,b\nb,c\nc,a\n");
  test::write_file(work / "part-1.csv", "source,target\nd,e\ne,f\n");
  test::write_file(work / "y0.csv", "id,label\na,x\nb,y\n");
  test::write_file(work / "y1.csv", "id,label\nd,x\n");
  test::write_file(work / "other.txt", "f,a\n");
  for (const std::string arguments :
       {"--edges part-*.csv --labels y?.csv out", "out --labels y?.csv --edges part-*.csv",
        "--labels=y0.csv y1.csv --edges part-0.csv --edges part-1.csv out"}) {
    INFO(arguments);
    const auto summary = run_program(work, "import --json --force " + arguments).last_json();
    CHECK(summary["nodes"] == 6);
    CHECK(summary["edges"] == 5);
    CHECK(summary["labelled"] == 3);
  }
  // Without --edges, the last file is SOURCE.
  const auto one = run_program(work, "import --json --labels y0.csv part-0.csv one").last_json();
  CHECK(one["edges"] == 3);
  CHECK(one["labelled"] == 2);

  // New edges do not inherit the old ones' weights.
  test::write_file(work / "old.csv", "source,target,weight\na,b,10\nb,c,20\n");
  test::write_file(work / "new.csv", "source,target,weight\na,b,1.5\nb,c,2.5\n");
  REQUIRE(run_program(work, "import --edges old.csv old").status == 0);
  REQUIRE(run_program(work, "import old new --edges new.csv").status == 0);
  CHECK(sb::load_npy<float>(work / "new/edge_weight.npy") == std::vector{1.5F, 2.5F});

  const auto says = [&](const std::string& arguments, int status, const char* words) {
    const test::Ran ran = run_program(work, "import --force " + arguments);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {words}) == test::nothing);
  };
  says("--edges part-0.csv other.txt out", 2, "other.txt would be left out");
  says("--edges part-0.csv --seed 1 --seed 2 out", 2, "--seed is given twice");
  says("--edges part-0.csv --labels-header yes out", 0, "--labels were not used");
  says("--edges part-0.csv --edges ./part-0.csv out", 1, "given twice");
}

TEST_CASE("A model reads new data that lacks one of its categories") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  std::string nodes = "id,region,size,label\n";
  for (std::size_t i = 0; i < 60; ++i) {
    const std::string region = std::vector{"east", "north", "south"}[i % 3];
    nodes += sb::detail::text("n", i, ",", region, ",", i % 7, ",", region, "ern\n");
  }
  test::write_file(work / "nodes.csv", nodes);
  test::write_file(work / "new.csv", "id,size,region\nn0,1,south\nn1,2,north\nn2,3,west\n");
  test::write_file(work / "e.csv", "source,target\nn2,n2\n");
  const std::string import = "import --edges e.csv --features-categorical region --features ";
  REQUIRE(run_program(work, import + "nodes.csv old").status == 0);
  REQUIRE(run_program(work, import + "new.csv new").status == 0);
  REQUIRE(run_program(work, "train old --epochs 40 --save model").status == 0);
  REQUIRE(run_program(work, "predict new --model model --out p.csv").status == 0);
  CHECK(test::lacking(test::read_file(work / "p.csv"), {"n0,southern,", "n1,northern,"}) ==
        test::nothing);
}

TEST_CASE("Cora, imported from the LINQS files, reaches its usual accuracy", "[accuracy]") {
  const std::string linqs = std::string(test::data_folder) + "/files/linqs/";
  SKIP_IF(*test::program_path == '\0' || !test::fs::exists(linqs), "no program, or no LINQS files");
  const test::TempDir work;
  REQUIRE(run_program(work, "import --edges '" + linqs + "cora.cites' --features '" + linqs +
                                "cora.content.gz' --undirected cora")
              .status == 0);
  CHECK(run_program(work, "train cora --epochs 10 --json").last_json()["test_accuracy"] >= 0.84);
}

TEST_CASE("The program imports a set of graphs, and flags amend it") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::write_file(work / "e.csv", "source,target\na,c\n");
  test::write_file(work / "x.csv", "id,slide,size,label\na,s,0.5,p\nb,t,1.5,q\nc,s,2.5,p\n");
  test::write_file(work / "y.csv", "graph_id,age\nt,31.5\ns,58\n");
  const auto set =
      run_program(work, "import --edges e.csv --features x.csv --graphs-columns slide set --json")
          .last_json();
  CHECK((set["graphs"] == 2 && set["smallest_graph"] == 1 && set["largest_graph"] == 2));
  CHECK(test::read_file(work / "set/node_ids.txt") == "a\nc\nb\n");
  const test::Ran again = run_program(work, "import set ages --labels y.csv");
  CHECK(test::lacking(again.out, {"2 graphs of 1 to 2 nodes", "2 graphs, 1 target ("}) ==
        test::nothing);
  CHECK(sb::load_npy<float>(work / "ages/labels.npy") == std::vector<float>{58, 31.5F});
}

TEST_CASE("A model refuses edge features in another order, unless it reads none") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir work;
  test::write_file(work / "e.csv", "source,target,order,length\na,b,1,2.5\nb,c,3,1.5\n");
  test::write_file(work / "x.csv", "id,size,label\na,0.5,p\nb,1.5,q\nc,2.5,p\n");
  const std::string import = "import --edges e.csv --features x.csv --edge-features-columns ";
  REQUIRE(run_program(work, import + "order,length own").status == 0);
  REQUIRE(run_program(work, import + "length,order other").status == 0);
  const std::string train = "train own --epochs 1 --hidden 4 --threads 1 ";
  REQUIRE(run_program(work, train + "--arch sage --save sage.model").status == 0);
  CHECK(run_program(work, "predict own --model sage.model --out p.csv").status == 0);
  const test::Ran swapped = run_program(work, "predict other --model sage.model --out q.csv");
  CHECK(swapped.status != 0);
  CHECK(test::lacking(swapped.err, {"--edge-features-columns order,length"}) == test::nothing);
  REQUIRE(run_program(work, train + "--arch gcn --save gcn.model").status == 0);
  CHECK(run_program(work, "predict other --model gcn.model --out r.csv").status == 0);
}

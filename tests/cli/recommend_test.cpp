// From a table of ratings to recommendations and predicted ratings.

#include <cmath>
#include <sagebrush/io/npy.hpp>
#include <string>
#include <vector>

#include "run_program.hpp"

namespace {

/// Users 1 to 24 each rate 5 of the 6 movies of their third. Movies have the ids 1 to 18.
struct RatingsFolder : test::TempDir {
  static int unrated(int user) { return 1 + (user % 3) + (3 * (user / 3 % 6)); }

  RatingsFolder() {
    std::string table = "user,movie,stars,part\n";
    for (int user = 1; user <= 24; ++user) {
      for (int i = 1; i < 6; ++i) {
        const int movie = 1 + ((unrated(user) - 1 + (3 * i)) % 18);
        const char* const held_out = user % 2 == 0 ? "val" : "test";
        table += sb::detail::text(user, ",", movie, ",", 1.5 + (user % 3), ",",
                                  i == 1 ? held_out : "train", "\n");
      }
    }
    test::write_file(*this / "ratings.csv", table);
    REQUIRE(run_program(*this,
                        "import --edges user:rates:movie=ratings.csv --undirected --edges-label "
                        "stars --edges-split part data")
                .status == 0);
  }
};

constexpr const char* train_on_ratings =
    "train data --json --embedding 8 --hidden 8 --fanouts 3 --batch-size 32 --lr 0.05 --epochs 12 "
    "--threads 1 --save model ";

}  // namespace

TEST_CASE("Three commands lead from ratings to recommendations with the user's ids") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const RatingsFolder folder;
  const nlohmann::json run =
      run_program(folder, std::string(train_on_ratings) + "--task links --select mrr").last_json();
  CHECK((run.at("test_ranked_sources") == 12 && run.at("unseen_test_nodes") == 0));
  CHECK(run.at("test_mrr") > run.at("popularity_test_mrr"));
  const nlohmann::json again =
      run_program(folder, "evaluate data --model model --json").last_json();
  for (const std::string key : {"mrr", "recall_at_20", "ndcg_at_20"})
    CHECK(again.at(key) == run.at("test_" + key));

  // The test links are those of the odd users. Each one's only negative is its own target.
  std::vector<int> negatives;
  for (int user = 1; user < 24; user += 2)
    negatives.push_back(1 + ((RatingsFolder::unrated(user) + 2) % 18));
  sb::save_npy(folder / "negatives.npy", negatives);
  const double tied =
      run_program(folder, "evaluate data --model model --json --test-negatives negatives.npy")
          .last_json()
          .at("mrr");
  CHECK(std::abs(tied - (1 / 1.5)) < 1e-9);

  test::write_file(folder / "users.txt", "7\n2\n");
  const std::string predict = "predict data --model model --top-k 1 --nodes users.txt --out ";
  CHECK(run_program(folder, predict + "best.csv").status == 0);
  const std::string best = test::read_file(folder / "best.csv");
  CHECK(best.starts_with(
      sb::detail::text("id,rank,target,score\n7,1,", RatingsFolder::unrated(7), ",")));
  CHECK(best.find(sb::detail::text("\n2,1,", RatingsFolder::unrated(2), ",")) != std::string::npos);
  CHECK(run_program(folder, predict + "best.npy").status == 2);
  if (!test::can_launch()) return;
  CHECK(run_on_ranks(folder, 2, predict + "shared.csv").status == 0);
  CHECK(test::read_file(folder / "shared.csv") == best);
}

TEST_CASE("The program regresses the labels of edges, and predicts them for listed pairs") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const RatingsFolder folder;
  const nlohmann::json run =
      run_program(folder, std::string(train_on_ratings) + "--edge-labels").last_json();
  CHECK(run.at("test_loss").get<double>() < run.at("baseline_test_loss").get<double>() / 4);
  const double loss =
      run_program(folder, "evaluate data --model model --json").last_json().at("loss");
  CHECK(std::abs(loss - run.at("test_loss").get<double>()) < 1e-5);
  test::write_file(folder / "pairs.csv", "user,movie\n2,3\n3,4\n");
  CHECK(
      run_program(folder, "predict data --model model --pairs pairs.csv --out stars.csv").status ==
      0);
  const std::string stars = test::read_file(folder / "stars.csv");
  CHECK((stars.starts_with("source,target,value\n2,3,3.") &&
         stars.find("\n3,4,1.") != std::string::npos));

  for (const std::string name : {"edge_labels.npy", "edge_splits.npy"}) {
    const auto says = [&](const char* words) {
      return run_program(folder, "evaluate data --model model").err.find(name + words) !=
             std::string::npos;
    };
    const std::string bytes = test::read_file(folder / "data" / name);
    test::write_file(folder / "data" / name, bytes.substr(0, bytes.size() - 1) + '\7');
    CHECK(says(": it does not match its checksum"));
    std::filesystem::remove(folder / "data" / name);
    CHECK(says(": it is missing"));
    test::write_file(folder / "data" / name, bytes);
  }
}

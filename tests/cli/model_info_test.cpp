// sagebrush info MODEL.

#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <vector>

#include "run_program.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("info describes a model, and where its run stands") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const nlohmann::json trained =
      run_program(folder,
                  "train . --json --hidden 8 --fanouts 2,2 --embedding 2 --dropout 0.1 --epochs 2 "
                  "--standardize --save run")
          .last_json();
  const nlohmann::json info = run_program(folder, "info run --json").last_json();
  CHECK(info.at("task") == "multiclass");
  CHECK(info.at("arch") == "sage");
  // The embedding, and then two matrices and a bias in each layer.
  CHECK(info.at("parameters") == (300 * 2) + ((2 * 8 * 8) + 8) + ((2 * 8 * 3) + 3));
  CHECK(info.at("inputs").at(1).at("rows") == 300);
  CHECK(info.at("layers").at(0).at("dropout") == 0.1);
  CHECK(info.at("outputs") == 3);
  CHECK(info.at("row_shape") == std::vector{6});
  CHECK(info.at("scaling").size() == 1);
  CHECK(info.at("scaling").at("features").at("mean").size() == 6);
  CHECK(info.at("notes").at("--fanouts") == "2,2");
  const nlohmann::json& checkpoint = info.at("checkpoint");
  CHECK(checkpoint.at("steps") == 6);  // 150 nodes make 3 batches.
  CHECK(checkpoint.at("epochs") == 2);
  CHECK(checkpoint.at("best_epoch") == trained.at("best_epoch"));
  CHECK(checkpoint.at("val_loss") == trained.at("val_loss"));
  CHECK(test::lacking(run_program(folder, "info run").out,
                      {"sage, 8 channels, mean, ReLU, dropout 0.1\n", "parameters 787\n",
                       "scaling    features\n", "after step 6: 2 epochs\n"}) == test::nothing);

  run_program(folder, "export run --as pyg --out pyg");
  const nlohmann::json exported = run_program(folder, "info pyg --json").last_json();
  CHECK(exported.at("imported") == true);
  CHECK(exported.at("parameters") == info.at("parameters"));
  CHECK(exported.at("checkpoint").is_null());

  CHECK(run_program(folder, "info run --task regression").status == 2);
  CHECK(test::lacking(run_program(folder, "info features.npy").err, {"not a safetensors file"}) ==
        test::nothing);
  test::patch_file(folder / "run", test::fs::file_size(folder / "run") - 4, "oops");
  CHECK(test::lacking(run_program(folder, "info run").err, {"damaged"}) == test::nothing);
}

TEST_CASE("info shows a custom model's names in any script, and lets none drive the terminal") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const std::vector<std::string> names = {"größe", "\x1b[2Jgone", "a\xc2\x9bz"};
  sb::Weights weights = {{"w", {{2, 3}, std::vector<float>(6)}}};
  weights.schema = sb::Schema{.shape = {2}, .outputs = 3, .class_names = names};
  sb::save_weights(folder / "model", weights, {.notes = {{"by", "me\nparameters 9"}}});
  const nlohmann::json info = run_program(folder, "info model --json").last_json();
  CHECK(info.at("class_names") == names);
  CHECK(info.at("layers").is_null());
  CHECK(test::lacking(run_program(folder, "info model").out,
                      {"custom model", "parameters 6\n", "größe, ?[2Jgone, a?z\n",
                       "by me?parameters 9\n"}) == test::nothing);
}

TEST_CASE("info shows the labels and the splits of edges, and a model that has learnt them") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  std::string table = "source,target,kind,stars,part\n";
  for (int i = 0; i < 20; ++i) {
    const char* const held_out = i < 15 ? "val" : "test";
    table += sb::detail::text(i, ",", (i + 1) % 20, i % 2 == 0 ? ",fair," : ",fraud,",
                              i == 0 ? "" : sb::detail::text(i % 4, ".5"), ",",
                              i < 12 ? "train" : held_out, "\n");
  }
  test::write_file(folder / "e.csv", table);
  const bool has_classes = GENERATE(true, false);
  const std::string task = has_classes ? "multiclass" : "regression";
  REQUIRE(run_program(folder, sb::detail::text("import --edges e.csv --edges-split part data ",
                                               "--edges-label ", has_classes ? "kind" : "stars"))
              .status == 0);
  const nlohmann::json data = run_program(folder, "info data --json").last_json();
  CHECK(data.at("edge_task") == task);
  CHECK(data.at("labelled_edges") == (has_classes ? 20 : 19));
  CHECK(data.at("edge_class_names").size() == (has_classes ? 2 : 0));
  CHECK(std::vector{data.at("train_edges").get<int>(), data.at("val_edges").get<int>(),
                    data.at("test_edges").get<int>()} == std::vector{12, 3, 5});
  CHECK(test::lacking(run_program(folder, "info data").out,
                      {"none on the nodes\nedge task  " + task,
                       has_classes ? "fair, fraud\n" : "on 19 edges\n",
                       "edge split 12 train, 3 val, 5 test\n"}) == test::nothing);

  const nlohmann::json trained =
      run_program(folder, "train data --edge-labels --hidden 4 --epochs 2 --json --save run")
          .last_json();
  const nlohmann::json model = run_program(folder, "info run --json").last_json();
  CHECK(model.at("task") == task);
  CHECK(model.at("edge_labels") == true);
  CHECK(model.at("edge_outputs") == (has_classes ? 2 : 1));
  CHECK(model.at("scaling").contains("targets") == !has_classes);
  for (const char* key : {"val_accuracy", "val_loss"})
    CHECK(model.at("checkpoint").at(key) == trained.at(key));
  CHECK(test::lacking(run_program(folder, "info run").out,
                      {task + ", of the edges' labels\n", "4 for each node",
                       has_classes ? "val accuracy" : "val loss"}) == test::nothing);
}

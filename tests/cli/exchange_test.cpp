// Against what PyG and TGraphX computed; tests/fixtures/make_model_fixtures.py wrote it down.

#include <sagebrush/io/safetensors.hpp>

#include "fixture_datasets.hpp"
#include "run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

test::fs::path exchange_fixture(const std::string& name) {
  return test::fs::path(test::fixtures_folder) / "models" / name;
}

}  // namespace

TEST_CASE("predict gives PyG's and TGraphX's logits, and export the weights that they loaded") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const sb::Safetensors given = sb::read_safetensors(exchange_fixture("cases.safetensors"));
  const test::TempDir folder;
  test::write_fixture_datasets(given.tensors, folder);
  const auto cases = nlohmann::json::parse(given.metadata.at("cases"));
  REQUIRE(cases.size() == 17);
  for (const auto& item : cases.items()) {
    const auto field = [&](const char* key) { return item.value().at(key).get<std::string>(); };
    test::fs::path model = exchange_fixture(item.key());
    const test::Ran ran =
        run_program(folder, sb::detail::text("predict ", field("dataset"), " --model '", model,
                                             "' --out logits.npy --threads 1 ", field("flags")));
    INFO(item.key() << ": " << ran.err);
    REQUIRE(ran.status == 0);
    const sb::FloatArray& expected = given.tensors.at(item.key());
    CHECK(sb::detail::NpyReader(folder / "logits.npy").header().shape == expected.shape);
    CHECK(test::relative_error(sb::load_npy<float>(folder / "logits.npy"), expected.values) < 1e-5);

    if (field("as").empty()) continue;
    run_program(folder, sb::detail::text("export '", model, "' --out out --as ", field("as")));
    const sb::Safetensors loaded = sb::read_safetensors(model.replace_extension(".exported"));
    CHECK(sb::read_safetensors(folder / "out").tensors == loaded.tensors);
    CHECK(sb::read_safetensors(folder / "out").metadata == loaded.metadata);
  }
}

TEST_CASE("Training starts from our weights, PyG's or TGraphX's") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::string flags = " --threads 1 --json --aggregator mean --steps ";
  const auto trained =
      run_program(folder, "train . --hidden 5 --fanouts 3,3,3 --save ours" + flags + "6")
          .last_json();
  run_program(folder, "export ours --as pyg --out pyg");
  run_program(folder, "export ours --as tgraphx --out tgraphx");
  for (const char* file : {"ours", "pyg", "tgraphx"}) {
    const test::Ran ran = run_program(folder, "train . --lr 0" + flags + "1 --init " + file);
    REQUIRE(ran.err == test::nothing);
    CHECK(ran.last_json()["test_loss"] == trained["test_loss"]);
  }
}

// The export to plain PyTorch. tests/fixtures/make_torch_fixtures.py ran each fixture's module in
// PyTorch, and wrote its outputs down.

#include <cstddef>
#include <sagebrush/io/output_claim.hpp>
#include <sagebrush/io/safetensors.hpp>
#include <sagebrush/train/export_weights.hpp>
#include <sagebrush/train/import_weights.hpp>
#include <string>

#include "fixture_datasets.hpp"
#include "run_program.hpp"

namespace {

test::fs::path plain_fixture(const std::string& name) {
  return test::fs::path(test::fixtures_folder) / "plain" / name;
}

sb::SavedModel plain_model(const std::string& name) {
  return sb::SavedModel::open(plain_fixture(name + ".model"));
}

}  // namespace

TEST_CASE("export writes the modules and the weights that gave predict's outputs in PyTorch") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const sb::Weights given = sb::read_safetensors(plain_fixture("cases.safetensors")).tensors;
  const test::TempDir folder;
  test::write_fixture_datasets(given, folder);
  std::size_t cases = 0;
  for (const auto& [name, expected] : given) {
    if (name.find('/') != std::string::npos) continue;
    ++cases;
    INFO(name << "; if the export has changed on purpose, run make_torch_fixtures.py");
    const std::string model = sb::detail::text(" '", plain_fixture(name + ".model"), "'");
    REQUIRE(run_program(folder, sb::detail::text("predict ", name,
                                                 " --out outputs.npy --threads 1 --model", model))
                .status == 0);
    CHECK(test::relative_error(sb::load_npy<float>(folder / "outputs.npy"), expected.values) <
          1e-5);

    const test::Ran ran = run_program(folder, "export --as torch --out net.safetensors" + model);
    REQUIRE(ran.err == test::nothing);
    CHECK(test::lacking(ran.out, {"net.safetensors", "net.py"}) == test::nothing);
    CHECK(test::read_file(folder / "net.py") == test::read_file(plain_fixture(name + ".py")));
    CHECK(sb::read_safetensors(folder / "net.safetensors").tensors ==
          sb::read_safetensors(plain_fixture(name + ".safetensors")).tensors);
  }
  CHECK(cases == 16);
}

TEST_CASE("The program checks the Python file's path as it does any output's") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  test::fs::copy_file(plain_fixture("named.model"), folder / "saved.py");
  test::fs::create_directory(folder / "folder.py");
  test::write_file(folder / "mine.py", "print()\n");
  const sb::OutputClaim claim(folder / "busy.py");
  const auto check = [&](const std::string& out, int status, const char* words) {
    const test::Ran ran = run_program(folder, "export saved.py --as torch --out " + out);
    INFO(out);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {words}) == test::nothing);
  };
  check("saved.safetensors", 2, "it would replace saved.py, which is read");
  check("net.py", 2, "it would replace the file of --out");
  check("folder.safetensors", 1, "folder.py: this is a folder");
  check("busy.safetensors", 1, "busy.py: another run");
  check("mine.safetensors", 1, "mine.py: the export's Python file would replace this one");
  check("torch.safetensors", 1, "torch.py: it would hide the package");
  CHECK(test::count_entries(folder.path()) == 3);
  CHECK(test::read_file(folder / "saved.py") == test::read_file(plain_fixture("named.model")));
  CHECK(test::read_file(folder / "mine.py") == "print()\n");
}

TEST_CASE("An export to plain PyTorch that cannot write one file keeps both earlier ones") {
  const test::TempDir folder;
  const test::fs::path out = folder / "net.safetensors";
  sb::export_weights(plain_model("named"), sb::Library::torch, out);
  const std::string weights = test::read_file(out);
  const sb::SavedModel other = plain_model("kernel_2d");
  for (const char* draft : {"net.safetensors.partial", "net.py.partial"}) {
    test::fs::create_directory(folder / draft);
    CHECK_FAILS(sb::export_weights(other, sb::Library::torch, out), draft);
    test::fs::remove(folder / draft);
  }
  CHECK_FAILS(sb::export_weights(other, sb::Library::torch, folder / "net.py"),
              "would replace the state dict");
  CHECK(test::read_file(out) == weights);
  CHECK(test::read_file(sb::torch_module_path(out)) == test::read_file(plain_fixture("named.py")));
  CHECK(test::count_entries(folder.path()) == 2);
}

TEST_CASE("A refused export names the one that works") {
  const test::TempDir folder;
  const auto export_as = [&](const sb::SavedModel& model, sb::Library library) {
    return sb::export_weights(model, library, folder / "net.safetensors");
  };
  CHECK_FAILS(export_as(plain_model("encoder_2d"), sb::Library::pyg), "an encoder", "--as torch");
  CHECK_FAILS(export_as(plain_model("kernel_2d"), sb::Library::tgraphx), "kernels", "--as torch");
  CHECK_FAILS(export_as(plain_model("varied"), sb::Library::tgraphx), "stack()", "--as torch");
  CHECK_FAILS(export_as(plain_model("gin"), sb::Library::pyg), "PyG's GIN", "--as torch");
  CHECK_FAILS(export_as(plain_model("gin"), sb::Library::tgraphx), "gin layers", "--as torch");
  for (const sb::Library library : {sb::Library::pyg, sb::Library::tgraphx})
    CHECK_FAILS(export_as(plain_model("readout_mean"), library), "a readout", "--as torch");

  // These are refused by their descriptions, so any weights will do.
  sb::SavedModel model = plain_model("kernel_2d");
  model.info = {.architecture = {{.shape = {2}, .hidden = 2, .classes = 2, .arch = sb::Arch::gcn}}};
  CHECK_FAILS(export_as(model, sb::Library::torch), "kernel_2d.model", "gcn layers", "--as pyg");
  model.info = {
      .architecture = {{.shape = {2}, .hidden = 2, .classes = 2, .embedding = 2, .nodes = 8}}};
  CHECK_FAILS(export_as(model, sb::Library::torch), "an embedding", "--as pyg");
  model.info = {
      .architecture = {{.shape = {2, 2}, .hidden = 2, .classes = 2, .arch = sb::Arch::gat}}};
  for (const sb::Library library : {sb::Library::torch, sb::Library::pyg})
    CHECK_FAILS(export_as(model, library), "train without");
  CHECK(test::count_entries(folder.path()) == 0);

  CHECK_FAILS(sb::import_weights(sb::read_safetensors(plain_fixture("named.safetensors"))),
              "export to plain PyTorch", "give the saved model");
  CHECK_FAILS(sb::import_weights(sb::read_safetensors(plain_fixture("gin.safetensors"))),
              "export to plain PyTorch");
}

TEST_CASE("info describes GIN and a readout, and counts no running statistic as a parameter") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const auto info = [&](const char* name) {
    return run_program(folder, sb::detail::text("info '", plain_fixture(name), "'")).out;
  };
  // Three layers, each of two linear ones, a gain and a bias, have 52, 48 and 48. The head has 15.
  CHECK(test::lacking(info("gin_sum.model"),
                      {"gin, 4 channels", "readout    sum", "parameters 163\n"}) == test::nothing);
  CHECK(test::lacking(info("gin.model"), {"4 inside"}) == test::nothing);
}

TEST_CASE("A model that disagrees with its description is not exported to plain PyTorch") {
  const test::TempDir folder;
  const auto export_changed = [&](const char* name, const auto& change) {
    sb::SavedModel model = plain_model(name);
    sb::ModelSpec& spec = model.info.spec.emplace(model.spec());
    change(model.weights, spec);
    return sb::export_weights(model, sb::Library::torch, folder / "net.safetensors");
  };
  const auto drop_bias = [](sb::Weights& weights, sb::ModelSpec&) { weights.erase("head.bias"); };
  const auto narrow = [](sb::Weights&, sb::ModelSpec& spec) { spec.inputs[0].shape[0] = 1; };
  const auto stand = [](sb::Weights&, sb::ModelSpec& spec) { spec.inputs[0].encoder.stride = 0; };
  const auto even = [](sb::Weights&, sb::ModelSpec& spec) { spec.layers[1].kernel = 2; };
  CHECK_FAILS(export_changed("kernel_2d", drop_bias), "kernel_2d.model", "head.bias");
  CHECK_FAILS(export_changed("kernel_2d", narrow), "layers.0.W_neigh.weight");
  CHECK_FAILS(export_changed("kernel_2d", even), "layer 1 has a kernel of even length");
  CHECK_FAILS(export_changed("encoder_2d", narrow), "a scaling of 2 channels");
  CHECK_FAILS(export_changed("encoder_3d", stand), "a stride of 0");
  CHECK(test::count_entries(folder.path()) == 0);
}

TEST_CASE("A name that is not UTF-8 leaves the Python file valid UTF-8") {
  const test::TempDir folder;
  sb::SavedModel model = plain_model("named");
  model.weights.schema = sb::Schema{.class_names = {"caf\xE9", "\xF0\"", "c"}};
  sb::export_weights(model, sb::Library::torch, folder / "net.safetensors");
  CHECK(test::lacking(test::read_file(folder / "net.py"),
                      {"[\n    \"caf\uFFFD\", \"\uFFFD\\\"\", \"c\",\n]"}) == test::nothing);
}

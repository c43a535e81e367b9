// A model meets data other than its own.

#include <sagebrush/data/import.hpp>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/import_weights.hpp>

#include "support/array_folder.hpp"

namespace {

using MatchContext = sb::Context<sb::Cpu>;
using NameList = std::vector<std::string>;

/// Imports tables of animals. Kind k has a high value in the k-th of age, income and height.
class Zoo : public test::TempDir {
 public:
  /// `kinds` names the three classes; one with no name has no labels.
  sb::Dataset with(const NameList& columns, const NameList& kinds = {"bird", "cat", "dog"}) {
    const NameList signals = {"age", "income", "height"};
    test::Random random(1);
    std::string edges = "source,target\n";
    std::string nodes = "id,label";
    for (const std::string& column : columns) nodes += "," + column;
    for (std::size_t v = 0; v < 150; ++v) {
      edges += sb::detail::text("n", random.below(150), ",n", v, "\n");
      nodes += sb::detail::text("\nn", v, ",", kinds[v % 3]);
      const std::vector<float> noise = random.reals(4);
      for (const std::string& column : columns) {
        const auto k = static_cast<std::size_t>(std::find(signals.begin(), signals.end(), column) -
                                                signals.begin());
        nodes += sb::detail::text(
            ",", (100.0 * static_cast<double>(k)) + noise[k] + (k == v % 3 ? 3 : 0));
      }
    }
    const test::fs::path out = path() / std::to_string(count_++);
    sb::import_files({.edges = {test::write_file(*this / "edges.csv", edges)},
                      .features = {test::write_file(*this / "nodes.csv", nodes + "\n")},
                      .labels = {.columns = {"label"}}},
                     out);
    return sb::Dataset::open(out);
  }

 private:
  int count_ = 0;
};

NameList zoo_columns() { return {"age", "income", "height"}; }
constexpr sb::GraphSageOptions zoo_model{.in = 3, .hidden = 8, .classes = 3};

/// A trained model, as it comes back from its file.
sb::TensorGraphSage<MatchContext> zoo_keeper(MatchContext& ctx, Zoo& zoo) {
  MatchContext first({.threads = 1});
  const sb::GraphSage model(first, zoo_model);
  sb::fit(model, zoo.with(zoo_columns()),
          {.epochs = 20, .optimizer = sb::AdamOptions{.lr = 0.02F}});
  sb::save_model(zoo / "model", model);
  return sb::SavedModel::open(zoo / "model").rebuild(ctx);
}

/// A ring of 60 nodes, on which node v lives in the (v % 3)-th of `regions` and has the class
/// `labels[v % 3]`. Its age is large enough to make a model scale its inputs.
sb::Dataset census(const NameList& columns, const NameList& regions,
                   const std::vector<sb::Label>& labels = {0, 1, 2}, const NameList& names = {}) {
  std::vector<sb::NodeId> nodes(60);
  std::iota(nodes.begin(), nodes.end(), 0);
  std::vector<float> rows;
  std::vector<sb::Label> truth;
  for (const sb::NodeId v : nodes) {
    for (const std::string& column : columns) {
      const float is_home = column == "region=" + regions[v % 3] ? 1 : 0;
      rows.push_back(column == "age" ? static_cast<float>(5000 + (v * 7 % 11)) : is_home);
    }
    truth.push_back(labels[v % 3]);
  }
  std::vector<sb::NodeId> next = nodes;
  std::rotate(next.begin(), next.begin() + 3, next.end());
  return sb::Dataset::from(
      sb::Graph::from_edges(nodes, next), sb::MemoryStore(rows, {columns.size()}),
      {.labels = truth, .names = names}, {.train = nodes}, {.feature_names = columns});
}

}  // namespace

TEST_CASE("Feature columns are matched to a model's by name") {
  Zoo zoo;
  MatchContext ctx({.threads = 1});
  const auto model = zoo_keeper(ctx, zoo);
  const auto logits = [&](const sb::Dataset& dataset) {
    sb::infer(model, dataset, std::vector<sb::NodeId>{0, 1, 2, 77}, zoo / "out.npy");
    return sb::load_npy<float>(zoo / "out.npy");
  };
  const std::vector<float> expected = logits(zoo.with(zoo_columns()));
  for (const NameList& columns :
       {NameList{"income", "height", "age"}, NameList{"height", "shoe", "age", "income"}}) {
    const sb::Dataset other = zoo.with(columns);
    CHECK(test::relative_error(logits(other), expected) < 1e-5);
    CHECK(sb::evaluate(model, other, other.test()).accuracy == 1);
  }

  const sb::Dataset renamed = zoo.with({"age", "salary", "height"});
  CHECK_FAILS(logits(renamed), "\"income\"", "\"salary\"");
  CHECK_FAILS(sb::evaluate(model, renamed, renamed.test()), "\"income\"", "\"salary\"");
  CHECK_FAILS(sb::fit(model, renamed), "\"income\"", "\"salary\"");
  sb::export_weights(sb::SavedModel::open(zoo / "model"), sb::Library::pyg, zoo / "pyg");
  MatchContext other({.threads = 1});
  const auto exported = sb::import_weights(sb::read_safetensors(zoo / "pyg")).rebuild(other);
  CHECK_FAILS(sb::evaluate(exported, renamed, renamed.test()), "\"income\"", "\"salary\"");
  const sb::FitOptions still{.epochs = 1, .optimizer = sb::SgdOptions{.lr = 1e-6F}};
  CHECK(sb::fit(model, zoo.with({"height", "income", "age"}), still).test_accuracy == 1);
}

TEST_CASE("A Standardization of reordered columns follows them into the model") {
  Zoo zoo;
  MatchContext ctx({.threads = 1});
  const auto model = zoo_keeper(ctx, zoo);
  const sb::Dataset turned = zoo.with({"height", "shoe", "age", "income"});
  const sb::Transform transform =
      sb::Standardization::of(turned.features(), turned.val()).transform();
  CHECK(sb::evaluate(model, turned, turned.test(), {.transform = transform}).accuracy == 1);
  sb::fit(model, turned, {.epochs = 1, .transform = transform});
  const sb::Dataset usual = zoo.with(zoo_columns());
  CHECK(sb::evaluate(model, usual, usual.test()).accuracy == 1);
  CHECK(sb::weights_of(model).at("sagebrush.standardization.mean").values ==
        sb::Standardization::of(usual.features(), usual.val()).mean);

  // A call that is refused leaves the model as it was.
  const sb::Weights before = sb::weights_of(model);
  const auto other = sb::Standardization::of(usual.features(), usual.test());
  CHECK_FAILS(sb::fit(model, usual, {.fanouts = {2}, .transform = other.transform()}), "1 blocks");
  CHECK(sb::weights_of(model) == before);
}

TEST_CASE("Classes are matched to a model's by name") {
  Zoo zoo;
  MatchContext ctx({.threads = 1});
  const auto model = zoo_keeper(ctx, zoo);
  const sb::Dataset no_birds = zoo.with(zoo_columns(), {"", "cat", "dog"});
  REQUIRE(no_birds.classes() == 2);
  CHECK(sb::evaluate(model, no_birds, no_birds.test()).accuracy == 1);
  const sb::FitResult tuned =
      sb::fit(model, no_birds,
              {.epochs = 1, .optimizer = sb::SgdOptions{.lr = 1e-6F}, .class_weights = {1, 2}});
  CHECK(tuned.test_accuracy == 1);
  CHECK(tuned.schema.class_names == NameList{"bird", "cat", "dog"});

  CHECK_FAILS(sb::fit(model, zoo.with(zoo_columns(), {"wren", "cat", "dog"})), "\"wren\"",
              "\"bird\"");
  CHECK_FAILS(sb::fit(model, zoo.with(zoo_columns(), {"0", "1", "2"})), "are numbers", "\"bird\"");
  CHECK_FAILS(sb::fit(model, zoo.with(zoo_columns(), {"0.5", "1.5", "2.5"})), "task is regression");
}

TEST_CASE("A category that the dataset lacks reads as 0, and is scaled") {
  const NameList columns = {"region=east", "age", "region=north", "region=south", "age>=18"};
  const test::TempDir dir;
  MatchContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 5, .hidden = 8, .classes = 3});
  const sb::Dataset trained_on = census(columns, {"east", "north", "south"});
  const auto scaling = sb::Standardization::of(trained_on.source(), trained_on.train());
  REQUIRE(scaling.mean[2] > 0.3F);
  sb::fit(model, trained_on, {.epochs = 2, .transform = scaling.transform()});
  sb::save_model(dir / "model", model);

  const NameList regions = {"east", "west", "south"};
  const sb::Dataset written_out = census(columns, regions);
  const sb::Dataset lacking =
      census({"age>=18", "age", "region=east", "region=south", "region=west"}, regions);
  const std::vector<sb::NodeId> nodes = {0, 1, 2, 31};
  const auto logits = [&](const sb::Dataset& dataset) {
    sb::infer(model, dataset, nodes, dir / "out.npy");
    return sb::load_npy<float>(dir / "out.npy");
  };
  const auto loss = [&](const sb::Dataset& dataset, const sb::Transform& transform) {
    return sb::evaluate(model, dataset, nodes, {.transform = transform}).loss;
  };
  const std::vector<float> expected = logits(written_out);
  CHECK(test::relative_error(logits(lacking), expected) < 1e-5);
  CHECK(std::abs(loss(lacking, {}) - loss(written_out, {})) < 1e-5);
  const sb::Predictor predictor(sb::SavedModel::open(dir / "model"), lacking);
  CHECK(test::relative_error(predictor.predict(nodes), expected) < 1e-4);

  const NameList warnings =
      sb::match_dataset(sb::SavedModel::open(dir / "model"), lacking).warnings;
  REQUIRE(warnings.size() == 2);
  CHECK(test::lacking(warnings[0], {"categories \"region=north\", so they read as 0"}).empty());
  CHECK(test::lacking(warnings[1], {"categories \"region=west\", so they are ignored"}).empty());

  // A scaling of the dataset's columns has none for the category, which keeps the model's.
  auto whole = sb::Standardization::of(written_out.source(), nodes);
  whole.mean[2] = scaling.mean[2];
  whole.deviation[2] = scaling.deviation[2];
  const sb::Transform own = sb::Standardization::of(lacking.source(), nodes).transform();
  CHECK(std::abs(loss(lacking, own) - loss(written_out, whole.transform())) < 1e-5);
  sb::fit(model, lacking, {.epochs = 1, .transform = own});
  CHECK(sb::weights_of(model).at("sagebrush.standardization.mean").values == whole.mean);

  CHECK_FAILS(logits(census({"age", "age>=18", "regional=east"}, regions)), "\"region=east\"");
  CHECK_FAILS(logits(census({"age", "age>=18", "region=East", "region=North"}, regions)),
              "\"region=east\"", "\"region=East\"");
  CHECK_FAILS(logits(census({"age", "age>=65", "region=east"}, regions)), "columns \"age>=18\",");
  CHECK_FAILS(logits(census({"age", "age>=18", "region=east", "region=east"}, regions)),
              "columns \"region=east\", which");
}

TEST_CASE("A column of numbers is no category, though its name looks like one") {
  const NameList regions = {"a", "b", "c"};
  const test::TempDir dir;
  MatchContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 3, .hidden = 2, .classes = 3});
  const sb::Standardization scaling{{0.5F, 0.5F, GENERATE(-0.2F, 40.0F)}, {1, 1, 1}};
  sb::fit(model, census({"lag=1", "lag=2", "lag=3"}, regions),
          {.epochs = 1, .transform = scaling.transform()});
  sb::save_model(dir / "model", model);
  const sb::Dataset shorter = census({"lag=1", "lag=2"}, regions);
  CHECK_FAILS(sb::evaluate(model, shorter, shorter.train()), "columns \"lag=3\", which");
  CHECK_FAILS(sb::match_dataset(sb::SavedModel::open(dir / "model"), shorter), "\"lag=3\"");
}

TEST_CASE("Classes that are numbers match names that are whole numbers by value") {
  const NameList columns = {"region=a", "region=b", "region=c"};
  const auto labelled = [&](const std::vector<sb::Label>& labels, const NameList& names = {}) {
    return census(columns, {"a", "b", "c"}, labels, names);
  };
  const sb::Dataset numbered = labelled({7, 0, 3});
  const sb::Dataset named = labelled({1, 2, 0}, {"3", "07", "0"});
  const bool model_has_names = GENERATE(false, true);
  const sb::Dataset& own = model_has_names ? named : numbered;
  const sb::Dataset& other = model_has_names ? numbered : named;
  MatchContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 3, .hidden = 16, .classes = own.classes()});
  sb::fit(model, own, {.epochs = 30, .optimizer = sb::AdamOptions{.lr = 0.05F}});
  CHECK(sb::evaluate(model, other, other.train()).accuracy == 1);

  // Class weights follow their classes, and the model keeps its own names.
  const auto loss = [&](const sb::Dataset& dataset) {
    std::vector<float> weights(dataset.classes(), 1e-3F);
    weights.at(static_cast<std::size_t>(dataset.labels()[0])) = 1;
    const sb::FitResult result =
        sb::fit(model, dataset,
                {.epochs = 1, .optimizer = sb::SgdOptions{.lr = 1e-12F}, .class_weights = weights});
    CHECK(result.schema.class_names == own.schema().class_names);
    return result.loss;
  };
  const double with_two_swapped = loss(labelled({0, 7, 3}));
  CHECK(with_two_swapped > 1);
  CHECK(std::abs(loss(labelled({2, 1, 0}, {"3", "07", "0"})) - with_two_swapped) < 1e-3);

  const sb::Dataset unknown =
      model_has_names ? labelled({7, 0, 8}) : labelled({0, 1, 2}, {"7", "0", "8"});
  CHECK_FAILS(sb::evaluate(model, unknown, unknown.train()), "classes \"8\", which");
  if (model_has_names) return;
  const sb::Dataset mixed = labelled({0, 1, 2}, {"7", "0", "3b"});
  CHECK_FAILS(sb::evaluate(model, mixed, mixed.train()), "\"3b\"", "are numbers");
}

TEST_CASE("A run resumes only on its own data") {
  test::Random random(8);
  const std::vector<float> features = random.reals(200);
  std::vector<sb::Label> labels(100);
  for (sb::Label& label : labels) label = static_cast<sb::Label>(random.below(2));
  const test::ArrayFolder folder(features, {2}, labels);
  const test::TempDir saved;
  const auto run = [&](const test::fs::path& data, std::size_t epochs) {
    MatchContext ctx({.threads = 1});
    const sb::GraphSage model(ctx, {.in = 2, .hidden = 4, .classes = 2});
    sb::FitOptions options{.epochs = epochs};
    if (epochs > 1) options.resume = sb::SavedModel::open(saved / "run").training;
    options.on_checkpoint = [&](const sb::TrainingState& state) {
      if (epochs == 1) sb::save_checkpoint(saved / "run", model, state);
    };
    return sb::fit(model, sb::Dataset::open(data), options).steps;
  };
  run(folder.path(), 1);
  sb::import_dataset(folder.path(), saved / "imported", {.order = sb::NodeOrder::rcm});
  CHECK(run(saved / "imported", 2) == 1);

  std::vector<float> other_features = features;
  other_features[131] += 1;
  CHECK_FAILS(run(test::ArrayFolder(other_features, {2}, labels).path(), 2),
              "whose features differ");
  std::vector<sb::Label> other_labels = labels;
  other_labels[99] ^= 1;
  CHECK_FAILS(run(test::ArrayFolder(features, {2}, other_labels).path(), 2), "whose labels differ");
  sb::save_npy(folder / "edge_index.npy", random.ids(594, 100), {2, 297});
  sb::save_npy(folder / "val_idx.npy", std::vector<sb::NodeId>{61, 62, 63});
  CHECK_FAILS(run(folder.path(), 2), "whose edges, splits differ");
}

TEST_CASE("Splits that overlap are refused, unless they are allowed") {
  const test::ArrayFolder folder(test::Random(1).reals(50), {1}, std::vector<sb::Label>(50));
  sb::save_npy(folder / "test_idx.npy", std::vector<sb::NodeId>{3, 4, 45});
  MatchContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 1, .hidden = 2, .classes = 1});
  CHECK_FAILS(sb::fit(model, folder.open()), "overlap", "2 nodes", "--allow-overlap");
  CHECK(sb::fit(model, folder.open(), {.epochs = 1, .allow_overlap = true}).steps == 1);
}

TEST_CASE("A NaN feature is named, and no output is written from it") {
  std::vector<float> features = test::Random(1).reals(100);
  features[91] = NAN;
  const test::ArrayFolder folder(features, {2}, std::vector<sb::Label>(50));
  const sb::Dataset dataset = folder.open();
  MatchContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 2, .hidden = 2, .classes = 2});
  const test::TempDir out;
  CHECK_FAILS(sb::infer(model, dataset, dataset.test(), out / "y.npy"), "node 45 has a NaN");
  CHECK_FAILS(sb::evaluate(model, dataset, dataset.test()), "features.npy", "node 45 has a NaN");
  CHECK(test::count_entries(out.path()) == 0);
}

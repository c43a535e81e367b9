#include <algorithm>
#include <numeric>
#include <optional>
#include <sagebrush/data/names.hpp>
#include <sagebrush/dist/together.hpp>
#include <sagebrush/import/images.hpp>
#include <sagebrush/import/label_map.hpp>
#include <sagebrush/import/node_list.hpp>
#include <sagebrush/model/embedder.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "commands.hpp"
#include "import_flags.hpp"
#include "link_flags.hpp"
#include "machine_flags.hpp"
#include "message.hpp"
#include "model_file.hpp"
#include "output.hpp"
#include "outputs.hpp"
#include "progress.hpp"

namespace cli {
namespace {

struct PredictFlags {
  std::string folder;
  std::string file;
  std::string out;
  std::string picture;
  std::string scan;
  std::string attention;
  sb::SourceFile nodes;
  std::string nodes_type;
  std::string pairs;
  sb::TopKOptions top{.k = 0};
  bool embeddings = false;
  bool json = false;
  sb::StackOptions model;
  MachineFlags machine;

  void describe(Flags& flags) {
    flags.positional("DATASET", folder, "A dataset folder; it needs no labels or splits");
    describe_model_file(flags, file);
    flags
        .text("--out", "FILE", out,
              "Gets each node's or graph's logits or embedding as .npy, a table with its id as "
              ".csv, or a "
              "scan's label map as .nii.gz, .tif or .png")
        .required = true;
    flags.text("--picture", "FILE", picture, "With a label map: a .png of it in colour");
    flags.text("--scan", "NAME", scan, "With a label map: which scan, by its path's end or from 1");
    flags.text("--attention", "FILE", attention,
               "With --readout attention: a .csv table of each node's weight in its graph");
    flags.toggle("--embeddings", embeddings,
                 "Write the layer before the head, and not the outputs");
    flags.toggle("--json", json, "Print JSON");
    flags
        .count("--top-k", top.k, 1,
               "For a model of links: write each source's N best new targets as a .csv table")
        .excludes = "--embeddings";
    flags.text("--relation", "NAME", top.relation,
               "For --top-k or --pairs [the one that was trained]");
    flags
        .text("--pairs", "FILE", pairs,
              "For a model of edge labels: a table that starts with a source's and a target's id")
        .excludes = "--top-k";
    flags.toggle("--keep-known", top.keep_known, "With --top-k: also rank the existing links")
        .needs = "--top-k";
    flags.text("--nodes-type", "NAME", nodes_type, "The node type of --nodes [the labelled one]")
        .excludes = "--top-k";
    describe_node_list(flags, nodes);
    describe_foreign_model(flags, model);
    machine.describe(flags);
  }

  void check(const Flags& flags) const {
    const bool is_map = sb::LabelMap::suits(out);
    if (flags.has("--attention") && !attention.ends_with(".csv"))
      throw UsageError("--attention: it writes a table; end its name in .csv");
    if (top.k != 0 && !out.ends_with(".csv") && !out.ends_with(".CSV"))
      throw UsageError("--top-k: it writes a table; end --out in .csv");
    if (!pairs.empty() && (!out.ends_with(".csv") || flags.has("--nodes") || embeddings))
      throw UsageError(
          "--pairs: it writes a table; end --out in .csv, and give no --nodes or --embeddings");
    if (flags.has("--relation") && top.k == 0 && pairs.empty())
      throw UsageError("--relation requires --top-k or --pairs");
    for (const auto& given : flags.given()) {
      Text name = given.first;
      if (name.starts_with("--nodes-") && !flags.has("--nodes"))
        throw UsageError(name + " requires --nodes");
      if (is_map && (name == "--nodes" || name == "--embeddings"))
        throw UsageError(name + ": a label map has every patch's class; write a .csv or .npy file");
      if (!is_map && (name == "--picture" || name == "--scan"))
        throw UsageError(name + " requires a label map; end --out in .nii.gz, .tif or .png");
    }
  }
};

/// A model and the nodes that it is to run on. Making one involves no other rank.
class Prediction {
 public:
  Prediction(PredictFlags& a, const Flags& flags)
      : Prediction(a, flags, open_to_run(a.file, a.model)) {}

  void run(const PredictFlags& a) {
    sb::InferOptions options{.storage = a.machine.storage, .ranks = a.machine.launch.ranks};
    ProgressBar bar;
    if (a.machine.launch.speaks()) options.on_progress = bar.follow("predicting");
    if (!a.pairs.empty()) {
      write_pairs(a, options, bar);
      return;
    }
    if (a.top.k != 0) {
      write_top_k(a, options, bar);
      return;
    }
    if (map_) {
      write_map(a, *map_, options);
      bar.clear();
      print_result(a, model_schema(), map_->nodes().size());
      return;
    }
    const sb::Schema schema = list_ ? session_.predict(dataset_, list_->nodes, a.out, options)
                                    : session_.predict(dataset_, a.out, options);
    if (!a.attention.empty()) write_attention(a, options);
    bar.clear();
    print_result(a, schema, list_ ? list_->nodes.size() : usual_rows());
  }

 private:
  Prediction(PredictFlags& a, const Flags& flags, sb::SavedModel saved)
      : task_(saved.info.task),
        spec_(checked_spec(saved, flags, a.model)),
        dataset_(open_dataset(a, flags, saved)),
        list_(read_list(a, flags, saved)),
        session_(start_session(a, std::move(saved))),
        held_(session_.budget(), "the nodes' ids",
              list_ ? list_->nodes.size() * sizeof(sb::NodeId) : 0) {
    if (!a.attention.empty() && spec_.head.readout != sb::Readout::attention) {
      throw UsageError(text("--attention: the model of ", a.file, " has none in its readout; ",
                            "train one with --readout attention"));
    }
    if (!sb::LabelMap::suits(a.out)) return;
    if (dataset_.num_graphs() != 0)
      throw UsageError("--out: the model gives a whole graph one class; write a .csv or .npy file");
    map_.emplace(session_.budget(), dataset_, model_schema(),
                 sb::LabelMapOptions{a.out, a.picture, a.scan});
  }

  /// What Session::predict() writes when no nodes are listed.
  std::size_t usual_rows() const {
    const std::optional<sb::Schema>& own = session_.schema();
    if (!own || own->task == sb::Task::links || own->labelled_types.empty())
      return dataset_.labels().size();
    return sb::nodes_of_types(dataset_.graph(), own->labelled_types).size();
  }

  /// Imported weights say nothing of their classes, so the dataset's are the best guess.
  sb::Schema model_schema() const {
    sb::Schema schema = session_.schema().value_or(dataset_.schema());
    schema.task = task_;
    schema.outputs = session_.spec().outputs();
    return schema;
  }

  void write_map(const PredictFlags& a, sb::LabelMap& map, const sb::InferOptions& options) const {
    const auto keep = [&](std::size_t index, std::span<const float> row) { map.set(index, row); };
    if (!map.nodes().empty()) session_.infer(dataset_, map.nodes(), keep, options);
    sb::run_together(options.ranks, [&] {
      if (a.machine.launch.speaks()) map.save();
    });
  }

  void write_pairs(const PredictFlags& a, const sb::InferOptions& options, ProgressBar& bar) {
    std::vector<sb::Link> pairs;
    sb::run_together(options.ranks, [&] {
      pairs = read_pairs(a.pairs, dataset_, a.top.relation, a.machine.memory / 4);
      held_.resize(pairs.size() * sizeof(sb::Link));
    });
    session_.predict_edges(dataset_, pairs, a.out, options);
    bar.clear();
    if (a.json) {
      print_line(Json{{"pairs", pairs.size()}, {"peak_rss_bytes", peak_rss_bytes()}});
      return;
    }
    print_line("wrote ", a.out, ": the labels of ", pairs.size(), " pairs; peak memory ",
               sb::format_bytes(peak_rss_bytes()));
  }

  void write_top_k(const PredictFlags& a, const sb::InferOptions& options, ProgressBar& bar) const {
    sb::TopKOptions top = a.top;
    top.infer = options;
    const std::size_t sources = session_.top_k(
        dataset_, list_ ? std::span(list_->nodes) : std::span<const sb::NodeId>(), a.out, top);
    bar.clear();
    if (a.json) {
      print_line(Json{{"sources", sources},
                      {"top_k", top.k},
                      {"task", "links"},
                      {"peak_rss_bytes", peak_rss_bytes()}});
      return;
    }
    print_line("wrote ", a.out, ": the ", top.k, " best targets of ", count_of(sources, "source"),
               "; peak memory ", sb::format_bytes(peak_rss_bytes()));
  }

  void write_attention(const PredictFlags& a, const sb::InferOptions& options) const {
    std::vector<sb::NodeId> all(list_ ? 0 : dataset_.num_graphs());
    std::iota(all.begin(), all.end(), sb::NodeId{0});
    session_.write_attention(dataset_, list_ ? list_->nodes : all, a.attention, options);
  }

  /// A model of nodes takes a set of graphs as one graph, and a model of graphs takes each scan as
  /// a graph.
  static sb::Dataset as_the_model_takes(sb::Dataset dataset, const sb::SavedModel& saved) {
    const bool scores_graphs = saved.spec().head.readout != sb::Readout::none;
    if (scores_graphs == (dataset.num_graphs() != 0)) return dataset;
    if (!scores_graphs) return dataset.with_graph_offsets({});
    std::vector<sb::NodeId> offsets;
    for (const sb::ScanInfo& scan : sb::list_scans(dataset.folder()))
      offsets.push_back(scan.first_node);
    if (offsets.empty()) return dataset;
    offsets.push_back(static_cast<sb::NodeId>(dataset.num_nodes()));
    return dataset.with_graph_offsets(std::move(offsets));
  }

  static void warn_of(const PredictFlags& a, const Names& warnings) {
    for (Text warning : a.machine.launch.speaks() ? warnings : Names()) warn(warning);
  }

  static void check_was_learnt(const sb::SavedModel& saved, const sb::Graph& graph, Text relation) {
    const auto split = split_of(saved);
    if (!split || split->relations.empty()) return;
    for (Text learnt : split->relations) {
      if (sb::relation_for(graph, learnt) == sb::relation_for(graph, relation)) return;
    }
    throw UsageError(text("--relation: the model of ", saved.path, " has not learnt to predict '",
                          relation, "'; name one that it was trained on, such as ",
                          split->relations.front()));
  }

  static sb::Dataset open_dataset(PredictFlags& a, const Flags& flags,
                                  const sb::SavedModel& saved) {
    a.machine.settle(flags);
    if (const auto split = split_of(saved);
        split && split->relations.size() == 1 && a.top.relation.empty())
      a.top.relation = split->relations.front();
    sb::Dataset dataset =
        as_the_model_takes(a.machine.open_dataset(a.folder, {.labelled = false}), saved);
    warn_of(a, sb::match_dataset(saved, dataset).warnings);
    if (flags.has("--relation")) check_was_learnt(saved, dataset.graph(), a.top.relation);
    return dataset;
  }

  /// The type that the ids of --nodes belong to, if anything says.
  std::optional<sb::TypeId> listed_type(const PredictFlags& a, const sb::SavedModel& saved) const {
    if (a.top.k != 0) {
      const auto relation = sb::relation_for(dataset_.graph(), a.top.relation);
      return relation ? std::optional(relation->from) : std::nullopt;
    }
    std::string name = a.nodes_type;
    if (const std::optional<sb::Schema>& own = saved.weights.schema;
        name.empty() && !a.embeddings && task_ != sb::Task::links && own &&
        own->labelled_types.size() == 1)
      name = own->labelled_types.front();
    if (name.empty()) return std::nullopt;
    const std::vector<sb::TypeSchema>& types = dataset_.schema().node_types;
    const auto found = std::ranges::find(types, name, &sb::TypeSchema::name);
    if (found == types.end())
      fail(a.folder, ": it has no node type '", name,
           "'; give --nodes-type one that `sagebrush info` lists");
    return static_cast<sb::TypeId>(found - types.begin());
  }

  std::optional<sb::NodeList> read_list(const PredictFlags& a, const Flags& flags,
                                        const sb::SavedModel& saved) const {
    if (!flags.has("--nodes")) return std::nullopt;
    sb::NodeList list =
        sb::read_node_list(dataset_, a.nodes, a.machine.memory / 2, listed_type(a, saved));
    warn_of(a, list.warnings);
    return list;
  }

  sb::Session start_session(const PredictFlags& a, sb::SavedModel saved) const {
    if (a.embeddings) saved = sb::embedder_of(std::move(saved));
    sb::Session session(a.embeddings ? saved.spec() : spec_, a.machine.session_options());
    session.load(saved);
    return session;
  }

  void print_result(const PredictFlags& a, const sb::Schema& schema, std::size_t rows) const {
    const std::size_t outputs = session_.spec().outputs();
    std::vector<std::string> names = schema.class_names;
    for (std::string& name : names) name = sb::printable(name);
    if (a.json) {
      Json json{{dataset_.num_graphs() != 0 ? "graphs" : "nodes", rows},
                {"task", name_of(a.embeddings ? task_ : schema.task)},
                {"embeddings", schema.task == sb::Task::links},
                {"outputs", outputs},
                {"output_names", names},
                {"peak_rss_bytes", peak_rss_bytes()}};
      if (const auto ranks = a.machine.launch.ranks.size(); ranks > 1) json["ranks"] = ranks;
      print_line(json);
      return;
    }
    if (map_) {
      print_line("wrote ", a.out, a.picture.empty() ? "" : " and " + a.picture, ": the classes of ",
                 rows, " patches; peak memory ", sb::format_bytes(peak_rss_bytes()));
      return;
    }
    if (schema.task != sb::Task::multiclass && names.size() > 1) {
      for (std::size_t i = 0; i < names.size(); ++i) print_line("output ", i, " is ", names[i]);
    }
    if (!a.attention.empty())
      print_line("wrote ", a.attention, ": each node's weight in its graph");
    print_line("wrote ", a.out, ": ", rows, schema.task == sb::Task::links ? " embedding" : " row",
               rows == 1 ? " of " : "s of ", outputs, "; peak memory ",
               sb::format_bytes(peak_rss_bytes()));
  }

  sb::Task task_;  // The saved model's, also where its head is left out.
  sb::ModelSpec spec_;
  sb::Dataset dataset_;
  std::optional<sb::NodeList> list_;
  sb::Session session_;
  sb::Reservation held_;
  std::optional<sb::LabelMap> map_;
};

}  // namespace

void predict(Flags& flags) {
  run_launched([&](const Launch& launch) {
    PredictFlags a;
    a.machine.launch = launch;
    a.describe(flags);
    Claims claims;
    std::optional<Prediction> prediction;
    sb::run_together(launch.ranks, [&] {
      if (!flags.parse()) return;
      a.check(flags);
      if (launch.speaks())
        claims =
            claim_outputs(flags, {"an array, a table or a label map",
                                  {".npy", ".csv", ".nii", ".nii.gz", ".tif", ".tiff", ".png"}});
      a.machine.measure_program();
      prediction.emplace(a, flags);
    });
    if (prediction) prediction->run(a);
  });
}

}  // namespace cli

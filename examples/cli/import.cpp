#include <algorithm>
#include <chrono>
#include <filesystem>
#include <optional>
#include <sagebrush/data/import.hpp>
#include <system_error>

#include "commands.hpp"
#include "image_flags.hpp"
#include "import_flags.hpp"
#include "message.hpp"
#include "output.hpp"
#include "output_formats.hpp"
#include "parts.hpp"
#include "progress.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace {

struct ImportArguments {
  std::string source;
  std::string out;
  sb::ImportSources files;
  cli::ImageFlags images;
  std::optional<float> fill;
  std::size_t memory = 0;
  std::string order = "original";  ///< Or bfs, rcm or parts.
  std::string dtype = "keep";      ///< Or float32, fp16, bf16 or int8.
  std::string scratch;             ///< Empty: beside the output.
  std::size_t parts = 0;
  std::string partitioner = "auto";
  std::uint64_t seed = 0;
  std::string partition;  ///< A file.
  bool compress_graph = false;
  bool force = false;
  bool json = false;
};

void describe_import(cli::Flags& flags, ImportArguments& a) {
  flags.text("SOURCE", "PATH", a.source,
             "A dataset's folder or file; leave it out with --edges, --points, --image or --scans");
  flags.text("OUT", "PATH", a.out, "The prepared folder to write");
  flags.memory(a.memory);
  flags.choice("--order", a.order, {"original", "bfs", "rcm", "parts"},
               "Of the rows on disk [original]");
  flags.count("--parts", a.parts, 1, "For --order parts: how many");
  flags.choice("--partitioner", a.partitioner, cli::partitioners(), "For --parts [auto]").needs =
      "--parts";
  flags.count("--seed", a.seed, 0, "For --parts, and for splits that are made here [0]");
  flags.text("--partition", "FILE", a.partition, "For --order parts: a saved partition").excludes =
      "--parts";
  flags.choice("--dtype", a.dtype, {"keep", "float32", "fp16", "bf16", "int8"},
               "Of the rows [keep]");
  flags.add("--fill", "X", "For features that are missing, NaN or infinite",
            [&a](cli::Text given) { a.fill = cli::parse_signed_real(given); });
  flags.toggle("--compress-graph", a.compress_graph, "Store the edges as varints");
  flags.text("--scratch", "FOLDER", a.scratch, "For large temporary files [beside OUT]");
  flags.toggle("--force", a.force, "Replace a prepared folder at OUT");
  flags.toggle("--json", a.json, "Print JSON");
  cli::describe_sources(flags, a.files);
  a.images.describe(flags);
}

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

sb::NodeOrder parse_order(const std::string& name) {
  for (const auto order :
       {sb::NodeOrder::original, sb::NodeOrder::bfs, sb::NodeOrder::rcm, sb::NodeOrder::parts}) {
    if (name == name_of(order)) return order;
  }
  cli::refuse(name, "one of original|bfs|rcm|parts");
}

std::optional<sb::DType> parse_dtype(const std::string& name) {
  if (name == "keep") return std::nullopt;
  if (name == "float32") return sb::DType::float32;
  if (name == "fp16") return sb::DType::float16;
  if (name == "bf16") return sb::DType::bfloat16;
  if (name == "int8") return sb::DType::int8;
  cli::refuse(name, "one of keep|float32|fp16|bf16|int8");
}

/// Returns whether some flag says how to read the files, or what to make of them.
bool amends_sources(const cli::Flags& flags) {
  sb::ImportSources unused;
  cli::Flags sources("", "", {});
  cli::describe_sources(sources, unused);
  return std::ranges::any_of(flags.given(),
                             [&](const auto& given) { return sources.knows(given.first); });
}

void amend_edge_values(const cli::Flags& flags, sb::FoundSources& known, ImportArguments& a) {
  sb::EdgeValues& values = a.files.edge_values;
  if (flags.has("--edges") &&
      !(values.times.path.empty() && values.labels.path.empty() && values.splits.path.empty())) {
    values = {};
    known.notes.push_back(
        a.source + ": its edges were replaced, so their times, labels and splits were left out");
  }
  if (flags.has("--edges-train") || flags.has("--edges-val") || flags.has("--edges-test"))
    values.splits = {};
}

/// Starts from the files that SOURCE stands for, and lets the flags replace any part of them.
void amend(const cli::Flags& flags, sb::FoundSources& known, ImportArguments& a) {
  const sb::ImportSources& found = known.sources;
  if (flags.has("--edges") && found.features.path.empty() && found.labels.path.empty() &&
      found.train.path.empty() && found.node_types.empty()) {
    throw cli::UsageError(a.source +
                          " would be left out, because --edges names another file; to read both, "
                          "say --edges before each");
  }
  a.files = found;
  if (flags.has("--splits") || flags.has("--splits-columns") || flags.has("--split")) {
    a.files.train = a.files.val = a.files.test = {};
    for (sb::NodeTypeSources& type : a.files.node_types) type.train = type.val = type.test = {};
  }
  if (flags.has("--labels") && !a.files.train.path.empty() && !flags.has("--train"))
    known.notes.push_back(a.source +
                          ": its splits were kept; for new ones, say --split 0.6,0.2,0.2");
  if (flags.has("--edges") &&
      (!found.edge_weights.path.empty() || !found.edge_features.path.empty())) {
    a.files.edge_weights = a.files.edge_features = {};
    known.notes.push_back(a.source +
                          ": its edges were replaced, so their weights and features were left out");
  }
  amend_edge_values(flags, known, a);
  if (flags.has("--graphs") || flags.has("--graphs-columns")) a.files.graph_offsets = {};
  if (flags.has("--edges")) a.files.graph_edges = {};
  if (flags.has("--graph-offsets")) a.files.graphs = {};
  if (flags.has("--labels") && !found.graphs.path.empty()) a.files.task.reset();
  if (flags.has("--directed")) a.files.undirected = false;
  flags.store_again();
}

sb::ImportSummary import_with_bar(const cli::Flags& flags, ImportArguments& a) {
  const cli::OutputToErrors diverted;
  cli::ProgressBar bar;
  const sb::ImportOptions options{.memory = a.memory,
                                  .order = parse_order(a.order),
                                  .dtype = parse_dtype(a.dtype),
                                  .compress_graph = a.compress_graph,
                                  .scratch = a.scratch,
                                  .overwrite = a.force,
                                  .parts = a.parts,
                                  .partitioner = cli::parse_partitioner(a.partitioner),
                                  .seed = a.seed,
                                  .partition_file = a.partition,
                                  .fill = a.fill,
                                  .task = a.files.task,
                                  .on_progress = [&](const sb::ImportProgress& progress) {
                                    bar.update(progress.stage, progress.done, progress.total);
                                  }};
  if (cli::ImageFlags::are_given(flags)) return a.images.cut(a.files, a.out, options);
  if (a.source.empty()) return sb::import_files(a.files, a.out, options);
  if (!amends_sources(flags)) return sb::import_dataset(a.source, a.out, options);

  const std::filesystem::path beside_out = std::filesystem::absolute(a.out) / "..";
  auto known = sb::find_sources(a.source,
                                a.scratch.empty() ? weakly_canonical(beside_out) : options.scratch);
  if (!known) return sb::import_dataset(a.source, a.out, options);  // Which says why not.
  amend(flags, *known, a);
  sb::ImportSummary summary = sb::import_files(a.files, a.out, options);
  summary.notes.insert(summary.notes.begin(), known->notes.begin(), known->notes.end());
  return summary;
}

void print_imported_types(const sb::ImportSummary& summary) {
  for (const sb::ImportedType& type : summary.node_types) {
    cli::print_line("type       ", type.name, ": ", type.nodes, " nodes, ",
                    type.feature_bytes == 0 ? "no features"
                                            : "rows of " + sb::shape_text(type.row_shape) + " " +
                                                  std::string(name_of(type.dtype)) + ", " +
                                                  sb::format_bytes(type.feature_bytes));
  }
  constexpr std::size_t shown = 20;
  for (std::size_t i = 0; i < std::min(summary.relations.size(), shown); ++i)
    cli::print_line("relation   ", summary.relations[i].name, ": ",
                    cli::count_of(summary.relations[i].edges, "edge"));
  if (summary.relations.size() > shown)
    cli::print_line("relation   and ", summary.relations.size() - shown, " more");
}

void add_imported_types(cli::Json& json, const sb::ImportSummary& summary) {
  for (const sb::ImportedType& type : summary.node_types)
    json["node_types"][type.name] = type.nodes;
  for (const sb::ImportedRelation& relation : summary.relations)
    json["edge_types"][relation.name] = relation.edges;
}

void print_graphs_and_labels(const sb::ImportSummary& summary) {
  if (summary.graphs != 0 && summary.smallest_graph == summary.largest_graph) {
    cli::print_line("set        ", cli::count_of(summary.graphs, "graph"), " of ",
                    cli::count_of(summary.largest_graph, "node"));
  } else if (summary.graphs != 0) {
    cli::print_line("set        ", summary.graphs, " graphs of ", summary.smallest_graph, " to ",
                    summary.largest_graph, " nodes, ",
                    (summary.nodes + (summary.graphs / 2)) / summary.graphs, " on average");
  }
  if (summary.labelled != 0) {
    cli::print_line(
        "labels     ", cli::count_of(summary.labelled, summary.graphs != 0 ? "graph" : "node"),
        ", ",
        cli::count_of(summary.outputs, summary.task == sb::Task::multiclass ? "class" : "target"),
        summary.task ? " (" + std::string(name_of(*summary.task)) + ")" : "");
  }
}

}  // namespace

void cli::import_folder(Flags& flags) {
  ImportArguments arguments;
  describe_import(flags, arguments);
  flags.refuse_repeats();
  const bool names_files = flags.mentions("--edges") || flags.mentions("--points");
  flags.spread_patterns(names_files ? 1 : 2, are_parts);
  if (!flags.parse()) return;
  const bool has_images = ImageFlags::are_given(flags);
  if (has_images && !arguments.out.empty())
    throw UsageError("with images, give only OUT; for several, list them in a table (--scans)");
  if (arguments.out.empty() && (names_files || has_images))
    std::swap(arguments.source, arguments.out);
  if (arguments.out.empty())
    throw UsageError("give SOURCE and OUT, or --edges FILE and OUT, or --image FILE and OUT");
  // A file that is there is more likely a misplaced input, and the importer says so.
  if (std::error_code ignored; !std::filesystem::exists(arguments.out, ignored))
    check_extension("OUT", arguments.out, {"a dataset's folder"});
  const Clock::time_point start = Clock::now();
  const sb::ImportSummary summary = import_with_bar(flags, arguments);
  const double seconds = seconds_since(start);
  const std::size_t peak = peak_rss_bytes();
  for (const std::string& warning : summary.warnings) warn(warning);
  if (arguments.json) {
    const sb::EdgeCounts& counts = summary.edge_counts;
    Json json{{"nodes", summary.nodes},
              {"edges", summary.edges},
              {"row_shape", summary.row_shape},
              {"dtype", name_of(summary.dtype)},
              {"order", arguments.order},
              {"feature_bytes", summary.feature_bytes},
              {"graph_bytes", summary.graph_bytes},
              {"seconds", seconds},
              {"peak_rss_bytes", peak},
              {"listed_edges", counts.listed},
              {"unknown_edges", counts.unknown},
              {"dropped_self_loops", counts.dropped_loops},
              {"added_reverses", counts.mirrored},
              {"merged_edges", counts.merged},
              {"labelled", summary.labelled},
              {"classes", summary.outputs},
              {"notes", summary.notes}};
    if (summary.graphs != 0) {
      json["graphs"] = summary.graphs;
      json["smallest_graph"] = summary.smallest_graph;
      json["largest_graph"] = summary.largest_graph;
    }
    add_imported_types(json, summary);
    if (summary.parts != 0) add_parts(json, summary.parts, summary.quality);
    print_line(json.dump(-1, ' ', false, Json::error_handler_t::replace));
    return;
  }
  print_line("prepared   ", arguments.out, " in ", duration_text(seconds), ", with at most ",
             sb::format_bytes(peak), " of memory");
  print_imported_types(summary);
  if (summary.node_types.empty()) {
    print_line("features   ", cli::count_of(summary.nodes, "row"), " of ",
               shape_text(summary.row_shape), " ", name_of(summary.dtype), " in ", arguments.order,
               " order, ", sb::format_bytes(summary.feature_bytes));
  }
  print_line("graph      ", cli::count_of(summary.nodes, "node"), ", ",
             cli::count_of(summary.edges, "edge"), ", ", sb::format_bytes(summary.graph_bytes),
             arguments.compress_graph ? " compressed" : "");
  print_graphs_and_labels(summary);
  if (summary.parts != 0) print_parts(summary.parts, summary.quality);
  for (const std::string& note : summary.notes) {
    if (std::count(summary.warnings.begin(), summary.warnings.end(), note) == 0)
      print_line("note       ", note);
  }
}

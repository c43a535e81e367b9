#include "import_flags.hpp"

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <system_error>
#include <vector>

#include "import_parts.hpp"
#include "values.hpp"

namespace cli {
namespace {

using sagebrush::ImportSources;
using sagebrush::SourceFile;

void describe_path(Flags& flags, Text name, SourceFile& file, Text help) {
  flags.add(name, "FILE", help, [&file, name](Text given) { store_file(name, file, given, false); })
      .store_more = [&file, name](Text given) { store_file(name, file, given, true); };
}

bool parse_yes_or_no(Text given) {
  if (given != "yes" && given != "no") refuse(given, "yes or no");
  return given == "yes";
}

/// The same flags follow the name of each part. Only those of the edges are shown in the help.
void describe_layout(Flags& flags, Text part, SourceFile& file) {
  if (!flags.knows(part + "-columns")) {
    flags.add(part + "-columns", "LIST", "By name or from 1: source,destination[,weight]",
              [&file](Text given) { file.columns = parse_names(given); });
  }
  if (!part.starts_with("--edge") && !flags.knows(part + "-id"))
    flags.text(part + "-id", "COLUMN", file.id_column, "");
  flags.add(part + "-header", "yes|no", "Whether a line names the columns",
            [&file](Text given) { file.text.header = parse_yes_or_no(given); });
  flags.add(part + "-delimiter", "MARK", "Such as comma, semicolon, tab, space or '|'",
            [&file](Text given) { file.text.delimiter = parse_mark(given); });
  flags.add(part + "-decimal", "point|comma", "The decimal mark", [&file](Text given) {
    file.text.decimal = parse_mark(given);
    if (file.text.decimal != '.' && file.text.decimal != ',') refuse(given, "point or comma");
  });
  flags.add(part + "-skip", "N", "Lines before the table",
            [&file](Text given) { file.text.skip = parse_integer<std::size_t>(given, 0); });
  flags.add(part + "-comments", "yes|no", "Whether #, % and // start comments",
            [&file](Text given) { file.text.comments = parse_yes_or_no(given); });
  flags.add(part + "-encoding", "NAME", "In place of --encoding",
            [&file](Text given) { file.text.encoding = given; });
}

void describe_separator(Flags& flags, Text part, SourceFile& file, Text help) {
  flags.add(part + "-separator", "MARK|none", help, [&file](Text given) {
    file.text.separator = given == "none" ? '\0' : parse_mark(given);
  });
}

void describe_meanings(Flags& flags, ImportSources& s) {
  flags.group("What the features and the labels mean");
  describe_categorical(flags, s);
  flags.choice("--features-format", s.feature_format, {"auto", "table", "indices", "triples"},
               "[auto]");
  describe_separator(flags, "--features", s.features, "Between several categories in a cell");
  flags.add("--channels", "first|last", "The axis of an image or a volume that has them",
            [&s](Text given) {
              if (given != "first" && given != "last") refuse(given, "first or last");
              s.channels_last = given == "last";
            });
  flags.add("--labels-missing", "LIST", "What else means no label, such as unknown",
            [&s](Text given) { s.missing_labels = parse_names(given); });
  describe_separator(flags, "--labels", s.labels, "Between several labels in a cell");
  flags.choice("--labels-format", s.label_format, {"table", "lists"}, "[table]");
}

void describe_points(Flags& flags, ImportSources& s) {
  flags.group("Coordinates, in place of the edges");
  describe_path(flags, "--points", s.points,
                "An array, or a table with x, y and z or with --points-columns");
  flags.count("--knn", s.knn, 1, "Give each point an edge from so many nearest others");
  flags
      .add("--radius", "X", "Or join the points within this distance",
           [&s](Text given) {
             if (parse_real(given) == 0) refuse(given, "a positive distance");
             s.radius = std::stod(given);  // A float would move points across it.
           })
      .excludes = "--knn";
}

std::array<double, 3> parse_shares(Text given) {
  const std::vector<float> shares =
      parse_list(given, "0.6,0.2,0.2", [](Text share) { return parse_real(share); });
  if (shares.size() != 3) refuse(given, "three shares, such as 0.6,0.2,0.2 or 60,20,20");
  const double whole = shares[0] + shares[1] + shares[2] > 1.5F ? 100 : 1;
  return {shares[0] / whole, shares[1] / whole, shares[2] / whole};
}

}  // namespace

SourceFile parse_file(Text given) {
  std::error_code ignored;
  if (std::filesystem::exists(given, ignored)) return {given};
  const std::size_t colon = given.rfind(':');
  if (colon == std::string::npos || !std::filesystem::exists(given.substr(0, colon), ignored))
    return {given};
  return {given.substr(0, colon), given.substr(colon + 1)};
}

char parse_mark(Text given) {
  if (given == "comma") return ',';
  if (given == "point") return '.';
  if (given == "semicolon") return ';';
  if (given == "space") return ' ';
  if (given == "tab" || given == "\\t") return '\t';
  if (given.size() != 1) refuse(given, "one character, or comma, point, semicolon, space or tab");
  return given[0];
}

void describe_sources(Flags& flags, ImportSources& s) {
  flags.group(
      "Files, in place of SOURCE or of its parts. FILE:NAME is one of a file's arrays. A table may "
      "be several files, or a folder of them");
  describe_main_parts(flags, s);
  describe_path(flags, "--edge-weights", s.edge_weights, "An array with one for each edge");
  describe_path(flags, "--edge-features", s.edge_features,
                "An array or a table with a row for each edge");
  describe_times_and_links(flags, s);
  describe_points(flags, s);
  flags.group("A set of graphs. Labels and splits may then have a row for each graph");
  describe_path(flags, "--graphs", s.graphs,
                "Each node's graph: a table, or an array like PyG's batch");
  flags.add("--graphs-columns", "COLUMN",
            "The column that has it, there or in the features [graph_id]",
            [&s](Text given) { s.graphs.columns = parse_names(given); });
  describe_path(flags, "--graph-offsets", s.graph_offsets, "Or an array like PyG's ptr");

  flags.group("What to make of them");
  flags.toggle("--undirected", s.undirected,
               "Add every edge's reverse. Without types or times, merge duplicates");
  flags.toggle("--directed", s.directed, "Keep the edges one way, whatever their file says");
  flags.add("--bipartite", "yes|no", "Whether the two ends are two types of node",
            [&s](Text given) { s.bipartite = parse_yes_or_no(given); });
  flags.toggle("--reverse", s.reverse, "Turn every edge round");
  flags.toggle("--merge-duplicates", s.merge_duplicates, "Keep the first of parallel edges");
  flags.toggle("--drop-self-loops", s.drop_self_loops, "Drop edges from a node to itself");
  flags.toggle("--drop-weights", s.drop_weights, "Leave the edges' weights out");
  flags.toggle("--drop-unknown", s.drop_unknown, "Drop whatever names a node that is not there");
  flags.toggle("--mixed-ids", s.mixed_ids, "Accept a few words among ids that are numbers");
  describe_node_count(flags, s);
  flags.add("--first-id", "N", "The id of the first of rows that have none [0]", [&s](Text given) {
    s.first_id = parse_integer(given, std::numeric_limits<std::int64_t>::min());
  });
  flags.add("--task", "multiclass|multilabel|regression",
            "What the labels are; the folder keeps it", [&s](Text given) {
              for (const auto task : {sagebrush::Task::multiclass, sagebrush::Task::multilabel,
                                      sagebrush::Task::regression}) {
                if (given == name_of(task)) s.task = task;
              }
              if (!s.task) refuse(given, "one of multiclass|multilabel|regression");
            });
  flags.add("--split", "A,B,C", "The shares of splits that are made here [0.6,0.2,0.2]",
            [&s](Text given) { s.split = parse_shares(given); });

  describe_meanings(flags, s);

  flags.group(
      "The layout of text, if not detected. Other files have the same flags, as in "
      "--labels-columns, and -id COLUMN|none");
  flags.add("--encoding", "NAME", "Of every text, such as utf-16 or windows-1252 [utf-8]",
            [&s](Text given) { s.encoding = given; });
  flags.choice("--edges-format", s.edge_format, {"auto", "list", "metis", "adjlist", "matrix"},
               "[auto]");
  describe_edge_columns(flags, s);
  describe_layout(flags, "--edges", s.edges);
  flags.group("");  // Hidden.
  describe_node_columns(flags, s);
  describe_layout(flags, "--nodes-time", s.node_times);
  describe_layout(flags, "--edges-time", s.edge_values.times);
  describe_layout(flags, "--edges-label", s.edge_values.labels);
  describe_layout(flags, "--edges-split", s.edge_values.splits);
  describe_layout(flags, "--edges-train", s.edge_values.train);
  describe_layout(flags, "--edges-val", s.edge_values.val);
  describe_layout(flags, "--edges-test", s.edge_values.test);
  describe_layout(flags, "--features", s.features);
  describe_layout(flags, "--labels", s.labels);
  describe_layout(flags, "--train", s.train);
  describe_layout(flags, "--val", s.val);
  describe_layout(flags, "--test", s.test);
  describe_layout(flags, "--splits", s.splits);
  describe_layout(flags, "--edge-features", s.edge_features);
  describe_layout(flags, "--points", s.points);
  describe_layout(flags, "--graphs", s.graphs);
  flags.text("--graph-offsets-id", "none", s.graph_offsets.id_column, "");
}

bool are_parts(Text first, Text next) {
  const std::filesystem::path path = parse_file(next).path;
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         path.extension() == parse_file(first).path.extension();
}

void describe_node_list(Flags& flags, SourceFile& file) {
  describe_path(flags, "--nodes", file, "Only these ids, in this order: text, a table or an array");
  flags.text("--nodes-id", "COLUMN", file.id_column, "That table's column, by name or from 1");
  flags.add("--encoding", "NAME", "Of that file, such as utf-16 [utf-8]",
            [&file](Text given) { file.text.encoding = given; });
  flags.group("");  // Hidden.
  describe_layout(flags, "--nodes", file);
}

}  // namespace cli

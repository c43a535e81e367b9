#include "import_flags.hpp"

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <system_error>
#include <vector>

#include "values.hpp"

namespace cli {
namespace {

using sagebrush::ImportSources;
using sagebrush::SourceFile;

/// Takes FILE, or FILE:ARRAY if no file has that whole name.
void describe_path(Flags& flags, Text name, SourceFile& file, Text help) {
  flags.add(name, "FILE", help, [&file](Text given) {
    if (given.empty()) refuse(given, "a path");
    std::error_code ignored;
    const std::size_t colon = given.rfind(':');
    const bool has_array = colon != std::string::npos && !std::filesystem::exists(given, ignored) &&
                           std::filesystem::exists(given.substr(0, colon), ignored);
    file = {has_array ? given.substr(0, colon) : given, has_array ? given.substr(colon + 1) : ""};
  });
}

bool parse_yes_or_no(Text given) {
  if (given != "yes" && given != "no") refuse(given, "yes or no");
  return given == "yes";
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

/// The same flags follow the name of each part. Only those of the edges are shown in the help.
void describe_layout(Flags& flags, Text part, SourceFile& file) {
  flags.add(part + "-columns", "LIST", "By name or from 1: source,destination[,weight]",
            [&file](Text given) {
              file.columns = parse_list(given, "source,target", [](Text name) { return name; });
            });
  if (part != "--edges" && !flags.knows(part + "-id"))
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
}

std::array<double, 3> parse_shares(Text given) {
  const std::vector<float> shares =
      parse_list(given, "0.6,0.2,0.2", [](Text share) { return parse_real(share); });
  if (shares.size() != 3) refuse(given, "three shares, such as 0.6,0.2,0.2 or 60,20,20");
  const double whole = shares[0] + shares[1] + shares[2] > 1.5F ? 100 : 1;
  return {shares[0] / whole, shares[1] / whole, shares[2] / whole};
}

}  // namespace

void describe_sources(Flags& flags, ImportSources& s) {
  flags.group("Files, in place of SOURCE or of its parts. FILE:NAME is one of a file's arrays");
  describe_path(flags, "--edges", s.edges, "An edge list, a matrix or a METIS graph");
  describe_path(flags, "--features", s.features, "A table, an array, or a folder of .npy files");
  describe_path(flags, "--labels", s.labels, "Numbers or names");
  describe_path(flags, "--train", s.train, "Node ids, or a mask");
  describe_path(flags, "--val", s.val, "The same");
  describe_path(flags, "--test", s.test, "The same");
  describe_path(flags, "--splits", s.splits,
                "Or a table that says train, val or test for each node");
  describe_path(flags, "--edge-weights", s.edge_weights, "An array with one for each edge");
  describe_path(flags, "--edge-features", s.edge_features, "An array with a row for each edge");

  flags.group("What to make of them");
  flags.toggle("--undirected", s.undirected, "Add every edge's reverse, and merge duplicates");
  flags.toggle("--reverse", s.reverse, "Turn every edge round");
  flags.toggle("--merge-duplicates", s.merge_duplicates, "Keep the first of parallel edges");
  flags.toggle("--drop-self-loops", s.drop_self_loops, "Drop edges from a node to itself");
  flags.toggle("--drop-weights", s.drop_weights, "Leave the edges' weights out");
  flags.toggle("--drop-unknown", s.drop_unknown, "Drop whatever names a node that is not there");
  flags.toggle("--mixed-ids", s.mixed_ids, "Accept a few words among ids that are numbers");
  flags.add("--nodes", "N", "The ids are N numbers from the first on",
            [&s](Text given) { s.nodes = parse_integer<std::size_t>(given, 1); });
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

  flags.group(
      "The layout of text, if not detected. Other files have the same flags, as in "
      "--labels-columns, and -id COLUMN|none");
  flags.choice("--edges-format", s.edge_format, {"auto", "list", "metis"}, "[auto]");
  describe_layout(flags, "--edges", s.edges);
  flags.group("");  // Hidden.
  describe_layout(flags, "--features", s.features);
  describe_layout(flags, "--labels", s.labels);
  describe_layout(flags, "--train", s.train);
  describe_layout(flags, "--val", s.val);
  describe_layout(flags, "--test", s.test);
  describe_layout(flags, "--splits", s.splits);
}

void describe_node_list(Flags& flags, SourceFile& file) {
  describe_path(flags, "--nodes", file, "Only these ids, in this order: text, a table or an array");
  flags.text("--nodes-id", "COLUMN", file.id_column, "That table's column, by name or from 1");
  flags.group("");  // Hidden.
  describe_layout(flags, "--nodes", file);
}

}  // namespace cli

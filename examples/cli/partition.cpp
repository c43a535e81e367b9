#include <algorithm>
#include <chrono>
#include <filesystem>
#include <optional>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/graph/partitioners.hpp>
#include <system_error>

#include "commands.hpp"
#include "output.hpp"
#include "outputs.hpp"
#include "parts.hpp"
#include "progress.hpp"

namespace sb = sagebrush;

namespace {

struct PartitionArguments {
  std::string dataset;  ///< A folder, or a graph's file.
  std::string out;      ///< Empty: only measure.
  std::size_t parts = 0;
  std::string method = "auto";
  std::uint64_t seed = 0;
  double imbalance = 0.1;
  std::size_t memory = 0;
  std::string scratch = "/var/tmp";
  bool one_pass = false;
  bool json = false;
};

void describe_partition(cli::Flags& flags, PartitionArguments& a) {
  flags.positional("DATASET", a.dataset, "A dataset folder, a graph file or an .npy edge list");
  flags.count("--parts", a.parts, 1, "How many").required = true;
  flags.choice("--method", a.method, cli::partitioners(), "[auto, which is fennel]");
  flags.text("--out", "FILE", a.out, "Where to save it");
  flags.count("--seed", a.seed, 0, "Decides the result [0]");
  flags.add("--imbalance", "X", "How far a part may be from even, as a share [0.1]",
            [&a](cli::Text text) {
              // As a float, 0.1 would allow a little more than a tenth.
              cli::parse_real(text, 1);
              a.imbalance = std::strtod(text.c_str(), nullptr);
            });
  flags.toggle("--one-pass", a.one_pass, "Place each node once: quicker, with a larger cut");
  flags.memory(a.memory);
  flags.text("--scratch", "FOLDER", a.scratch, "For large temporary files [/var/tmp]");
  flags.toggle("--json", a.json, "Print JSON");
}

/// For the program's code and small buffers.
constexpr std::size_t reserve = sb::MiB(8);

/// Where the edges are, and the node count, if anything but the edges gives one.
struct EdgeSource {
  std::filesystem::path path;
  std::optional<std::size_t> nodes;
};

/// Of a dataset, only the edges are read: labels and edge weights would take memory for nothing.
EdgeSource find_edges(const std::filesystem::path& path) {
  if (std::error_code ignored; is_regular_file(path, ignored)) return {path, std::nullopt};
  if (const auto manifest = sb::detail::read_manifest(path))
    return {path / sb::detail::graph_name, manifest->nodes};
  const sb::AnyFeatureStore features =
      sb::detail::is_raw_folder(path) ? sb::open_with_metadata(path / sb::detail::raw_features_name)
                                      : sb::AnyFeatureStore::open(path / "features.npy");
  return {sb::detail::array_path(path, "edge_index"), features.size()};
}

/// What the graph may keep resident: a quarter of the budget, or less if the nodes need the rest.
/// Throws if they need more than all of it.
std::size_t graph_share(const EdgeSource& source, std::size_t nodes,
                        const sb::PartitionOptions& options, std::size_t budget) {
  sb::detail::check_partition_options(nodes, options);
  const std::size_t need = reserve + sb::detail::partition_bytes(nodes, options);
  if (need > budget) {
    sb::detail::fail(source.path, ": partitioning ", nodes, " nodes needs ",
                     sb::format_bytes(sb::detail::round_up(need, sb::MiB(1))),
                     ", but the budget is ", sb::format_bytes(budget), "; raise it (--memory)",
                     source.nodes ? "" : ", or number the nodes from 0 without gaps");
  }
  return std::clamp(budget - need, sb::detail::never_map, budget / 4);
}

/// Counts the nodes first, so that a budget that is too small is refused before anything is built.
sb::Graph open_graph(const EdgeSource& source, const sb::PartitionOptions& options,
                     std::size_t budget) {
  if (sb::detail::open_finished(source.path).starts_with(sb::detail::graph_magic)) {
    const std::size_t nodes =
        sb::Graph::open(source.path, {source.nodes, sb::detail::never_map}).num_nodes();
    return sb::Graph::open(source.path, {nodes, graph_share(source, nodes, options, budget)});
  }
  const sb::detail::EdgeIndex list(sb::detail::open_npy_or_tensor(source.path));
  const std::size_t nodes = source.nodes ? *source.nodes : list.count_nodes();
  return sb::detail::build_within(list, nodes, graph_share(source, nodes, options, budget),
                                  options.scratch);
}

sb::Partition cut_with_bar(const sb::Graph& graph, const sb::PartitionOptions& options) {
  const cli::OutputToErrors diverted;
  cli::ProgressBar bar;
  return sb::detail::partition(graph, options, [&](std::size_t done, std::size_t total) {
    bar.update("partition", done, total);
  });
}

}  // namespace

void cli::partition(Flags& flags) {
  PartitionArguments arguments;
  describe_partition(flags, arguments);
  if (!flags.parse()) return;
  const std::size_t budget = arguments.memory == 0 ? sb::default_memory() : arguments.memory;
  if (budget < 2 * reserve) {
    sb::detail::fail("partition: the budget is ", sb::format_bytes(budget), "; raise it to ",
                     sb::format_bytes(2 * reserve), " at least");
  }
  const Claims claims = claim_outputs(flags);
  sb::PartitionOptions options{.parts = arguments.parts,
                               .method = parse_partitioner(arguments.method),
                               .seed = arguments.seed,
                               .scratch = arguments.scratch,
                               .imbalance = arguments.imbalance,
                               .one_pass = arguments.one_pass};
  const sb::Graph graph = open_graph(find_edges(arguments.dataset), options, budget);
  options.memory = budget - reserve - graph.resident_bytes();
  const auto start = std::chrono::steady_clock::now();
  const sb::Partition parts = cut_with_bar(graph, options);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const sb::PartitionQuality quality = quality_of(parts, graph);
  graph.check_file();
  if (!arguments.out.empty()) parts.save(arguments.out);
  const std::size_t peak = peak_rss_bytes();
  if (arguments.json) {
    Json json{
        {"nodes", graph.num_nodes()}, {"edges", graph.num_edges()}, {"method", arguments.method}};
    add_parts(json, parts.num_parts(), quality);
    json["seconds"] = time.count();
    json["peak_rss_bytes"] = peak;
    print_line(json);
    return;
  }
  print_parts(parts.num_parts(), quality);
  print_line("took       ", duration_text(time.count()), ", with at most ", sb::format_bytes(peak),
             " of memory");
  if (!arguments.out.empty()) print_line("saved      ", arguments.out);
}

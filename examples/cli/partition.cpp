#include <cstdlib>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/data/partition_dataset.hpp>
#include <string>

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

sb::PartitionSummary cut_with_bar(const PartitionArguments& a) {
  const cli::OutputToErrors diverted;
  std::optional<cli::ProgressBar> bar;  // Its clock starts once the graph is open.
  return sb::partition_dataset(a.dataset, {.parts = a.parts,
                                           .method = cli::parse_partitioner(a.method),
                                           .seed = a.seed,
                                           .memory = a.memory,
                                           .scratch = a.scratch,
                                           .imbalance = a.imbalance,
                                           .one_pass = a.one_pass,
                                           .on_progress = [&](std::size_t done, std::size_t total) {
                                             if (!bar) bar.emplace();
                                             bar->update("partition", done, total);
                                           }});
}

}  // namespace

void cli::partition(Flags& flags) {
  PartitionArguments arguments;
  describe_partition(flags, arguments);
  if (!flags.parse()) return;
  const Claims claims = claim_outputs(flags);
  const auto [parts, quality, edges, seconds] = cut_with_bar(arguments);
  if (!arguments.out.empty()) parts.save(arguments.out);
  const std::size_t peak = peak_rss_bytes();
  if (arguments.json) {
    Json json{{"nodes", parts.num_nodes()}, {"edges", edges}, {"method", arguments.method}};
    add_parts(json, parts.num_parts(), quality);
    json["seconds"] = seconds;
    json["peak_rss_bytes"] = peak;
    print_line(json);
    return;
  }
  print_parts(parts.num_parts(), quality);
  print_line("took       ", duration_text(seconds), ", with at most ", sb::format_bytes(peak),
             " of memory");
  if (!arguments.out.empty()) print_line("saved      ", arguments.out);
}

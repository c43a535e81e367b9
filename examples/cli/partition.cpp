#include <cstdlib>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/data/partition_dataset.hpp>
#include <string>

#include "commands.hpp"
#include "message.hpp"
#include "output.hpp"
#include "outputs.hpp"
#include "parts.hpp"
#include "progress.hpp"

namespace sb = sagebrush;

namespace {

struct PartitionArguments {
  std::string dataset;  ///< A folder, or a graph's file.
  std::string out;      ///< Empty: only measure.
  std::string method = "auto";
  sb::PartitionOptions options;
  bool json = false;
};

void describe_partition(cli::Flags& flags, PartitionArguments& a) {
  flags.positional("DATASET", a.dataset, "A dataset folder, a graph file or an .npy edge list");
  flags.count("--parts", a.options.parts, 1, "How many").required = true;
  flags.choice("--method", a.method, cli::partitioners(), "[auto, which is fennel]");
  flags.text("--out", "FILE", a.out, "Where to save it");
  flags.count("--seed", a.options.seed, 0, "Decides the result [{}]");
  flags.add("--imbalance", "X",
            cli::text("How far a part may be from even, as a share [", a.options.imbalance, "]"),
            [&a](cli::Text text) {
              // As a float, 0.1 would allow a little more than a tenth.
              cli::parse_real(text, 1);
              a.options.imbalance = std::strtod(text.c_str(), nullptr);
            });
  flags.toggle("--one-pass", a.options.one_pass,
               "Place each node once: quicker, with a larger cut");
  flags.memory(a.options.memory);
  flags.add("--scratch", "FOLDER", cli::text("For large temporary files [", a.options.scratch, "]"),
            [&a](cli::Text folder) { a.options.scratch = folder; });
  flags.toggle("--json", a.json, "Print JSON");
}

sb::PartitionSummary cut_with_bar(const PartitionArguments& a) {
  const cli::OutputToErrors diverted;
  std::optional<cli::ProgressBar> bar;  // Its clock starts once the graph is open.
  sb::PartitionOptions options = a.options;
  options.method = cli::parse_partitioner(a.method);
  options.on_progress = [&](std::size_t done, std::size_t total) {
    if (!bar) bar.emplace();
    bar->update("partition", done, total);
  };
  return sb::partition_dataset(a.dataset, options);
}

}  // namespace

void cli::partition(Flags& flags) {
  PartitionArguments arguments;
  describe_partition(flags, arguments);
  if (!flags.parse()) return;
  const Claims claims = claim_outputs(flags, {"a Sagebrush partition"});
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

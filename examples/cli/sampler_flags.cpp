#include "sampler_flags.hpp"

#include <algorithm>
#include <map>
#include <sagebrush/sample/cluster_sampler.hpp>
#include <sagebrush/sample/full_sampler.hpp>
#include <sagebrush/sample/influence.hpp>
#include <sagebrush/sample/labor_sampler.hpp>
#include <sagebrush/sample/layer_samplers.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>
#include <sagebrush/sample/saint_sampler.hpp>
#include <sagebrush/sample/temporal_sampler.hpp>

#include "message.hpp"
#include "parts.hpp"
#include "values.hpp"

namespace cli {
namespace {

/// The samplers that each tuning flag is for.
std::map<std::string, Names> flag_owners() {
  const Names neighbors = {"neighbor", "control-variates"};
  return {{"--replace", neighbors},
          {"--sample-on-gpu", neighbors},
          {"--temporal", {"neighbor"}},
          {"--relation-fanouts", {"neighbor"}},
          {"--importance", neighbors},
          {"--fanout-rule", neighbors},
          {"--batch-dependency", {"labor"}},
          {"--no-layer-dependency", {"labor"}},
          {"--sample-nodes",
           {"ladies", "fastgcn", "cluster", "saint-node", "saint-edge", "saint-walk"}},
          {"--parts", {"cluster"}},
          {"--parts-per-batch", {"cluster"}},
          {"--partitioner", {"cluster"}},
          {"--partition", {"cluster"}},
          {"--epoch-batches", {"saint-node", "saint-edge", "saint-walk"}},
          {"--walk-length", {"saint-walk"}}};
}

void add_relation_fanouts(SamplerFlags& a, Text entries) {
  a.relation_fanouts_given += (a.relation_fanouts_given.empty() ? "" : "\t") + entries;
  for (std::size_t first = 0, end = 0; first <= entries.size(); first = end + 1) {
    end = std::min(entries.find('\t', first), entries.size());
    const std::string entry = entries.substr(first, end - first);
    const std::size_t sign = entry.rfind('=');
    if (sign == std::string::npos) refuse(entry, "NAME=LIST, such as user:rates:movie=25,5");
    a.relation_fanouts[entry.substr(0, sign)] = parse_fanouts(entry.substr(sign + 1));
  }
}

sb::NeighborSampler neighbor_sampler(const SamplerFlags& a, const sb::Graph& graph) {
  sb::NeighborSamplerOptions options{
      .fanouts = a.fanouts, .replace = a.replace, .relation_fanouts = a.relation_fanouts};
  if (a.importance == "edge-weight") options.importance = sb::Importance::by_edge_weight(graph);
  if (a.importance == "influence") options.importance = sb::Importance::by_source(influence(graph));
  if (a.fanout_rule == "degree") options.fanout_rule = sb::fanout_by_degree(graph);
  if (a.fanout_rule == "influence") options.fanout_rule = sb::fanout_by_score(influence(graph));
  return sb::NeighborSampler(graph, std::move(options));
}

/// Without --temporal, fit() turns a plain sampler into the temporal one that suits the model.
sb::AnySampler timed_sampler(const SamplerFlags& a, const sb::Dataset& dataset) {
  if (!dataset.graph().has_times())
    fail(dataset.name(),
         ": it has no times for --temporal; import it with some, or leave the flag out");
  std::string flag;
  if (a.replace) flag = "--replace";
  if (a.importance != "uniform") flag = "--importance " + a.importance;
  if (a.fanout_rule != "fixed") flag = "--fanout-rule " + a.fanout_rule;
  if (a.on_gpu) flag = "--sample-on-gpu";
  if (a.name != "neighbor") flag = "--sampler " + a.name;
  if (!flag.empty())
    fail(dataset.name(), ": it has times, and ", flag, " would read the future; leave that out");
  if (a.temporal.empty()) return neighbor_sampler(a, dataset.graph());
  return sb::TemporalSampler(
      dataset.graph(),
      {a.fanouts, a.temporal == "last" ? sb::Temporal::last : sb::Temporal::uniform,
       a.relation_fanouts});
}

sb::ClusterSampler cluster_sampler(const SamplerFlags& a, const sb::Dataset& dataset,
                                   sb::PartitionOptions how) {
  how.parts = a.parts;
  if (!a.partitioner.empty()) how.method = parse_partitioner(a.partitioner);
  sb::ClusterSamplerOptions options{a.fanouts.size(), a.nodes, a.parts_per_batch, {}, how};
  if (!a.partition.empty()) {
    options.partition = sb::Partition::open(a.partition, dataset.graph());
  } else if (a.parts == 0 && a.partitioner.empty()) {
    options.partition = dataset.partition();
  }
  const OutputToErrors diverted;
  return sb::ClusterSampler(dataset.graph(), options);
}

}  // namespace

void SamplerFlags::describe(Flags& flags) {
  flags.group("Sampler");
  flags.choice("--sampler", name,
               {"neighbor", "labor", "ladies", "fastgcn", "cluster", "saint-node", "saint-edge",
                "saint-walk", "full", "control-variates"},
               "[neighbor]");
  flags.add("--fanouts", "LIST",
            "Neighbours per layer, from the seeds out; -1 takes all. Its length is the number of "
            "layers, for every sampler [10,10; 5,5 for control-variates; all in a set of graphs]",
            [this](Text list) { fanouts = parse_fanouts(list); });
  flags.count("--layers", depth, 1, "Graph layers, each with the default fanout [2]", 1024)
      .excludes = "--fanouts";
  Flag& by_relation = flags.add(
      "--relation-fanouts", "NAME=LIST",
      "neighbor: one relation's own fanouts, such as user:rates:movie=25,5; it may be repeated",
      [this](Text entries) {
        relation_fanouts.clear();
        relation_fanouts_given.clear();
        add_relation_fanouts(*this, entries);
      });
  by_relation.store_more = [this](Text entries) { add_relation_fanouts(*this, entries); };
  by_relation.excludes = "--sample-on-gpu";
  flags.choice("--temporal", temporal, {"last", "uniform"},
               "neighbor: on a graph with times, which earlier edges a node keeps [last]");
  flags.toggle("--replace", replace, "neighbor: draw with replacement");
  flags.toggle("--sample-on-gpu", on_gpu,
               "neighbor: with --backend cuda, sample there even if the features are not");
  flags.choice("--importance", importance, {"uniform", "edge-weight", "influence"},
               "neighbor: which edges to favour [uniform]");
  flags.choice("--fanout-rule", fanout_rule, {"fixed", "degree", "influence"},
               "neighbor: what scales a node's fanout [fixed]");
  flags.count("--batch-dependency", batch_dependency, 1,
              "labor: batches that share their random numbers [{}]");
  flags.toggle("--no-layer-dependency", independent_layers, "labor: draw afresh in each layer");
  flags.count("--sample-nodes", nodes, 1,
              "ladies, fastgcn: nodes per layer; cluster, saint: per batch [to suit the graph]");
  flags.count("--parts", parts, 1, "cluster: how many [10 for each batch]").excludes =
      "--partition";
  flags.count("--parts-per-batch", parts_per_batch, 1, "cluster: in place of --sample-nodes")
      .excludes = "--sample-nodes";
  flags.choice("--partitioner", partitioner, partitioners(), "cluster [auto]").excludes =
      "--partition";
  flags.text("--partition", "FILE", partition,
             "cluster: a saved partition [the dataset's, if it was imported by part]");
  flags.count("--epoch-batches", batches, 1,
              "saint: batches per epoch [enough to cover the graph]");
  flags.count("--walk-length", walk_length, 1, "saint-walk: steps [one for each layer]");
}

void SamplerFlags::settle(const Flags& flags, std::size_t layers, bool is_links) {
  if (const Names able = {"neighbor", "labor", "ladies", "fastgcn"};
      is_links && std::count(able.begin(), able.end(), name) == 0) {
    throw UsageError("--sampler: --task links needs " + joined(able, "|") + ", not " + name);
  }
  for (const auto& [flag, owners] : flag_owners()) {
    if (flags.has(flag) && std::count(owners.begin(), owners.end(), name) == 0)
      throw UsageError(flag + ": it is for --sampler " + joined(owners, "|") + ", not " + name);
  }
  if (on_gpu && (importance != "uniform" || fanout_rule != "fixed"))
    throw UsageError("--sample-on-gpu: it draws uniformly, with fixed fanouts; leave it out");
  const int fanout = keeps_history() ? 5 : sb::FitOptions().fanouts.front();
  if (fanouts.empty()) fanouts.assign(depth != 0 ? depth : layers, fanout);
}

std::size_t SamplerFlags::hidden_bytes(const sb::Dataset& dataset) const {
  return fanout_rule == "influence" ? dataset.graph().num_nodes() * sizeof(float) : 0;
}

sb::AnySampler SamplerFlags::make_sampler(const sb::Dataset& dataset, const MachineFlags& machine,
                                          sb::Session& session, std::uint64_t seed) const {
  const sb::Graph& graph = dataset.graph();
  const std::size_t layers = fanouts.size();
  // To a sampler, 0 would mean no limit.
  const std::size_t free =
      machine.memory -
      std::min(machine.memory - 2, machine.program_bytes + dataset.resident_bytes());
  if (graph.has_times() || !temporal.empty()) return timed_sampler(*this, dataset);
  if (on_gpu) return session.gpu_sampler(graph, fanouts, replace);
  if (name == "labor")
    return sb::LaborSampler(graph, {fanouts, !independent_layers, batch_dependency});
  if (name == "ladies") return sb::LadiesSampler(graph, {layers, nodes});
  if (name == "fastgcn") return sb::FastGcnSampler(graph, {layers, nodes});
  if (name == "full") return sb::FullSampler(graph, {layers});
  if (name == "cluster") {
    // Partitioning is over before training needs the memory.
    return cluster_sampler(*this, dataset,
                           {.seed = seed, .memory = free, .scratch = machine.storage.scratch});
  }
  if (!name.starts_with("saint-")) return neighbor_sampler(*this, graph);
  sb::SaintSamplerOptions options{.layers = layers,
                                  .nodes = nodes,
                                  .batches = batches,
                                  .walk_length = walk_length,
                                  .seed = seed,
                                  .memory = free / 2};
  if (name == "saint-node") options.method = sb::Saint::node;
  if (name == "saint-edge") options.method = sb::Saint::edge;
  return sb::SaintSampler(graph, options);
}

}  // namespace cli

#pragma once

// Ranks a split's held-out links against all targets.

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/infer/detail/best_targets.hpp"
#include "sagebrush/infer/detail/target_scan.hpp"
#include "sagebrush/task/detail/any_task.hpp"

namespace sagebrush::detail {

/// What one rank adds to a Ranking.
struct RankingSums {
  RankSums places{};
  double sources = 0;
  double recall = 0;
  double ndcg = 0;

  RankingSums operator+(const RankingSums& other) const {
    return {places + other.places, sources + other.sources, recall + other.recall,
            ndcg + other.ndcg};
  }

  Ranking mean(std::size_t k) const {
    Ranking out = places.mean();
    out.recall = recall / std::max(sources, 1.0);
    out.ndcg = ndcg / std::max(sources, 1.0);
    out.k = k;
    out.sources = static_cast<std::size_t>(sources);
    return out;
  }
};

/// Follows one source's scores as they pass, and finds the places of its true targets.
class SourceRanking {
 public:
  /// `truths` and `skipped` ascend. `scores` are the truths' own.
  SourceRanking(std::size_t k, std::vector<NodeId> truths, std::vector<float> scores,
                std::vector<NodeId> skipped)
      : k_(k),
        best_(k),
        truths_(std::move(truths)),
        skipped_(std::move(skipped)),
        levels_(std::move(scores)),
        passed_(levels_.size() + 1),
        reached_(levels_.size() + 1) {
    std::sort(levels_.begin(), levels_.end());
  }

  void add(NodeId first, std::span<float> scores) {
    blank_out(skipped_, first, scores);
    best_.offer(first, scores);
    blank_out(truths_, first, scores);
    if (levels_.size() <= 16) {
      count_by_level(scores);
      return;
    }
    for (const float score : scores) {
      if (std::isnan(score) || score < levels_.front()) continue;
      const auto [below, above] = std::equal_range(levels_.begin(), levels_.end(), score);
      ++passed_[static_cast<std::size_t>(below - levels_.begin())];
      ++reached_[static_cast<std::size_t>(above - levels_.begin())];
    }
  }

  void finish(RankingSums& sums) {
    std::size_t above = 0;
    std::size_t at_or_above = 0;
    for (std::size_t i = levels_.size(); i > 0; --i)
      sums.places.add(above += passed_[i], at_or_above += reached_[i]);
    const auto gain = [](std::size_t place) {
      return 1 / std::log2(static_cast<double>(place + 2));
    };
    double ideal = 0;
    for (std::size_t i = 0; i < std::min(k_, truths_.size()); ++i) ideal += gain(i);
    const std::span<const ScoredTarget> best = best_.sorted();
    for (std::size_t i = 0; i < best.size(); ++i) {
      if (!std::binary_search(truths_.begin(), truths_.end(), best[i].node)) continue;
      sums.recall += 1 / static_cast<double>(truths_.size());
      sums.ndcg += gain(i) / ideal;
    }
    ++sums.sources;
  }

 private:
  static void blank_out(std::span<const NodeId> nodes, NodeId first, std::span<float> scores) {
    auto node = std::lower_bound(nodes.begin(), nodes.end(), first);
    for (; node != nodes.end() && *node - first < scores.size(); ++node)
      scores[*node - first] = NAN;
  }

  /// For a few levels, a pass without branches for each is quicker than a search for each score.
  void count_by_level(std::span<const float> scores) {
    for (std::size_t i = 0; i < levels_.size(); ++i) {
      const float level = levels_[i];
      std::uint32_t above = 0;
      std::uint32_t at_or_above = 0;
      for (const float score : scores) {
        above += score > level ? 1 : 0;
        at_or_above += score >= level ? 1 : 0;
      }
      passed_[i + 1] += above;
      passed_[i] -= above;
      reached_[i + 1] += at_or_above;
      reached_[i] -= at_or_above;
      if (at_or_above == 0) return;
    }
  }

  std::size_t k_;
  BestTargets best_;
  std::vector<NodeId> truths_;
  std::vector<NodeId> skipped_;
  std::vector<float> levels_;  // The truths' scores, ascending.
  // Entry i counts the negatives that pass, or reach, exactly i of the levels.
  std::vector<std::size_t> passed_;
  std::vector<std::size_t> reached_;
};

/// One rank's share of the sources of a split's links.
class SplitRanking {
 public:
  /// It takes at most `most_sources`, evenly spaced. With 0, that is as many as make about a
  /// billion pairs, and at least 1,000.
  SplitRanking(Budget& budget, const LinkSplit& split, Split which, std::size_t most_sources,
               const Ranks& ranks)
      : budget_(budget),
        split_(split),
        relations_(LinkSplitAccess::relations(split)),
        held_(budget, "the links to rank",
              (split.val().positives.size() + split.test().positives.size()) *
                  (2 * (sizeof(Entry) + sizeof(std::size_t) + sizeof(NodeId)))) {
    const HeldOutLinks& links = which == Split::val ? split.val() : split.test();
    if (split.is_by_time()) time_ = *std::min_element(links.times.begin(), links.times.end());
    if (which == Split::test && !split.is_by_time()) earlier_ = entries_of(split.val());
    truths_ = entries_of(links);
    std::erase_if(truths_, [&](const Entry& entry) {
      return known(entry.relation).has(entry.source, entry.target) ||
             std::binary_search(earlier_.begin(), earlier_.end(), entry);
    });
    std::size_t most_targets = 1;
    for (const TypeId relation : relations_.predicted()) {
      targets_.push_back(relations_.targets(relation));
      most_targets = std::max(most_targets, targets_.back().size());
    }
    choose_sources(
        most_sources != 0 ? most_sources : std::max<std::size_t>(1000, (1U << 30U) / most_targets),
        ranks);
  }

  /// The embeddings are to show the graph before this time.
  Time time() const { return time_; }
  std::span<const NodeRange> targets() const { return targets_; }
  std::span<const NodeId> sources() const { return sources_; }

  /// Takes the memory that run() does, and gives it back.
  void check(std::size_t k, std::size_t threads, std::size_t width) const {
    const Reservation counts(budget_, "the links to rank", counts_bytes());
    const TargetScan scan(budget_, threads, width, bytes_per_source(k));
  }

  /// `on_block` comes before each block of sources, with their relation. It may throw to stop.
  RankingSums run(std::size_t k, std::size_t threads, std::size_t width, const PairWeights& weights,
                  TargetScan::Read read_node, TargetScan::Read read_target,
                  FunctionRef<void(TypeId)> on_block) const {
    k = std::min(k, split_.train().num_nodes());
    const Reservation counts(budget_, "the links to rank", counts_bytes());
    TargetScan scan(budget_, threads, width, bytes_per_source(k));
    RankingSums sums;
    std::vector<SourceRanking> block;
    block.reserve(std::min(scan.block(), starts_.size()));
    for (std::size_t first = 0; first < starts_.size(); first += block.size()) {
      const TypeId relation = truths_[starts_[first]].relation;
      on_block(relation);
      const auto read_source = [&](NodeId node, std::span<float> out) {
        read_node(node, out);
        weights.apply_relation(relation, out);
      };
      block.clear();
      for (const std::size_t start : std::span(starts_).subspan(first)) {
        const Entry& entry = truths_[start];
        if (entry.relation != relation || block.size() == scan.block()) break;
        std::vector<NodeId> truths = targets_of(entry, truths_);
        std::vector<float> scores(truths.size());
        scan.score(entry.source, truths, read_source, read_target, scores);
        block.emplace_back(k, std::move(truths), std::move(scores), targets_of(entry, earlier_));
      }
      const KnownLinks links = known(relation);
      scan.run(sources().subspan(first, block.size()), relations_.targets(relation), read_source,
               read_target, &links, [&](std::size_t i, NodeId target, std::span<float> scores) {
                 block[i].add(target, scores);
               });
      for (SourceRanking& source : block) source.finish(sums);
    }
    return sums;
  }

  /// Whether the relation's links count for both of their ends.
  static bool is_symmetric(const LinkSplit& split, Link link) {
    return !split.train().has_times() && nodes_like(split.train(), link.to).has(link.from);
  }

 private:
  struct Entry {
    TypeId relation;
    NodeId source;
    NodeId target;

    auto operator<=>(const Entry&) const = default;
  };

  std::size_t counts_bytes() const {
    return (truths_.size() * 3 * sizeof(std::size_t)) + (earlier_.size() * sizeof(NodeId));
  }
  std::size_t bytes_per_source(std::size_t k) const {
    return sizeof(SourceRanking) + (std::min(k, split_.train().num_nodes()) * sizeof(ScoredTarget));
  }

  KnownLinks known(TypeId relation) const { return {split_.train(), relations_, relation, time_}; }

  std::vector<Entry> entries_of(const HeldOutLinks& links) const {
    std::vector<Entry> entries;
    entries.reserve(2 * links.positives.size());
    for (std::size_t i = 0; i < links.positives.size(); ++i) {
      const Link link = links.positives[i];
      const TypeId relation = links.relations.empty() ? TypeId{0} : links.relations[i];
      entries.push_back({relation, link.from, link.to});
      if (is_symmetric(split_, link)) entries.push_back({relation, link.to, link.from});
    }
    std::sort(entries.begin(), entries.end());
    entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
    return entries;
  }

  /// The targets in `all` that have this entry's relation and source.
  static std::vector<NodeId> targets_of(const Entry& entry, std::span<const Entry> all) {
    std::vector<NodeId> targets;
    auto next = std::lower_bound(all.begin(), all.end(), Entry{entry.relation, entry.source, 0});
    for (; next != all.end() && next->relation == entry.relation && next->source == entry.source;
         ++next)
      targets.push_back(next->target);
    return targets;
  }

  void choose_sources(std::size_t most, const Ranks& ranks) {
    for (std::size_t i = 0; i < truths_.size(); ++i) {
      if (i == 0 || truths_[i].source != truths_[i - 1].source ||
          truths_[i].relation != truths_[i - 1].relation)
        starts_.push_back(i);
    }
    const std::size_t all = starts_.size();
    const std::size_t count = std::min(all, most);
    const auto size = static_cast<std::size_t>(ranks.size());
    const auto rank = static_cast<std::size_t>(ranks.rank());
    for (std::size_t i = count * rank / size; i < count * (rank + 1) / size; ++i) {
      const std::size_t start = starts_[i * all / count];
      starts_[sources_.size()] = start;
      sources_.push_back(truths_[start].source);
    }
    starts_.resize(sources_.size());
  }

  Budget& budget_;
  const LinkSplit& split_;
  const LinkRelations& relations_;
  Reservation held_;
  Time time_ = HUGE_VAL;
  std::vector<Entry> truths_;   // Ascending. None is known already.
  std::vector<Entry> earlier_;  // The validation links, if the test's graph lacks them.
  std::vector<NodeRange> targets_;
  std::vector<NodeId> sources_;
  std::vector<std::size_t> starts_;  // Of each source's entries in `truths_`.
};

/// Each node's number of training links of one relation as a target.
inline std::vector<float> link_counts(const LinkSplit& split, TypeId relation) {
  std::vector<NodeId> counts(split.train().num_nodes());
  const auto count = [&](NodeId from, NodeId to) {
    ++counts[to];
    if (SplitRanking::is_symmetric(split, {from, to})) ++counts[from];
  };
  if (const std::optional<Graph>& links = LinkSplitAccess::links(split)) {
    EdgeId edge = 0;
    for_each_edge(*links, [&](NodeId from, NodeId to) {
      if (LinkSplitAccess::relations(split).of_edge(*links, edge++, from, to) == relation)
        count(from, to);
    });
  } else {
    for_each_link(split.train(), count);
  }
  return {counts.begin(), counts.end()};
}

/// Adds the rankings of a model and of popularity to a LinkTask's figures.
class LinkRanker {
 public:
  LinkRanker(std::size_t k, std::size_t most_sources) : k_(k), most_sources_(most_sources) {}

  bool is_on() const { return k_ != 0; }

  /// Collective. Returns false if any rank was stopped.
  bool add(const LinkSplit& split, const RankingRequest& request,
           std::span<Evaluation> figures) const {
    for (std::size_t i = 0; i < figures.size(); ++i) {
      if (figures[i].nodes == 0) continue;
      const SplitRanking ranking(request.budget, split, request.splits[i], most_sources_,
                                 request.ranks);
      std::optional<Ranking>& popularity = popularity_.at(request.splits[i] == Split::val ? 0 : 1);
      std::array<RankingSums, 2> sums;
      const bool is_done = request.unless_stopped([&] {
        std::unique_ptr<NodeVectors> vectors = embed(split, ranking, request);
        const auto read = [&](NodeId first, std::span<float> out) { vectors->read(first, out); };
        sums[0] = ranking.run(k_, request.threads, vectors->width(), request.weights, read, read,
                              [&](TypeId) { request.poll(); });
        vectors.reset();
        if (!popularity) sums[1] = by_popularity(split, request.splits[i], ranking, request);
      });
      if (!is_done) return false;
      Ranking own = all_reduce(request.ranks, sums[0]).mean(k_);
      if (const std::optional<Ranking>& among_candidates = figures[i].ranking) {
        own.mrr = among_candidates->mrr;
        own.hits = among_candidates->hits;
      }
      if (!popularity) popularity = all_reduce(request.ranks, sums[1]).mean(k_);
      figures[i].ranking = own;
      figures[i].popularity = popularity;
    }
    return true;
  }

  /// Throws if add() would lack memory. It is not collective.
  void check(const LinkSplit& split, const RankingRequest& request) const {
    for (const Split which : request.splits) {
      if ((which == Split::val ? split.val() : split.test()).positives.empty()) continue;
      const SplitRanking ranking(request.budget, split, which, most_sources_, request.ranks);
      std::unique_ptr<NodeVectors> vectors = embed(split, ranking, request);
      ranking.check(k_, request.threads, vectors->width());
      vectors.reset();
      const Reservation held(request.budget, "the nodes' degrees", degrees_bytes(split));
      ranking.check(k_, request.threads, 1);
    }
  }

 private:
  static std::size_t degrees_bytes(const LinkSplit& split) {
    return split.train().num_nodes() * (sizeof(float) + sizeof(NodeId));
  }

  static std::unique_ptr<NodeVectors> embed(const LinkSplit& split, const SplitRanking& ranking,
                                            const RankingRequest& request) {
    auto vectors =
        std::make_unique<NodeVectors>(request.budget, split.train().num_nodes(), ranking.targets(),
                                      ranking.sources(), request.scratch);
    request.embed(vectors->nodes(), ranking.time(),
                  [&](std::size_t at, std::span<const float> row) { vectors->set(at, row); });
    return vectors;
  }

  RankingSums by_popularity(const LinkSplit& split, Split which, const SplitRanking& ranking,
                            const RankingRequest& request) const {
    const Reservation held(request.budget, "the nodes' degrees", degrees_bytes(split));
    std::vector<float> counts;
    std::optional<TypeId> counted;
    const auto turn_to = [&](TypeId relation) {
      if (std::exchange(counted, relation) == relation) return;
      counts = std::vector<float>();
      counts = link_counts(split, relation);
    };
    RankingSums sums = ranking.run(
        k_, request.threads, 1, {}, [](NodeId, std::span<float> out) { out[0] = 1; },
        [&](NodeId first, std::span<float> out) {
          std::copy_n(&counts[first], out.size(), out.begin());
        },
        [&](TypeId relation) {
          request.poll();
          turn_to(relation);
        });
    const HeldOutLinks& links = which == Split::val ? split.val() : split.test();
    if (links.candidates.empty()) return sums;
    sums.places = {};
    if (request.ranks.rank() != 0) return sums;
    std::vector<double> scores;
    for (const TypeId relation : LinkSplitAccess::relations(split).predicted()) {
      for (std::size_t i = 0; i < links.positives.size(); ++i) {
        if (!links.relations.empty() && links.relations[i] != relation) continue;
        turn_to(relation);
        scores.clear();
        for (const NodeId node : links.candidates_of(i)) scores.push_back(counts[node]);
        sums.places.add(counts[links.positives[i].to], scores);
      }
    }
    return sums;
  }

  std::size_t k_;
  std::size_t most_sources_;
  mutable std::array<std::optional<Ranking>, 2> popularity_;  // It is the same in every epoch.
};

}  // namespace sagebrush::detail

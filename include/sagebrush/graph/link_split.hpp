#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/held_out_negatives.hpp"
#include "sagebrush/graph/detail/link_division.hpp"
#include "sagebrush/graph/detail/named_links.hpp"
#include "sagebrush/graph/detail/reserved_links.hpp"
#include "sagebrush/graph/links.hpp"

namespace sagebrush {

/// How links are held out.
enum class SplitBy : std::uint8_t {
  automatic,  ///< As the dataset's own splits say; or else by time if there are times.
  random,
  time,  ///< The latest links are the test's, and those before them are for validation.
};

struct LinkSplitOptions {
  double val = 0.05;  ///< The share of the links to hold out, rounded to a whole number of them.
  double test = 0.10;
  std::uint64_t seed = 0;
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For the training graph.
  SplitBy by = SplitBy::automatic;
  /// The relations to predict, as "rates" or "user:rates:movie". None: all that are not reverses,
  /// and on a graph with times only those that have times.
  std::vector<std::string> relations{};
};

/// What a list of edges says of them. Each member has a value for each edge id, or is empty.
struct ListedEdges {
  std::vector<std::uint8_t> splits{};  ///< 0 for training, 1 for validation and 2 for test.
  /// As edge_rows() gives them. Held-out links come in this order. Where a link has edges in both
  /// directions, the first says which end is its source.
  std::vector<NodeId> rows{};
  /// With these, each edge whose label is not NaN is a link of its own, and no other edge is one.
  std::vector<float> labels{};
  /// Not by edge, but for each node type, or one for a graph without types: whether its nodes have
  /// no features. A random split leaves each such target a training link.
  std::vector<bool> featureless{};
};

/// Pairs to score a model on.
struct HeldOutLinks {
  std::vector<Link> positives{};
  /// As many pairs that no edge of the whole graph joins. Where there are `candidates`, each is a
  /// positive's source with its first candidate.
  std::vector<Link> negatives{};
  std::vector<TypeId> relations{};  ///< Of each positive, if the graph has types.
  std::vector<Time> times{};        ///< Of each positive, if the graph has times.
  /// The wrong targets that each positive is ranked against, equally many for each. Empty: all.
  std::vector<NodeId> candidates{};
  std::vector<float> labels{};  ///< Of each positive, if the split was given any.

  std::span<const NodeId> candidates_of(std::size_t link) const {
    const std::size_t each = candidates.size() / std::max<std::size_t>(positives.size(), 1);
    return std::span(candidates).subspan(link * each, each);
  }
};

namespace detail {

struct LinkSplitAccess;

}  // namespace detail

/// A graph's links, divided for training, validation and test. Nothing that is made from it can see
/// a held-out edge before that edge's time. Copies share the lists.
class LinkSplit {
 public:
  /// It streams the edges, and keeps only the held-out ones in memory.
  explicit LinkSplit(const Graph& graph, const LinkSplitOptions& options = {},
                     const ListedEdges& listed = {})
      : LinkSplit(graph, detail::LinkRelations(graph, options.relations, !listed.labels.empty())) {
    if (options.by == SplitBy::time && !graph.has_times())
      detail::fail("LinkSplit: the graph has no times to split by; import it with --edges-time");
    const bool is_given = options.by == SplitBy::automatic && !listed.splits.empty();
    if (is_given || !listed.labels.empty() || !is_plain(graph)) {
      divide(detail::with_link_times(graph), options, listed, is_given);
      return;
    }
    const std::size_t links = detail::count_links(graph);
    detail::LinkLottery lottery(links, options.val, options.test, options.seed);
    lists_->val.positives.reserve(lottery.val());
    lists_->test.positives.reserve(lottery.test());
    const auto each_link = [&](detail::FunctionRef<void(Link)> visit) {
      detail::for_each_link(graph, [&](NodeId from, NodeId to) { visit({from, to}); });
    };
    const detail::ReservedLinks reserved(graph, listed.featureless, each_link,
                                         lottery.val() + lottery.test(), options.seed);
    lottery.leave_out(reserved.count());
    each_link([&](Link link) {
      if (const std::uint8_t split = reserved.has(link) ? 0 : lottery.next(); split != 0)
        (split == 1 ? lists_->val : lists_->test).positives.push_back(link);
    });
    hold_out_pairs(graph, links, options);
  }

  /// Holds out the given links. The options' shares are ignored.
  static LinkSplit holding_out(const Graph& graph, std::vector<Link> val, std::vector<Link> test,
                               const LinkSplitOptions& options = {}) {
    LinkSplit split(graph, detail::LinkRelations(graph, options.relations));
    if (!is_plain(graph)) {
      detail::NamedEdges named(graph, split.lists_->relations, val, test);
      split.divide(detail::with_link_times(graph), options,
                   {std::move(named.splits), std::move(named.rows)}, true);
      return split;
    }
    split.lists_->val.positives = std::move(val);
    split.lists_->test.positives = std::move(test);
    split.hold_out_pairs(graph, detail::count_links(graph), options);
    return split;
  }

  /// The same split, with these as its HeldOutLinks::candidates. An empty list changes nothing.
  LinkSplit with_candidates(std::vector<NodeId> val, std::vector<NodeId> test) const {
    LinkSplit split = *this;
    split.lists_ = std::make_shared<Lists>(*lists_);
    if (!val.empty()) split.lists_->has_given_val_candidates = true;
    split.set_candidates(split.lists_->val, std::move(val), "validation");
    split.set_candidates(split.lists_->test, std::move(test), "test");
    return split;
  }

  /// Every edge that is not of a held-out link, with its relation, time and weight. With labels and
  /// no times, it lacks every edge between the ends of a held-out link. Self-loops are
  /// always here. If the splits follow each other in time, it is the whole graph.
  const Graph& train() const { return train_; }
  const HeldOutLinks& val() const { return lists_->val; }
  const HeldOutLinks& test() const { return lists_->test; }

  /// The whole graph's ids of the edges that train() lacks, ascending. The rest keep their order.
  std::span<const EdgeId> removed_edges() const { return lists_->removed; }

  /// Whether edges have times, and the splits follow each other in time.
  bool is_by_time() const { return lists_->is_by_time; }

  /// How many nodes of the test links are in no training link, and how many there are in all.
  std::pair<std::size_t, std::size_t> unseen_test_nodes() const {
    std::vector<bool> is_unseen(train_.num_nodes());
    const auto count = [&] {
      return static_cast<std::size_t>(std::count(is_unseen.begin(), is_unseen.end(), true));
    };
    for (const Link link : test().positives) is_unseen[link.from] = is_unseen[link.to] = true;
    const std::size_t all = count();
    detail::for_each_edge(lists_->links ? *lists_->links : train_, [&](NodeId from, NodeId to) {
      if (from != to) is_unseen[from] = is_unseen[to] = false;
    });
    return {count(), all};
  }

  std::size_t resident_bytes() const {
    std::size_t bytes = train_.resident_bytes() + removed_edges().size_bytes() +
                        std::span(lists_->labels).size_bytes() +
                        (lists_->links ? detail::GraphAccess::unsampled_bytes(*lists_->links) : 0);
    for (const HeldOutLinks* links : {&lists_->val, &lists_->test}) {
      bytes += (2 * sizeof(Link) * links->positives.size()) + std::span(links->times).size_bytes() +
               std::span(links->labels).size_bytes() + std::span(links->relations).size_bytes() +
               std::span(links->candidates).size_bytes();
    }
    return bytes;
  }

 private:
  friend struct detail::LinkSplitAccess;

  /// A link with a time has embeddings of its own, so it cannot be ranked against all targets.
  static constexpr std::size_t timed_candidates = 20;

  struct Lists {
    detail::LinkRelations relations;
    HeldOutLinks val{};
    HeldOutLinks test{};
    std::vector<EdgeId> removed{};
    bool has_given_val_candidates = false;
    // The rest is set by divide().
    std::optional<Graph> links{};             // An edge for each training link, from its source.
    std::optional<std::uint64_t> checksum{};  // Of the whole graph.
    bool is_by_time = false;
    std::vector<float> labels{};  // Of `links`.
  };

  LinkSplit(Graph graph, detail::LinkRelations relations)
      : lists_(std::make_shared<Lists>(Lists{std::move(relations)})), train_(std::move(graph)) {}

  static bool is_plain(const Graph& graph) {
    return graph.types() == nullptr && !graph.has_times();
  }

  void hold_out_pairs(const Graph& graph, std::size_t links, const LinkSplitOptions& options) {
    lists_->removed = detail::edges_of_links(graph, val().positives, test().positives);
    if (!lists_->removed.empty()) {
      std::vector<bool> is_removed(graph.num_edges());
      for (const EdgeId edge : lists_->removed) is_removed[edge] = true;
      train_ = detail::graph_with_edges(graph, options.scratch,
                                        [&](EdgeId edge) { return !is_removed[edge]; });
    }
    const std::size_t for_val = val().positives.size();
    const std::vector<Link> pairs = detail::unlinked_pairs(
        graph, links, for_val + test().positives.size(), RandomKey(options.seed).derive(1));
    const auto middle = pairs.begin() + static_cast<std::ptrdiff_t>(for_val);
    lists_->val.negatives.assign(pairs.begin(), middle);
    lists_->test.negatives.assign(middle, pairs.end());
  }

  [[gnu::cold]] void divide(const Graph& graph, const LinkSplitOptions& options,
                            const ListedEdges& listed, bool is_given) {
    for (const std::size_t size :
         {listed.splits.size(), listed.rows.size(), listed.labels.size()}) {
      if (size == 0 || size == graph.num_edges()) continue;
      detail::fail("LinkSplit: ", size, " splits, rows or labels for ", graph.num_edges(),
                   " edges; give one for each");
    }
    detail::LinkDivision division = division_of(graph, options, listed, is_given);
    // Training and predict_edges() hide these too.
    if (!listed.labels.empty() && !graph.has_times()) division.hold_out_whole_pairs(graph);
    train_ = graph;
    lists_->checksum = detail::links_checksum(graph, graph.num_nodes());
    lists_->is_by_time = division.time_hides_links;
    lists_->links = detail::graph_with_edges(
        graph, options.scratch, [&](EdgeId edge) { return division.is_training_link[edge]; },
        false);
    for (EdgeId edge = 0; !is_by_time() && edge < graph.num_edges(); ++edge) {
      if (division.is_held_out[edge]) lists_->removed.push_back(edge);
    }
    if (!lists_->removed.empty()) {
      train_ = detail::graph_with_edges(graph, options.scratch,
                                        [&](EdgeId edge) { return !division.is_held_out[edge]; });
    }
    const RandomKey key = RandomKey(options.seed).derive(1);
    lists_->val = with_wrong_targets(graph, division.held_out[0], key.derive(0));
    lists_->test = with_wrong_targets(graph, division.held_out[1], key.derive(1));
    if (!listed.labels.empty()) keep_labels(division, listed.labels);
  }

  void keep_labels(const detail::LinkDivision& division, std::span<const float> labels) {
    for (EdgeId edge = 0; edge < labels.size(); ++edge) {
      if (division.is_training_link[edge]) lists_->labels.push_back(labels[edge]);
    }
    for (const detail::LinkEdge& link : division.held_out[0])
      lists_->val.labels.push_back(labels[link.id]);
    for (const detail::LinkEdge& link : division.held_out[1])
      lists_->test.labels.push_back(labels[link.id]);
  }

  detail::LinkDivision division_of(const Graph& graph, const LinkSplitOptions& options,
                                   const ListedEdges& listed, bool is_given) const {
    using Edges = std::span<const detail::LinkEdge>;
    const detail::LinkEdges links(graph, lists_->relations, listed.rows, listed.labels);
    if (is_given) {
      // A link that is listed for training too cannot be held out.
      return {graph, links, [&](const detail::LinkEdge& link, Edges edges) {
                std::uint8_t split = listed.splits[link.id];
                for (const detail::LinkEdge& edge : graph.has_times() ? Edges() : edges) {
                  if (links.counts(edge)) split = std::min(split, listed.splits[edge.id]);
                }
                if (split <= 2) return split;
                detail::fail("LinkSplit: edge ", link.row, " has the split ", int{split},
                             "; give 0 for training, 1 for validation or 2 for test");
              }};
    }
    if (graph.has_times() && options.by != SplitBy::random) {
      const std::array<Time, 2> starts = detail::split_times(links, options.val, options.test);
      return {graph, links, [&](const detail::LinkEdge& link, Edges) {
                return static_cast<std::uint8_t>(
                    std::upper_bound(starts.begin(), starts.end(), link.time) - starts.begin());
              }};
    }
    // Links that would give each other away, such as a label and its reverse's, share a ticket.
    std::optional<EdgeId> group;
    const auto starts_group = [&](Edges edges) {
      return std::exchange(group, edges.front().id) != edges.front().id;
    };
    const auto each_group = [&](detail::FunctionRef<void(Link)> visit) {
      links.for_each([&](const detail::LinkEdge& link, Edges edges) {
        if (starts_group(edges)) visit(link.ends);
      });
      group.reset();
    };
    std::size_t count = 0;
    each_group([&](Link) { ++count; });
    detail::LinkLottery lottery(count, options.val, options.test, options.seed);
    const detail::ReservedLinks reserved(graph, listed.featureless, each_group,
                                         lottery.val() + lottery.test(), options.seed);
    lottery.leave_out(reserved.count());
    std::uint8_t split = 0;
    return {graph, links, [&](const detail::LinkEdge& link, Edges edges) {
              if (starts_group(edges)) split = reserved.has(link.ends) ? 0 : lottery.next();
              return split;
            }};
  }

  /// Each link's negative keeps its source. With times, it is the first of its candidates.
  static HeldOutLinks with_wrong_targets(const Graph& graph,
                                         std::span<const detail::LinkEdge> links, RandomKey key) {
    const std::size_t each = graph.has_times() ? timed_candidates : 1;
    std::vector<NodeId> wrong = detail::wrong_targets(graph, links, each, key);
    HeldOutLinks out;
    for (const detail::LinkEdge& link : links) {
      out.negatives.push_back({link.ends.from, wrong[out.positives.size() * each]});
      out.positives.push_back(link.ends);
      if (graph.types() != nullptr) out.relations.push_back(link.relation);
      if (graph.has_times()) out.times.push_back(link.time);
    }
    if (graph.has_times()) out.candidates = std::move(wrong);
    return out;
  }

  void set_candidates(HeldOutLinks& links, std::vector<NodeId> nodes, const char* split) const {
    if (nodes.empty()) return;
    if (links.positives.empty() || nodes.size() % links.positives.size() != 0) {
      detail::fail("LinkSplit: ", nodes.size(), " negatives for ", links.positives.size(), " ",
                   split, " links; give each link equally many");
    }
    links.candidates = std::move(nodes);
    for (std::size_t i = 0; i < links.positives.size(); ++i) {
      const detail::NodeRange targets = detail::nodes_like(train_, links.positives[i].to);
      for (const NodeId node : links.candidates_of(i)) {
        if (targets.has(node)) continue;
        detail::fail("LinkSplit: ", split, " link ", i, " has the negative ", detail::id_text(node),
                     "; give nodes of its target's type, from ", targets.first, " to ",
                     targets.end - 1);
      }
      links.negatives[i] = {links.positives[i].from, links.candidates_of(i).front()};
    }
  }

  std::shared_ptr<Lists> lists_;
  Graph train_;
};

namespace detail {

/// What LinkTask needs of a split, and users do not.
struct LinkSplitAccess {
  static const LinkRelations& relations(const LinkSplit& split) { return split.lists_->relations; }
  /// An edge for each training link. Empty if those are all the links of train().
  static const std::optional<Graph>& links(const LinkSplit& split) { return split.lists_->links; }
  static std::span<const float> labels(const LinkSplit& split) { return split.lists_->labels; }
  static bool has_given_val_candidates(const LinkSplit& split) {
    return split.lists_->has_given_val_candidates;
  }

  /// The links_checksum() of the graph that was split.
  static std::uint64_t checksum(const LinkSplit& split, std::size_t nodes) {
    if (const std::optional<std::uint64_t>& known = split.lists_->checksum) return *known;
    return links_checksum(split.train(), nodes, {split.val().positives, split.test().positives});
  }
};

}  // namespace detail

}  // namespace sagebrush

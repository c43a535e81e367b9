#pragma once

#include <algorithm>
#include <array>
#include <sagebrush/sagebrush.hpp>
#include <span>
#include <tuple>
#include <vector>

#include "support/inputs.hpp"
#include "support/rating_task.hpp"

namespace test {

struct Event {
  sb::NodeId from;
  sb::NodeId to;
  sb::Time time;
  float weight;
};

/// Their times are whole numbers from `first` up to `end`, so that many are equal.
inline std::vector<Event> random_events(Random& random, std::size_t nodes, std::size_t count,
                                        std::size_t first, std::size_t end) {
  std::vector<Event> events(count);
  for (Event& event : events) {
    const std::vector<sb::NodeId> ends = random.ids(2, nodes);
    event = {ends[0], ends[1], static_cast<sb::Time>(first + random.below(end - first)),
             6 + random.real()};
  }
  return events;
}

inline sb::Graph graph_of_events(std::vector<Event> events, std::size_t nodes) {
  std::ranges::stable_sort(events, {}, [](const Event& e) { return std::tuple(e.to, e.from); });
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  std::vector<sb::Time> times;
  std::vector<float> weights;
  for (const Event& event : events) {
    from.push_back(event.from);
    to.push_back(event.to);
    times.push_back(event.time);
    weights.push_back(event.weight);
  }
  return sb::Graph::from_edges(from, to, {.num_nodes = nodes})
      .with_edge_times(times)
      .with_weights(weights);
}

/// Rates each event at its time. Those before 30 are for training, and from 40 on for the test.
struct TimedRatings : RatingTask {
  TimedRatings(const sb::Dataset& dataset, std::span<const Event> events)
      : RatingTask{&dataset, {}, {}} {
    for (const Event& event : events) {
      const std::size_t split = (event.time >= 30 ? 1U : 0U) + (event.time >= 40 ? 1U : 0U);
      pairs.at(split).push_back({event.from, event.to});
      ratings.at(split).push_back(event.weight - 6);
      times.at(split).push_back(event.time);
    }
  }

  sb::Time time(sb::Split split, std::size_t item) const { return times.at(index(split))[item]; }

  std::array<std::vector<sb::Time>, 3> times;
};

}  // namespace test

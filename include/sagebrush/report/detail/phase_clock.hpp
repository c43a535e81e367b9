#pragma once

#include <cstddef>
#include <thread>
#include <vector>

#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

/// A phase that a thread has been through. Times are in seconds since training began.
struct Span {
  Phase phase = Phase::other;
  std::size_t batch = PhaseObserver::no_batch;
  std::size_t track = 0;  ///< 0 for the model's thread, and then the workers'.
  double start = 0;
  double end = 0;
};

/// Adds up each thread's time by its innermost phase. Calls must take turns, and `now` never falls.
class PhaseClock {
 public:
  explicit PhaseClock(std::thread::id model = {}) : tracks_{{model, 0, {Span{}}}} {}

  void enter(std::thread::id thread, Phase phase, std::size_t batch, double now) {
    const std::size_t track = track_of(thread);
    charge(track, now);
    tracks_[track].open.push_back({phase, batch, track, now});
  }

  Span leave(std::thread::id thread, double now) {
    const std::size_t track = track_of(thread);
    charge(track, now);
    Span span = tracks_[track].open.back();
    tracks_[track].open.pop_back();
    span.end = now;
    return span;
  }

  /// Each epoch has new workers, which take over the tracks of the last.
  void free_idle_tracks() {
    for (Track& track : tracks_) {
      if (track.open.empty()) track.thread = {};
    }
  }

  /// With the phases that are under way.
  void read(double now, RankTotals& totals) {
    for (std::size_t track = 0; track < tracks_.size(); ++track) charge(track, now);
    totals.seconds = now;
    totals.model = model_;
    totals.workers = workers_;
  }

 private:
  struct Track {
    std::thread::id thread;
    double charged_to = 0;
    std::vector<Span> open{};
  };

  std::size_t track_of(std::thread::id thread) {
    for (const std::thread::id wanted : {thread, std::thread::id()}) {
      for (std::size_t track = 0; track < tracks_.size(); ++track) {
        if (tracks_[track].thread != wanted) continue;
        tracks_[track].thread = thread;
        return track;
      }
    }
    tracks_.push_back({thread});
    return tracks_.size() - 1;
  }

  void charge(std::size_t number, double now) {
    Track& track = tracks_[number];
    if (!track.open.empty())
      (number == 0 ? model_ : workers_)[track.open.back().phase] += now - track.charged_to;
    track.charged_to = now;
  }

  std::vector<Track> tracks_;
  PhaseSeconds model_;
  PhaseSeconds workers_;
};

}  // namespace sagebrush::detail::report

#pragma once

#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

#include "sagebrush/dist/communicator.hpp"

namespace sagebrush::detail {

/// Ends the job from a rank that the others may be waiting for. Ranks often fail at the same step
/// and for the same reason, so one that hears of a lower rank's failure leaves the message to it.
class JobAbort {
 public:
  /// Collective.
  explicit JobAbort(const Ranks& ranks) : ranks_(ranks.split(0, ranks.rank())) {}

  [[noreturn]] void raise(std::string_view message) const {
    using std::chrono::milliseconds;
    std::vector<Send> notices;
    std::vector<Request> lower;
    for (int other = 0; other < ranks_.size(); ++other) {
      const Receive notice{other, {}};
      if (other < ranks_.rank()) lower.push_back(ranks_.start({}, {&notice, 1}));
      if (other > ranks_.rank()) notices.push_back({other, {}});
    }
    Request sent = ranks_.start(notices, {});
    bool heard = false;
    for (int i = 0; i < 100 && !heard && !lower.empty(); ++i) {
      std::this_thread::sleep_for(milliseconds(10));
      sent.test();
      for (Request& request : lower) heard = heard || request.test();
    }
    if (heard) std::this_thread::sleep_for(std::chrono::seconds(30));
    ranks_.abort(message);
  }

 private:
  Ranks ranks_;
};

}  // namespace sagebrush::detail

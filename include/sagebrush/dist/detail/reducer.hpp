#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sagebrush::detail {

/// Sums arrays over a job's ranks where they lie, in a device's memory. Every rank makes the same
/// calls, from the thread that runs its model. A backend offers one as `reducer(ranks)`.
class Reducer {
 public:
  Reducer() = default;
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  virtual ~Reducer() = default;

  /// Starts to replace `values` by their sums, once the backend's work so far is done. The work
  /// that follows may run beside that, and leaves them alone.
  virtual void start(std::span<float> values) = 0;

  /// The backend's work from now on sees every sum that was started.
  virtual void finish() = 0;

  /// To each of its ranks.
  virtual std::vector<std::uint64_t> bytes_sent() const = 0;
};

}  // namespace sagebrush::detail

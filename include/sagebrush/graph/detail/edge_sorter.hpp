#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/graph_writer.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/graph/detail/radix_sort.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Sorts edges by destination, then source, in bounded memory: an external merge sort. It takes
/// 8 bytes of scratch space an edge, and twice that if the runs are too many for one merge.
class EdgeSorter {
 public:
  /// `edges` is how many will come.
  EdgeSorter(std::size_t edges, std::size_t memory, std::filesystem::path scratch)
      : scratch_(std::move(scratch)),
        run_(std::max(std::min(memory / sizeof(Key) / 2, edges + 1), 2 * least_read)),
        keys_(2 * run_) {
    keys_.prefer_huge_pages();
  }

  void add(NodeId source, NodeId destination) {
    if (held_ == run_) spill();
    keys_[held_++] = (Key{destination} << 32U) | source;
  }

  /// Calls `visit(source, destination)` for every edge, in order. Call it once.
  template <class Visit>
  void drain(Visit visit) {
    const auto emit = [&](Key key) {
      visit(static_cast<NodeId>(key), static_cast<NodeId>(key >> 32U));
    };
    if (!file_) {
      for (const Key key : sort_held()) emit(key);
      return;
    }
    spill();
    const std::size_t fan_in = 2 * run_ / least_read;
    std::size_t run = run_;
    for (; ceil_div(spilled_, run) > fan_in; run *= fan_in) {
      auto merged = std::make_unique<File>(scratch_file(scratch_));
      const auto write = [&](std::size_t at, auto bytes) { merged->write(at, bytes); };
      Appender<Key> out(write, 0);
      for (std::size_t first = 0; first < spilled_; first += run * fan_in) {
        merge(first, std::min(first + (run * fan_in), spilled_), run,
              [&](Key key) { out.push(key); });
      }
      out.flush();
      file_ = std::move(merged);
    }
    merge(0, spilled_, run, emit);
  }

 private:
  using Key = std::uint64_t;

  /// The fewest keys that a merge reads from a run at a time.
  static constexpr std::size_t least_read = 2048;

  struct Cursor {
    std::span<Key> buffer;
    std::span<Key> ready;  ///< What is left in the buffer.
    std::size_t next = 0;  ///< What is left in the file is `[next, end)`.
    std::size_t end = 0;
  };

  std::span<const Key> sort_held() {
    const std::span<Key> keys = keys_.span().first(std::exchange(held_, 0));
    if (std::is_sorted(keys.begin(), keys.end())) return keys;
    const std::span<Key> sorted = keys_.span().subspan(run_, keys.size());
    RadixSort::sort(keys, sorted);
    return sorted;
  }

  void spill() {
    if (!file_) file_ = std::make_unique<File>(scratch_file(scratch_));
    const std::span<const Key> keys = sort_held();
    file_->write(spilled_ * sizeof(Key), std::as_bytes(keys));
    spilled_ += keys.size();
  }

  /// False at the end of the run.
  bool take(Cursor& cursor, Key& key) const {
    if (cursor.ready.empty()) {
      if (cursor.next == cursor.end) return false;
      cursor.ready = cursor.buffer.first(std::min(cursor.buffer.size(), cursor.end - cursor.next));
      file_->read(cursor.next * sizeof(Key), std::as_writable_bytes(cursor.ready));
      cursor.next += cursor.ready.size();
    }
    key = cursor.ready.front();
    cursor.ready = cursor.ready.subspan(1);
    return true;
  }

  /// Merges the runs, each `run` keys long, that make up `[first, end)` of the file.
  void merge(std::size_t first, std::size_t end, std::size_t run, FunctionRef<void(Key)> emit) {
    using Head = std::pair<Key, Cursor*>;
    const auto later = [](const Head& a, const Head& b) { return a.first > b.first; };
    std::vector<Cursor> cursors(ceil_div(end - first, run));
    std::vector<Head> heap(cursors.size());
    const std::size_t share = 2 * run_ / cursors.size();
    for (std::size_t i = 0; i < cursors.size(); ++i) {
      const std::size_t start = first + (i * run);
      cursors[i] = {keys_.span().subspan(i * share, share), {}, start, std::min(start + run, end)};
      heap[i].second = &cursors[i];
      take(cursors[i], heap[i].first);
    }
    std::make_heap(heap.begin(), heap.end(), later);
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end(), later);
      emit(heap.back().first);
      if (take(*heap.back().second, heap.back().first)) {
        std::push_heap(heap.begin(), heap.end(), later);
      } else {
        heap.pop_back();
      }
    }
  }

  std::filesystem::path scratch_;
  std::size_t run_;
  PageArray<Key> keys_;  ///< A run, and room to sort it into.
  std::size_t held_ = 0;
  std::size_t spilled_ = 0;
  std::unique_ptr<File> file_;
};

}  // namespace sagebrush::detail

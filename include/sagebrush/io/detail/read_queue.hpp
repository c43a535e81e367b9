#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace sagebrush::detail {

/// Reads of one file that proceed at the same time. One thread drives it.
class ReadQueue {
 public:
  struct Read {
    std::size_t offset = 0;
    std::span<std::byte> buffer;
    std::size_t tag = 0;
  };

  struct Completion {
    std::size_t tag;
    std::ptrdiff_t result;  ///< The bytes read, which may be fewer than asked for; or -errno.
  };

  ReadQueue() = default;
  ReadQueue(const ReadQueue&) = delete;
  ReadQueue& operator=(const ReadQueue&) = delete;
  virtual ~ReadQueue() = default;

  /// No more reads may be outstanding than the depth that the queue was made with.
  virtual void submit(const Read& read) = 0;

  /// Blocks until some outstanding read is done.
  virtual Completion wait() = 0;
};

/// A first-in, first-out queue of a fixed capacity.
template <class T>
class Ring {
 public:
  explicit Ring(std::size_t capacity) : items_(capacity) {}

  bool empty() const { return size_ == 0; }
  void push(const T& item) { items_[(first_ + size_++) % items_.size()] = item; }
  T pop() {
    --size_;
    return items_[std::exchange(first_, (first_ + 1) % items_.size())];
  }

 private:
  std::vector<T> items_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace sagebrush::detail

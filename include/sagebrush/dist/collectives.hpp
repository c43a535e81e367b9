#pragma once

// Every rank makes these calls, in the same order, and each call blocks.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/communicator.hpp"

namespace sagebrush {
namespace detail {

/// What can travel as its bytes. A view cannot.
template <class T>
concept Plain =
    std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !requires { T::extent; };

/// Sends `out(r)` to each rank r, and receives `in(r)` from it. Both give spans.
template <class Out, class In>
void exchange(const Ranks& ranks, const Out& out, const In& in) {
  const auto size = static_cast<std::size_t>(ranks.size());
  const auto self = static_cast<std::size_t>(ranks.rank());
  const auto from = std::as_bytes(out(self));
  const auto to = std::as_writable_bytes(in(self));
  if (from.size() != to.size()) fail_length(ranks.rank(), to.size());
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for (std::size_t step = 1; step < size; ++step) {  // Each starts at its neighbour, not at rank 0.
    const std::size_t other = (self + step) % size;
    sends.push_back({static_cast<int>(other), std::as_bytes(out(other))});
    receives.push_back({static_cast<int>(other), std::as_writable_bytes(in(other))});
  }
  Request request = ranks.start(sends, receives);
  if (from.data() != to.data()) std::copy(from.begin(), from.end(), to.begin());
  request.wait();
}

/// Cuts `values` into one run for each rank.
template <class T>
std::vector<std::span<T>> runs(const Ranks& ranks, std::span<T> values,
                               std::span<const std::size_t> counts) {
  const std::size_t total = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  if (counts.size() != static_cast<std::size_t>(ranks.size()) || total != values.size()) {
    fail("all_to_all: ", counts.size(), " counts sum to ", total, "; give one for each of the ",
         ranks.size(), " ranks, that sum to the ", values.size(), " values");
  }
  std::vector<std::span<T>> out;
  for (const std::size_t count : counts) {
    out.push_back(values.first(count));
    values = values.subspan(count);
  }
  return out;
}

}  // namespace detail

inline void barrier(const Ranks& ranks) {
  const auto nothing = [](std::size_t) { return std::span<std::byte>(); };
  detail::exchange(ranks, nothing, nothing);
}

/// Overwrites `values` with those of `root`.
template <detail::Plain T, std::size_t Extent>
void broadcast(const Ranks& ranks, std::span<T, Extent> values, int root = 0) {
  if (ranks.rank() != root) {
    const Receive receive{root, std::as_writable_bytes(values)};
    ranks.start({}, {&receive, 1}).wait();
    return;
  }
  std::vector<Send> sends;
  for (int to = 0; to < ranks.size(); ++to) {
    if (to != root) sends.push_back({to, std::as_bytes(values)});
  }
  ranks.start(sends, {}).wait();
}

/// Each rank's `value`, in rank order.
template <detail::Plain T>
std::vector<T> all_gather(const Ranks& ranks, const T& value) {
  std::vector<T> all(static_cast<std::size_t>(ranks.size()));
  detail::exchange(
      ranks, [&](std::size_t) { return std::span(&value, 1); },
      [&](std::size_t from) { return std::span(&all[from], 1); });
  return all;
}

/// Each rank's `values`, however many, joined in rank order.
template <detail::Plain T>
std::vector<T> all_gather(const Ranks& ranks, const std::vector<T>& values) {
  const std::vector<std::size_t> counts = all_gather(ranks, values.size());
  std::vector<T> all(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
  const auto in = detail::runs(ranks, std::span(all), counts);
  detail::exchange(
      ranks, [&](std::size_t) { return std::span(values); },
      [&](std::size_t from) { return in[from]; });
  return all;
}

/// Sends the next `out_counts[r]` of `out` to each rank r, and fills `in` likewise.
template <detail::Plain T>
void all_to_all(const Ranks& ranks, std::span<const std::type_identity_t<T>> out,
                std::span<const std::size_t> out_counts, std::span<T> in,
                std::span<const std::size_t> in_counts) {
  const auto sent = detail::runs(ranks, out, out_counts);
  const auto received = detail::runs(ranks, in, in_counts);
  detail::exchange(
      ranks, [&](std::size_t to) { return sent[to]; },
      [&](std::size_t from) { return received[from]; });
}

/// Sends `values[r]` to each rank r, and returns what each sent here.
template <detail::Plain T>
std::vector<T> all_to_all(const Ranks& ranks, const std::vector<T>& values) {
  const std::vector<std::size_t> ones(static_cast<std::size_t>(ranks.size()), 1);
  std::vector<T> in(ones.size());
  all_to_all(ranks, values, ones, std::span(in), ones);
  return in;
}

/// Replaces each of `values` by its sum over the ranks, or by another `fold`. That runs in rank
/// order, so every rank and every run gets the same bits. Takes up to 1 MiB of scratch.
template <detail::Plain T, std::size_t Extent, class Fold = std::plus<T>>
void all_reduce(const Ranks& ranks, std::span<T, Extent> values, Fold fold = {}) {
  const auto size = static_cast<std::size_t>(ranks.size());
  if (size == 1) return;
  const std::size_t step = std::max(size, (std::size_t{1} << 20) / sizeof(T));
  std::vector<T> terms;
  for (std::span<T> rest = values; !rest.empty();) {
    const std::span<T> piece = rest.first(std::min(step, rest.size()));
    rest = rest.subspan(piece.size());
    // Each rank folds one share, and then hands it round.
    const auto share = [&](std::size_t rank) {
      const std::size_t begin = piece.size() * rank / size;
      return piece.subspan(begin, (piece.size() * (rank + 1) / size) - begin);
    };
    const std::span<T> mine = share(static_cast<std::size_t>(ranks.rank()));
    terms.resize(size * mine.size());
    const auto terms_of = [&](std::size_t rank) {
      return std::span(terms).subspan(rank * mine.size(), mine.size());
    };
    detail::exchange(ranks, share, terms_of);
    std::copy_n(terms.begin(), mine.size(), mine.begin());
    for (std::size_t rank = 1; rank < size; ++rank) {
      std::transform(mine.begin(), mine.end(), terms_of(rank).begin(), mine.begin(), fold);
    }
    detail::exchange(ranks, [&](std::size_t) { return mine; }, share);
  }
}

/// The same for one value, which it returns.
template <detail::Plain T, class Fold = std::plus<T>>
[[nodiscard]] T all_reduce(const Ranks& ranks, const T& value, Fold fold = {}) {
  const std::vector<T> all = all_gather(ranks, value);
  return std::accumulate(all.begin() + 1, all.end(), all.front(), fold);
}

}  // namespace sagebrush

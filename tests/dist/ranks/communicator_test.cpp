#include "sagebrush/dist/communicator.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/mpi.hpp"
#include "support/check.hpp"
#include "support/world.hpp"

namespace {

static_assert(sb::Communicator<sb::Ranks>);

std::vector<int> counting_from(int first, int count) {
  std::vector<int> values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_CASE("Messages longer than a chunk arrive whole and in order, and are counted") {
  const sb::Mpi mpi({.chunk_bytes = 12});
  const sb::Ranks& ranks = mpi.world();
  const int next = (ranks.rank() + 1) % ranks.size();
  const int previous = (ranks.rank() + ranks.size() - 1) % ranks.size();
  std::vector<std::uint64_t> expected(static_cast<std::size_t>(ranks.size()));
  for (const int count : {0, 1, 3, 6, 100}) {
    const std::vector<int> first = counting_from(ranks.rank(), count);
    const std::vector<int> second = counting_from(-ranks.rank(), 4);
    std::vector<int> a(first.size());
    std::vector<int> b(second.size());
    const std::array sends{sb::Send{next, std::as_bytes(std::span(first))},
                           sb::Send{next, std::as_bytes(std::span(second))}};
    const std::array receives{sb::Receive{previous, std::as_writable_bytes(std::span(a))},
                              sb::Receive{previous, std::as_writable_bytes(std::span(b))}};
    ranks.start(sends, receives).wait();
    CHECK(a == counting_from(previous, count));
    CHECK(b == counting_from(-previous, 4));
    if (next != ranks.rank()) expected[static_cast<std::size_t>(next)] += 4 * (a.size() + b.size());
  }
  CHECK(ranks.bytes_sent() == expected);
}

TEST_CASE("A split orders its ranks by key, and counts bytes by their places in the job") {
  const sb::Ranks& world = test::world();
  const sb::Ranks reversed = world.split(0, -world.rank());
  CHECK(reversed.rank() == world.size() - 1 - world.rank());
  const sb::Ranks half = reversed.split(world.rank() % 2, 0);
  std::vector<std::uint64_t> expected = world.bytes_sent();
  std::vector<int> members;
  for (int rank = world.size() - 1; rank >= 0; --rank) {
    if (rank % 2 != world.rank() % 2) continue;
    members.push_back(rank);
    if (rank != world.rank()) expected[static_cast<std::size_t>(rank)] += sizeof(int);
  }
  CHECK(all_gather(half, world.rank()) == members);
  CHECK(half.bytes_sent() == expected);
}

TEST_CASE("Collectives deliver what each rank gave") {
  const sb::Ranks ranks = GENERATE(true, false) ? test::world() : sb::Ranks();
  const int self = ranks.rank();
  const int size = ranks.size();
  barrier(ranks);

  std::vector<int> told = counting_from(self, 5);
  broadcast(ranks, std::span(told), size - 1);
  CHECK(told == counting_from(size - 1, 5));

  CHECK(all_gather(ranks, counting_from(self * (self - 1) / 2, self)) ==
        counting_from(0, size * (size - 1) / 2));

  const std::vector<int> in = all_to_all(ranks, counting_from(100 * self, size));
  for (int from = 0; from < size; ++from) {
    CHECK(in[static_cast<std::size_t>(from)] == (100 * from) + self);
  }
  CHECK(all_reduce(ranks, self, [](int a, int b) { return std::max(a, b); }) == size - 1);
  CHECK_THROWS_AS(broadcast(ranks, std::span(told), size), sb::Error);
}

TEST_CASE("all_reduce sums in rank order") {
  const sb::Ranks& ranks = test::world();
  const auto term = [](int rank, std::size_t i) {
    return static_cast<float>(i + 1) / static_cast<float>(3 + (rank * rank * 1000));
  };
  for (const std::size_t count : {0U, 1U, 7U, 270'001U}) {
    std::vector<float> values(count);
    std::vector<float> expected(count);
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = term(ranks.rank(), i);
      for (int rank = 0; rank < ranks.size(); ++rank) expected[i] += term(rank, i);
    }
    all_reduce(ranks, std::span(values));
    CHECK((values == expected));
  }
}

TEST_CASE("A rank can write to itself, before or after it listens") {
  const sb::Ranks ranks = GENERATE(true, false) ? test::world() : sb::Ranks();
  const std::array<std::byte, 2> out{std::byte{1}, std::byte{2}};
  std::array<std::byte, 2> early{};
  std::array<std::byte, 2> late{};
  const std::array sends{sb::Send{ranks.rank(), out}, sb::Send{ranks.rank(), out}};
  sb::Request listening = ranks.start({}, std::array{sb::Receive{ranks.rank(), early}});
  CHECK_FALSE(listening.test());
  sb::Request writing = ranks.start(sends, {});
  listening.wait();
  ranks.start({}, std::array{sb::Receive{ranks.rank(), late}}).wait();
  writing.wait();
  CHECK((early == out && late == out));
}

}  // namespace

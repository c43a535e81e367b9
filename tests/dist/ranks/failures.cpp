// Rank 1 fails in the way that the argument names, while the others wait for it.

#include <cstddef>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/mpi.hpp"
#include "sagebrush/dist/sharded_table.hpp"

namespace sb = sagebrush;

namespace {

void fail_by(std::string_view way, const sb::Ranks& world) {
  const bool culprit = world.rank() == 1;
  std::vector<std::byte> bytes(culprit ? 32 : 16);
  if (way == "sends too much") broadcast(world, std::span(bytes), 1);
  if (way == "aborts" && culprit) world.abort("the disk is on fire");
  if (way == "throws" && culprit) {
    const sb::Receive never{0, bytes};
    const sb::Request pending = world.start({}, {&never, 1});
    throw sb::Error("the disk is on fire");
  }
  sb::Budget budget(sb::MiB(16));
  const auto make_table = [&] {
    return sb::ShardedTable::zeros(budget, world, sb::DType::int8, {1},
                                   sb::Ownership::ranges(2, world.size()));
  };
  std::optional<sb::ShardedTable> table;
  if (way == "drops tables in another order") {
    table = make_table();
    const sb::ShardedTable second = make_table();
    if (culprit) table.reset();
    return;
  }
  if (way.ends_with("a table")) {
    table = make_table();
    if (culprit && way.starts_with("throws")) throw sb::Error("the disk is on fire");
  }
  if (way.starts_with("leaves") && culprit) return;
  if (way == "leaves before a split") world.split(0, 0);
  const sb::Receive never{1 - world.rank(), bytes};
  world.start({}, {&never, 1}).wait();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const sb::Mpi mpi({.chunk_bytes = 16});
    if (argc == 2) fail_by(argv[1], mpi.world());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "caught: %s\n", error.what());
  }
  return 0;  // The job must end even so.
}

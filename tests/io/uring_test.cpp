#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <fstream>
#include <sagebrush/io/detail/uring_queue.hpp>
#include <string>

#include "support/check.hpp"
#include "support/files.hpp"

TEST_CASE("Our declarations of io_uring are the kernel's") {
  namespace uring = sagebrush::detail::uring;
  using uring::Setup;
  static_assert(uring::setup_call == SYS_io_uring_setup && uring::enter_call == SYS_io_uring_enter);
  static_assert(uring::features == (IORING_FEAT_SINGLE_MMAP | IORING_FEAT_RW_CUR_POS));
  static_assert(uring::wait_for_results == IORING_ENTER_GETEVENTS);
  static_assert(uring::rings_offset == IORING_OFF_SQ_RING);
  static_assert(uring::requests_offset == IORING_OFF_SQES);

  static_assert(sizeof(Setup) == sizeof(io_uring_params));
  static_assert(offsetof(Setup, results) == offsetof(io_uring_params, cq_entries));
  static_assert(offsetof(Setup, features) == offsetof(io_uring_params, features));
  static_assert(offsetof(Setup, request_ring.head) == offsetof(io_uring_params, sq_off.head));
  static_assert(offsetof(Setup, request_ring.tail) == offsetof(io_uring_params, sq_off.tail));
  static_assert(offsetof(Setup, request_ring.indices) == offsetof(io_uring_params, sq_off.array));
  static_assert(offsetof(Setup, result_ring.head) == offsetof(io_uring_params, cq_off.head));
  static_assert(offsetof(Setup, result_ring.tail) == offsetof(io_uring_params, cq_off.tail));
  static_assert(offsetof(Setup, result_ring.results) == offsetof(io_uring_params, cq_off.cqes));
  static_assert(sizeof(uring::Result) == sizeof(io_uring_cqe));
  static_assert(offsetof(uring::Result, value) == offsetof(io_uring_cqe, res));

  const uring::Request ours{.descriptor = 3, .offset = 5, .address = 7, .length = 11, .tag = 13};
  io_uring_sqe theirs{};
  theirs.opcode = IORING_OP_READ;
  theirs.fd = 3;
  theirs.off = 5;
  theirs.addr = 7;
  theirs.len = 11;
  theirs.user_data = 13;
  std::array<std::byte, sizeof(theirs)> bytes{};
  std::memcpy(bytes.data(), &theirs, sizeof(theirs));
  static_assert(sizeof(ours) == sizeof(theirs));
  CHECK(std::memcmp(&ours, bytes.data(), sizeof(ours)) == 0);
}

TEST_CASE("Reads through io_uring go round its rings many times") {
  io_uring_params probe{};
  const long descriptor = ::syscall(SYS_io_uring_setup, 1, &probe);
  SKIP_IF(descriptor < 0, "io_uring is forbidden here");
  ::close(static_cast<int>(descriptor));

  const test::TempDir dir;
  std::string bytes(600, 0);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 127);
  std::ofstream(dir / "bytes", std::ios::binary) << bytes;
  const sb::detail::File file(dir / "bytes");
  const std::size_t depth = GENERATE(1U, 3U, 40U);
  const auto queue = sb::detail::make_uring_queue(file, depth);
  REQUIRE(queue != nullptr);

  std::string copy(bytes.size(), '?');
  std::size_t tags = 0;
  for (std::size_t i = 0; i < bytes.size() + depth; ++i) {
    if (i >= depth) {
      const auto done = queue->wait();
      tags += done.result == 1 ? done.tag : 0;
    }
    if (i < bytes.size()) queue->submit({i, std::as_writable_bytes(std::span(&copy[i], 1)), i});
  }
  CHECK(copy == bytes);
  CHECK(tags == bytes.size() * (bytes.size() - 1) / 2);
}

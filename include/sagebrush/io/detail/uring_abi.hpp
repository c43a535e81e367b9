#pragma once

// The part of Linux's io_uring interface that reads need. The kernel keeps it stable, and a test
// compares it with <linux/io_uring.h>. That header and liburing's would give every program hundreds
// of macros, such as BLOCK_SIZE.

#include <array>
#include <cstdint>

namespace sagebrush::detail::uring {

// The numbers of io_uring_setup(2) and io_uring_enter(2). MIPS and Alpha have others, and no call
// with these.
inline constexpr long setup_call = 425;
inline constexpr long enter_call = 426;

/// IORING_FEAT_SINGLE_MMAP, and IORING_FEAT_RW_CUR_POS, which came with the plain read.
inline constexpr std::uint32_t features = 1U | 8U;
inline constexpr std::uint32_t wait_for_results = 1;  ///< IORING_ENTER_GETEVENTS
inline constexpr long rings_offset = 0;               ///< IORING_OFF_SQ_RING
inline constexpr long requests_offset = 0x10000000;   ///< IORING_OFF_SQES

/// io_uring_params. The rings' fields are offsets into the mapped rings.
struct Setup {
  std::uint32_t requests;
  std::uint32_t results;
  std::array<std::uint32_t, 3> options;
  std::uint32_t features;
  std::array<std::uint32_t, 4> unused;
  struct {
    std::uint32_t head, tail, mask, size, flags, dropped, indices;
    std::array<std::uint32_t, 3> unused;
  } request_ring;
  struct {
    std::uint32_t head, tail, mask, size, overflow, results;
    std::array<std::uint32_t, 4> unused;
  } result_ring;
};

/// io_uring_sqe, for IORING_OP_READ.
struct Request {
  std::uint8_t operation = 22;
  std::uint8_t flags = 0;
  std::uint16_t priority = 0;
  std::int32_t descriptor = 0;
  std::uint64_t offset = 0;
  std::uint64_t address = 0;
  std::uint32_t length = 0;
  std::uint32_t read_flags = 0;
  std::uint64_t tag = 0;
  std::array<std::uint64_t, 3> unused{};
};

/// io_uring_cqe.
struct Result {
  std::uint64_t tag;
  std::int32_t value;
  std::uint32_t flags;
};

}  // namespace sagebrush::detail::uring

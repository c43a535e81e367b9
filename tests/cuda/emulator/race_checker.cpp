// Operations and blocks run one at a time, so one counter dates every access. It ticks at each
// operation, block and barrier, and an access's date then tells which of these it shares with ours.

#include "cuda/emulator/race_checker.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "cuda/emulator/fibers.hpp"
#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/limits.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/pages.hpp"
#include "cuda/emulator/runtime.hpp"

// The linker's landmarks.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" std::byte __executable_start, __data_start, __bss_start, _end;

namespace emulator::race {
namespace {

using Date = std::uint32_t;

struct Access {
  Date date = 0;  // 0: there has been none.
  std::uint16_t thread = 0;
  std::uint8_t stream = 0;
  bool atomic = false;
};

/// One byte's history since it was last written.
struct Cell {
  Access write;
  Access read;
  Access rival_read;  // An earlier read that is not ordered before `read`.
};
static_assert(sizeof(Cell) == shadow_scale);

Access now;
Date operation_start = 0;
Date block_start = 0;
Date last_barrier = 0;
/// For each thread, when it last met each lane of its warp in __syncwarp.
std::array<std::array<Date, limits::lanes>, limits::threads_per_block> last_met{};
/// For each stream: when each of its operations ended, and the last date that is ordered before us.
std::array<std::vector<Date>, most_streams> operation_ends;
std::array<Date, most_streams> ordered_until{};

std::span<const std::byte> kernel_parameters;
const std::span<const std::byte> constants(&__executable_start, &__data_start);
const std::span<const std::byte> statics(&__bss_start, &_end);  // `__shared__` variables are here.
std::span<std::byte> statics_shadow;

/// Who made `earlier`, if nothing orders it before now. Shared memory is new in each block.
const char* rival(const Access& earlier, bool shared) {
  if (earlier.atomic && now.atomic) return nullptr;
  if (shared && earlier.date < block_start) return nullptr;
  if (earlier.date < operation_start) {
    return earlier.date > ordered_until[earlier.stream] ? "another stream" : nullptr;
  }
  if (earlier.date < block_start) return "another block";
  if (earlier.date < last_barrier || earlier.thread == now.thread) return nullptr;
  if (earlier.thread / limits::lanes != now.thread / limits::lanes) return "another warp";
  const bool met = earlier.date < last_met[now.thread][earlier.thread % limits::lanes];
  return met ? nullptr : "another lane";
}

/// One access, as the checks and their messages need it.
struct Touch {
  const void* address = nullptr;
  std::size_t bytes = 0;
  Use use = Use::read;
  bool in_kernel = false;
  const Allocation* allocation = nullptr;
  bool shared = false;

  [[noreturn]] void fail(const char* problem, const char* other = "") const {
    using sagebrush::detail::text;
    const uint3 block = position.block;
    std::string place = shared ? " of shared memory" : "";
    if (allocation != nullptr) {
      place = text(" at offset ", offset_in(allocation->bytes, address), " of ",
                   allocation->bytes.size());
    }
    if (in_kernel) {
      place += text(", by thread ", now.thread, " of block (", block.x, ", ", block.y, ", ",
                    block.z, ")");
    }
    fault(problem, other, ": a ", use == Use::write ? "write" : "read", " of ", bytes, " bytes",
          place);
  }

  void check_order(const Access& earlier, const char* problem) const {
    if (const char* const who = rival(earlier, shared)) fail(problem, who);
  }

  Cell after(const Cell& cell) const {
    check_order(cell.write, "race with a write by ");
    if (use == Use::write) {
      check_order(cell.read, "race with a read by ");
      check_order(cell.rival_read, "race with a read by ");
      return {now, {}, {}};
    }
    const bool replace = rival(cell.rival_read, shared) == nullptr;
    return {cell.write, now, replace ? cell.read : cell.rival_read};
  }

  /// All of it must be unwritten, because a struct's padding may be. The host writes unseen to any
  /// memory but the device's, and GCC hides a few stores, so the poison must be there too.
  bool is_uninitialised(std::span<const Cell> cells) const {
    const Date since = shared ? block_start : 1;
    const auto written = [since](const Cell& cell) { return cell.write.date >= since; };
    if (std::any_of(cells.begin(), cells.end(), written)) return false;
    const auto* const first = static_cast<const std::byte*>(address);
    return shared || (allocation->space == Space::device &&
                      std::all_of(first, first + bytes, [](std::byte b) { return b == poison; }));
  }

  /// Bytes that this operation has written already, or read already, are in a cache.
  void count_traffic(std::span<const Cell> cells) const {
    const auto is_new = [this](const Cell& cell) {
      return cell.write.date < operation_start &&
             (use == Use::write || cell.read.date < operation_start);
    };
    thread_counts.device_traffic += static_cast<std::size_t>(std::ranges::count_if(cells, is_new));
  }

  void apply(std::span<const std::byte> memory, std::span<std::byte>& shadow) const {
    if (shadow.empty()) shadow = map_pages(memory.size() * sizeof(Cell));
    const std::span cells(reinterpret_cast<Cell*>(shadow.data()) + offset_in(memory, address),
                          bytes);
    if (use == Use::read && is_uninitialised(cells)) fail("uninitialised memory");
    if (allocation != nullptr && allocation->space == Space::device) count_traffic(cells);
    // Neighbouring bytes mostly share a history, which then needs checking only once.
    Cell before = cells[0];
    Cell result = after(before);
    for (Cell& cell : cells) {
      if (std::memcmp(&cell, &before, sizeof(Cell)) != 0) {
        before = cell;
        result = after(before);
      }
      cell = result;
    }
  }

  /// Whether it is to memory that the runtime knows, in which case it has now been checked.
  bool apply_to_allocation() {
    Allocation* const found = allocation_at(address);
    allocation = found;
    if (found == nullptr ? is_runtime_address(address) : !holds(found->bytes, address, bytes)) {
      fail("out of bounds, or freed");
    }
    if (found != nullptr) apply(found->bytes, found->shadow);
    return found != nullptr;
  }
};

}  // namespace

void record(const void* address, std::size_t bytes, Use use) {
  if (current_mode != Mode::race || bytes == 0) return;
  const Tracing paused(Trace::off);
  Touch{address, bytes, use, false}.apply_to_allocation();
}

void record_in_kernel(const void* address, std::size_t bytes, Use use) {
  const Tracing paused(Trace::off);
  if (fibers::is_on_a_stack(address) || holds(kernel_parameters, address) || bytes == 0) return;
  if (holds(std::as_bytes(std::span(&position, 1)), address)) return;
  Touch touch{address, bytes, use, true};
  if (holds(statics, address, bytes)) {
    touch.shared = true;
    touch.apply(statics, statics_shadow);
  } else if (!holds(constants, address) && !touch.apply_to_allocation()) {
    touch.fail("pageable host memory");
  }
}

void begin_operation(std::size_t stream, const Clock& after) {
  now = {.date = now.date + 1, .stream = static_cast<std::uint8_t>(stream)};
  operation_start = block_start = last_barrier = now.date;
  for (std::size_t other = 0; other < most_streams; ++other) {
    ordered_until[other] = after[other] == 0 ? 0 : operation_ends[other][after[other] - 1];
  }
}

void end_operation() { operation_ends[now.stream].push_back(now.date); }
void set_parameters(std::span<const std::byte> parameters) { kernel_parameters = parameters; }
void begin_block() { block_start = last_barrier = ++now.date; }
void set_thread(unsigned thread) { now.thread = static_cast<std::uint16_t>(thread); }
void sync_block() { last_barrier = ++now.date; }

void sync_lanes(unsigned first_thread, unsigned mask) {
  // Each lane learns of the others, and of all that they had learnt.
  const auto in_mask = [mask](unsigned lane) { return ((mask >> lane) & 1U) != 0; };
  std::array<Date, limits::lanes> met{};
  ++now.date;
  for (unsigned lane = 0; lane < limits::lanes; ++lane) {
    if (!in_mask(lane)) continue;
    const auto& known = last_met[first_thread + lane];
    for (unsigned other = 0; other < limits::lanes; ++other) {
      met[other] = std::max(met[other], known[other]);
    }
    met[lane] = now.date;
  }
  for (unsigned lane = 0; lane < limits::lanes; ++lane) {
    if (in_mask(lane)) last_met[first_thread + lane] = met;
  }
}

}  // namespace emulator::race

void emulator::set_atomic(bool atomic) { race::now.atomic = atomic; }

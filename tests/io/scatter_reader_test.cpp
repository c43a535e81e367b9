#include <cstring>
#include <sagebrush/core/detail/arena.hpp>
#include <sagebrush/io/detail/scatter_reader.hpp>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

/// A disk that finishes reads in any order, often short or interrupted, and insists on alignment.
class UnrulyQueue final : public sb::detail::ReadQueue {
 public:
  UnrulyQueue(std::string bytes, std::size_t multiple)
      : contents(std::move(bytes)), alignment_(multiple) {}

  void submit(const Read& read) override { outstanding.push_back(read); }

  Completion wait() override {
    std::swap(outstanding.at(random_.below(outstanding.size())), outstanding.back());
    const Read read = outstanding.back();
    outstanding.pop_back();
    const auto address = reinterpret_cast<std::uintptr_t>(read.buffer.data());
    if ((read.offset | read.buffer.size() | address) % alignment_ != 0) return {read.tag, -EINVAL};
    if (read.offset <= bad_byte && bad_byte < read.offset + read.buffer.size())
      return {read.tag, -EIO};
    std::size_t length = read.buffer.size();
    if (unruly && random_.below(4) == 0)
      return {read.tag, random_.below(2) == 0 ? -EINTR : -EAGAIN};
    if (unruly && random_.below(2) == 0)
      length = std::min(length, alignment_ + random_.below(length));
    length = std::min(length, contents.size() - std::min(contents.size(), read.offset));
    if (length != 0) std::memcpy(read.buffer.data(), &contents[read.offset], length);
    return {read.tag, static_cast<std::ptrdiff_t>(length)};
  }

  std::string contents;
  std::vector<Read> outstanding;
  std::size_t bad_byte = ~std::size_t{0};
  bool unruly = true;

 private:
  std::size_t alignment_;
  test::Random random_{1};
};

struct ScatterFixture {
  ScatterFixture(std::size_t alignment, std::size_t header_bytes, std::size_t row_bytes,
                 std::size_t rows)
      : header(header_bytes),
        length(row_bytes),
        queue(test::bytes_of(test::Random(2).ids(header + (rows * length), ~0U))
                  .substr(0, header + (rows * length)),
              alignment),
        reader(file, queue, alignment,
               sb::detail::allocate<std::byte>(arena, 4 * sb::detail::ScatterReader::buffer_size)),
        out(arena.allocate(sb::MiB(4))) {}

  /// Whether the rows come back right.
  bool read(std::vector<sb::NodeId> rows) {
    std::sort(rows.begin(), rows.end());
    std::vector<sb::detail::Fetch> fetches;
    std::string expected;
    for (const sb::NodeId row : rows) {
      fetches.push_back({header + (row * length), out + expected.size()});
      expected +=
          queue.contents.substr(std::min(queue.contents.size(), header + (row * length)), length);
    }
    reader.read(fetches, length);
    return std::memcmp(out, expected.data(), expected.size()) == 0;
  }

  test::TempDir dir;
  sb::detail::File file{test::write_file(dir / "rows.npy", "")};
  sb::Budget budget{sb::MiB(16)};
  sb::detail::Arena arena{budget, "tests"};
  std::size_t header;
  std::size_t length;
  UnrulyQueue queue;
  sb::detail::ScatterReader reader;
  std::byte* out;
};

}  // namespace

TEST_CASE("Scattered reads survive short and interrupted reads at any alignment") {
  const std::size_t alignment = GENERATE(1U, 512U, 4096U);
  const std::size_t header = GENERATE(128U, 4096U);
  const std::size_t length = GENERATE(3U, 400U, 8192U, 70'001U);
  ScatterFixture f(alignment, header, length, 30);
  test::Random random(3);
  for (const std::size_t count : {0U, 1U, 7U, 50U}) CHECK(f.read(random.ids(count, 30)));
  CHECK(f.read({0, 29}));
}

TEST_CASE("Close and repeated rows share a read and distant ones do not") {
  ScatterFixture f(512, 4096, 1024, 200);
  f.queue.unruly = false;
  CHECK(f.read({5, 6, 6, 9, 100, 150, 151}));
  CHECK(f.reader.reads() == 3);
  CHECK(f.reader.bytes_read() == sb::KiB(5 + 1 + 2));
}

TEST_CASE("A failed read is reported once nothing is outstanding") {
  ScatterFixture f(512, 4096, 8192, 40);
  const std::vector<sb::NodeId> rows = {0, 4, 8, 12, 16, 20, 24, 28, 32, 39};
  f.queue.bad_byte = 4096 + (8 * 8192);
  CHECK_FAILS(f.read(rows), "rows.npy", "Input/output error", "check the disk");
  CHECK(f.queue.outstanding.empty());
  f.queue.bad_byte = ~std::size_t{0};
  CHECK(f.read(rows));
  f.queue.contents.resize(f.queue.contents.size() - 100);
  CHECK_FAILS(f.read(rows), "rows.npy", "shrank");
}

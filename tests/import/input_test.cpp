#include <cstddef>
#include <sagebrush/import/formats/input.hpp>
#include <string>
#include <utility>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"

namespace {

std::string drain(sb::detail::InputStream input, std::size_t piece = 1000) {
  std::string all;
  std::string buffer(piece, '\0');
  bool steady = true;
  for (std::size_t count = piece; count == piece;) {
    const double before = input.progress();
    count = input.read(buffer);
    all.append(buffer, 0, count);
    steady = steady && input.progress() >= before;
  }
  CHECK((steady && input.progress() == 1 && input.read(buffer) == 0));
  return all;
}

std::string drain_bytes(std::string bytes, sb::detail::ExpansionLimit limit = {}) {
  return drain(
      sb::detail::InputStream(sb::detail::Blob::in_memory("a.gz", std::move(bytes)), limit));
}

}  // namespace

TEST_CASE("An input gives the same bytes, plain or gzipped in any number of members") {
  const test::TempDir dir;
  test::Random random(1);
  for (int round = 0; round < 12; ++round) {
    std::string plain;
    std::string packed;
    for (int member = 0; member <= round % 3; ++member) {
      std::string part(round < 3 ? 0 : random.below(90'000), '\0');
      for (char& c : part) c = static_cast<char>(random.below(256));
      plain += part;
      packed += test::gzipped(part) + std::string(random.below(3), '\0');
    }
    const std::size_t piece = 1 + random.below(5000);
    // The names lie: only the content counts.
    CHECK((drain(sb::detail::InputStream(test::write_file(dir / "a.gz", plain)), piece) == plain));
    CHECK(
        (drain(sb::detail::InputStream(test::write_file(dir / "a.txt", packed)), piece) == plain));
  }
}

TEST_CASE("An input refuses damaged gzip, other packings and endless growth") {
  const std::string whole = test::gzipped("1 2\n2 3\n3 1\n");
  for (std::size_t length = 2; length < whole.size(); ++length)
    CHECK_FAILS(drain_bytes(whole.substr(0, length)), "a.gz", "cut short");
  std::string flipped = whole;
  flipped[whole.size() - 6] ^= 1;
  CHECK_FAILS(drain_bytes(flipped), "a.gz", "checksum is wrong");
  CHECK_FAILS(drain_bytes(whole + "4 5\n"), "a.gz", "damaged");
  CHECK_FAILS(drain_bytes("PK\3\4...."), "a.gz", "unzip");

  const std::string zeros = test::gzipped(std::string(100'000, '0'));
  CHECK_FAILS(drain_bytes(zeros, {.free_bytes = 50'000, .ratio = 100}), "100 times", "gunzip");
  CHECK(drain_bytes(zeros, {.free_bytes = 100'000, .ratio = 100}).size() == 100'000);
}

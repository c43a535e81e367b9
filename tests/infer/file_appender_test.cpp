#include <algorithm>
#include <cstddef>
#include <sagebrush/infer/detail/file_appender.hpp>
#include <sagebrush/io/detail/scratch_file.hpp>
#include <span>
#include <vector>

#include "support/check.hpp"
#include "support/file_size_limit.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

TEST_CASE("A file that is written in the background has what was appended", "[threads]") {
  const test::TempDir folder;
  test::Random random(1);
  for (const std::size_t count : {0U, 5U, 2048U, 4096U, 30'001U}) {
    const std::vector<float> values = random.reals(count);
    const sb::detail::File file = sb::detail::scratch_file(folder.path());
    sb::detail::FileAppender appender(file, sb::KiB(16));
    for (auto rest = std::as_bytes(std::span(values)); !rest.empty();) {
      const std::size_t piece = std::min(rest.size(), 1 + random.below(20'000));
      appender.append(rest.first(piece));
      rest = rest.subspan(piece);
    }
    appender.finish();
    std::vector<float> found(count);
    file.read(0, std::as_writable_bytes(std::span(found)));
    CHECK(found == values);
  }
}

TEST_CASE("A write that fails in the background is thrown to the appending thread") {
  const test::TempDir folder;
  const sb::detail::File file = sb::detail::scratch_file(folder.path());
  sb::detail::FileAppender appender(file, sb::KiB(16));
  const auto fill = [&] {
    const test::FileSizeLimit limit(sb::KiB(16));
    appender.append(std::vector<std::byte>(sb::KiB(20)));
    appender.finish();
  };
  CHECK_THROWS_AS(fill(), sb::Error);
}

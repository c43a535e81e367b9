#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/store/staging.hpp>

#include "support/child_process.hpp"
#include "support/failing_call.hpp"
#include "support/file_size_limit.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

struct StagingFixture {
  /// Stages the source, and notes whether that took a copy.
  sb::AnyFeatureStore stage() {
    copied = false;
    return sb::stage(sb::AnyFeatureStore::open(source), local,
                     [&](std::size_t, std::size_t) { copied = true; });
  }

  float first_staged() { return stage().gather<float>(std::vector<sb::NodeId>{0})[0]; }

  /// The files in the local folder, besides locks.
  std::size_t copies() const {
    return static_cast<std::size_t>(
        std::count_if(test::fs::directory_iterator(local), {},
                      [](const auto& entry) { return entry.path().extension() != ".lock"; }));
  }

  test::TempDir dir;
  test::fs::path source = test::write_file(dir / "f.npy", test::npy("|i1", "(2, 2)", "\1\2\3\4"));
  test::fs::path local = dir / "local" / "deeper";
  bool copied = false;
};

}  // namespace

TEST_CASE("Network file systems are named and local ones are not") {
  const std::vector<std::pair<std::uint32_t, std::string>> names = {
      {0x6969, "NFS"},        {0x517B, "SMB"},      {0xFF534D42, "SMB"},  {0xFE534D42, "SMB"},
      {0x0BD00BD0, "Lustre"}, {0x00C36400, "Ceph"}, {0x47504653, "GPFS"}, {0x19830326, "BeeGFS"},
      {0x5346414F, "AFS"},    {0x6B414653, "AFS"},  {0x01021997, "9p"},   {0x65735546, "FUSE"}};
  for (const auto& [magic, name] : names)
    CHECK(sb::detail::network_file_system_name(magic) == name);
  // ext4, XFS, Btrfs, tmpfs and overlayfs.
  for (const std::uint32_t magic : {0xEF53U, 0x58465342U, 0x9123683EU, 0x01021994U, 0x794C7630U}) {
    CHECK_FALSE(sb::detail::network_file_system_name(magic).has_value());
  }
  CHECK_FALSE(sb::network_file_system("/proc").has_value());
  CHECK_FALSE(sb::network_file_system(test::TempDir() / "missing").has_value());
}

TEST_CASE("A staged store has the same rows on a page boundary") {
  const test::TempDir dir;
  const std::string rows = test::bytes_of(test::Random(1).reals(1'100'000));
  const auto raw = sb::AnyFeatureStore::open_raw(test::write_file(dir / "f.bin", rows),
                                                 sb::DType::bfloat16, {1100, 2, 1000});
  std::vector<std::size_t> reports;
  const auto staged = sb::stage(raw, dir / "local", [&](std::size_t done, std::size_t total) {
    CHECK(total == rows.size());
    reports.push_back(done);
  });
  CHECK(reports == std::vector<std::size_t>{0, 4U << 20U, rows.size()});
  CHECK(staged.path().parent_path() == dir / "local");
  CHECK(staged.dtype() == sb::DType::bfloat16);
  CHECK(test::vector_of(staged.row_shape()) == sb::Extents{2, 1000});
  CHECK((test::read_file(staged.path()).substr(4096) == rows));

  const auto reshaped =
      sb::AnyFeatureStore::open_raw(dir / "f.bin", sb::DType::int16, {2200, 1000});
  CHECK(sb::stage(reshaped, dir / "local").size() == 2200);
}

TEST_CASE("A staged store keeps its encoding") {
  const StagingFixture f;
  const auto store = sb::AnyFeatureStore::open(f.source).decoded({{1, 0}, {0.5F, 2}});
  for (int time = 0; time < 2; ++time) {
    CHECK(sb::stage(store, f.local).gather<float>(std::vector<sb::NodeId>{0, 1}) ==
          std::vector<float>{1.5F, 8, 0.5F, 4});
  }
}

TEST_CASE("A staged copy is reused only while it and its source are unchanged") {
  StagingFixture f;
  const sb::AnyFeatureStore first = f.stage();
  CHECK(f.copied);
  CHECK(f.stage().path() == first.path());
  CHECK_FALSE(f.copied);

  const auto time = test::fs::last_write_time(f.source);
  test::patch_file(f.source, test::fs::file_size(f.source) - 4, "\7");
  test::fs::last_write_time(f.source, time);
  CHECK(f.first_staged() == 7);

  test::patch_file(f.stage().path(), 4096, "\5");
  CHECK(f.first_staged() == 7);

  test::write_file(f.dir / "new.npy", test::npy("|i1", "(2, 2)", "\6\2\3\4"));
  test::fs::last_write_time(f.dir / "new.npy", time);
  test::fs::rename(f.dir / "new.npy", f.source);
  CHECK(f.first_staged() == 6);
  CHECK(f.copies() == 1);
  CHECK(first.gather<float>(std::vector<sb::NodeId>{0})[0] == 1);
}

TEST_CASE("Sources with one file name share a staging folder") {
  StagingFixture f;
  StagingFixture other;
  other.local = f.local;
  test::write_file(other.source, test::npy("|i1", "(2, 2)", "\7\2\3\4"));
  for (const bool first_time : {true, false}) {
    CHECK(f.first_staged() == 1);
    CHECK(other.first_staged() == 7);
    CHECK(f.copied == first_time);
  }
}

TEST_CASE("Processes that stage one source at once share one copy") {
  StagingFixture f;
  const test::SharedCounter copies;
  const auto work = [&] {
    const bool right = f.first_staged() == 1;
    if (f.copied) ++*copies;
    return right;
  };
  test::ChildProcess first(work);
  test::ChildProcess second(work);
  CHECK(first.succeeds());
  CHECK(second.succeeds());
  CHECK((*copies).load() == 1);
}

TEST_CASE("Processes share one staged copy where there are no locks") {
  SKIP_IF(!test::can_make_calls_fail(), "system calls cannot be made to fail here");
  const int error = GENERATE(ENOLCK, ENOSYS, EOPNOTSUPP);
  StagingFixture f;
  const test::SharedCounter started;
  const test::SharedCounter copies;
  const auto work = [&] {
    if (!test::make_call_fail(SYS_flock, error)) return false;
    ++*started;
    if (!started.reaches(4)) return false;
    const bool right = f.first_staged() == 1;
    if (f.copied) ++*copies;
    return right;
  };
  std::array ranks = {test::ChildProcess(work), test::ChildProcess(work), test::ChildProcess(work),
                      test::ChildProcess(work)};
  for (test::ChildProcess& rank : ranks) CHECK(rank.succeeds());
  CHECK((*copies).load() == 1);
  CHECK(f.copies() == 1);
}

TEST_CASE("A heartbeat lock outlasts the others' patience, but not its holder") {
  const test::TempDir dir;
  constexpr std::chrono::milliseconds patience(600);
  const test::SharedCounter entries;
  const test::SharedCounter inside;
  test::ChildProcess holder([&] {
    const sb::detail::HeartbeatLock lock(dir / "lock", patience);
    ++*entries;
    return ::pause() == 0;
  });
  REQUIRE(entries.reaches(1));
  const auto wait = [&] {
    const sb::detail::HeartbeatLock lock(dir / "lock", patience);
    ++*entries;
    const bool is_alone = ++*inside == 1;
    std::this_thread::sleep_for(patience / 10);
    --*inside;
    return is_alone;
  };
  std::array others = {test::ChildProcess(wait), test::ChildProcess(wait),
                       test::ChildProcess(wait)};
  std::this_thread::sleep_for(2 * patience);
  CHECK((*entries).load() == 1);
  CHECK(holder.kill());
  for (test::ChildProcess& other : others) CHECK(other.succeeds());
  CHECK(test::count_entries(dir.path()) == 0);
}

TEST_CASE("A holder that has lost a heartbeat lock leaves its files to the new one") {
  const bool is_signalled = GENERATE(false, true);
  const bool has_lost = GENERATE(false, true);
  const test::TempDir dir;
  test::ChildProcess holder([&] {
    const sb::detail::HeartbeatLock lock(dir / "lock");
    if (has_lost) test::write_file(dir / "lock.1", "");
    if (is_signalled) ::_exit(sb::detail::Leftovers::remove_all(SIGTERM) ? 0 : 1);
    return true;
  });
  CHECK(holder.succeeds());
  CHECK(test::count_entries(dir.path()) == (has_lost ? 2 : 0));
}

TEST_CASE("Where there are no locks, a live store is created but not reopened") {
  SKIP_IF(!test::can_make_calls_fail(), "system calls cannot be made to fail here");
  const test::TempDir dir;
  test::ChildProcess child([&] {
    if (!test::make_call_fail(SYS_flock, ENOLCK)) return false;
    sb::LiveWriter::create(dir / "a.live", sb::DType::int8, {1}).commit();
    const std::string error =
        test::error_of([&] { std::ignore = sb::LiveWriter::open(dir / "a.live"); });
    return test::lacking(error, {"a.live", "has no locks"}).empty();
  });
  CHECK(child.succeeds());
}

TEST_CASE("Staging that fails leaves no copy") {
  StagingFixture f;
  const auto store = sb::AnyFeatureStore::open(f.source);
  const std::string error = test::error_of([&] {
    const test::FileSizeLimit limit(4098);
    sb::stage(store, f.local);
  });
  CHECK(test::lacking(error, {"deeper", "make room"}).empty());
  CHECK_FAILS(sb::stage(store, f.source), "cannot create the staging folder");

  const std::size_t end = test::fs::file_size(f.source);
  const auto edit = [&](std::size_t, std::size_t) { test::patch_file(f.source, end - 1, "\7"); };
  CHECK_FAILS(sb::stage(store, f.local, edit), "f.npy", "changed while it was being staged");
  test::fs::resize_file(f.source, end - 1);
  CHECK_FAILS(sb::stage(store, f.local), "f.npy", "the file ends after");
  CHECK(f.copies() == 0);
}

TEST_CASE("Staging says beforehand that the disk lacks room") {
  const test::TempDir dir;
  const std::size_t bytes = test::fs::space(dir.path()).capacity + 1;
  SKIP_IF(bytes == 1 || bytes > sb::GiB(4096), "this disk's size is no use for a sparse file");
  test::fs::resize_file(test::write_file(dir / "f.bin", ""), bytes);
  const auto store = sb::AnyFeatureStore::open_raw(dir / "f.bin", sb::DType::int8, {bytes});
  const auto stop = [](std::size_t, std::size_t) { throw sb::Error("the copy began"); };
  CHECK_FAILS(sb::stage(store, dir / "local", stop), "local", "needs", "free; make room");
}

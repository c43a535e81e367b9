// Replacing a folder where two names cannot be exchanged: on an overlay, as in a container, and on
// a network file system.

#include <sched.h>
#include <sys/mount.h>
#include <sys/ptrace.h>

#include <fstream>
#include <sagebrush/data/import.hpp>
#include <sagebrush/io/detail/draft_folder.hpp>
#include <sagebrush/store/detail/embedding_folder.hpp>

#include "support/array_folder.hpp"
#include "support/failing_call.hpp"

namespace {

/// For child processes, which cannot use Catch2's macros.
void insist(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(sb::detail::text("it is not so that ", what));
}

/// Gives this process mounts of its own, which end with it.
bool enter_mount_namespace() {
  const std::string user = sb::detail::text("0 ", ::geteuid(), " 1");
  const std::string group = sb::detail::text("0 ", ::getegid(), " 1");
  const auto set = [](const char* file, const std::string& line) {
    return (std::ofstream(file) << line << std::flush).good();
  };
  return ::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("/proc/self/setgroups", "deny") &&
         set("/proc/self/uid_map", user) && set("/proc/self/gid_map", group);
}

/// A folder that starts with the contents of `lower`: an overlay on it, or else a copy.
class FolderOver {
 public:
  FolderOver(const test::fs::path& lower, bool overlay) {
    if (!overlay) {
      test::fs::copy(lower, path(), test::fs::copy_options::recursive);
      return;
    }
    for (const char* name : {"upper", "work", "merged"}) test::fs::create_directory(dir_ / name);
    const std::string options = sb::detail::text(
        "userxattr,lowerdir=", lower, ",upperdir=", dir_ / "upper", ",workdir=", dir_ / "work");
    is_mounted_ = ::mount("overlay", path().c_str(), "overlay", 0, options.c_str()) == 0;
  }
  FolderOver(const FolderOver&) = delete;
  FolderOver& operator=(const FolderOver&) = delete;
  ~FolderOver() {
    if (is_mounted_) ::umount2(path().c_str(), MNT_DETACH);
  }

  test::fs::path path() const { return dir_ / "merged"; }

 private:
  test::TempDir dir_;
  bool is_mounted_ = false;
};

/// Whether this process can mount an overlay on which a lower folder cannot be renamed.
bool can_mount_overlay() {
  return test::ChildProcess([] {
           if (!enter_mount_namespace()) return false;
           const test::TempDir lower;
           test::fs::create_directory(lower / "a");
           const FolderOver top(lower.path(), true);
           std::error_code error;
           test::fs::rename(top.path() / "a", top.path() / "b", error);
           return error.value() == EXDEV && test::fs::remove(top.path() / "a") &&
                  test::fs::create_directory(top.path() / "a");
         })
      .succeeds();
}

/// Runs `body` in a child, which is stopped at the `stop`-th entry to or exit from a system call
/// after it calls its argument. `act` then gets its id, and must end it or let it go on. False if
/// it ends before that.
template <class Body, class Act>
bool acts_at_stop(std::size_t stop, const Body& body, const Act& act) {
  const pid_t child = ::fork();
  insist(child >= 0, "fork works");
  if (child == 0) {
    try {
      body([] {
        if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) std::raise(SIGSTOP);
      });
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in a traced process: %s\n", error.what());
    }
    ::_exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  for (; stop != 0 && WIFSTOPPED(status); --stop) {
    ::ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    ::waitpid(child, &status, 0);
  }
  if (!WIFSTOPPED(status)) return false;
  act(child);
  ::waitpid(child, &status, 0);
  return true;
}

template <class Body>
bool is_killed_at_stop(std::size_t stop, const Body& body) {
  return acts_at_stop(stop, body, [](pid_t child) { ::kill(child, SIGKILL); });
}

/// A dataset whose features are all 1 in `lower/out`, and one whose features are all 2.
struct Replacement {
  Replacement() {
    const test::ArrayFolder ones(std::vector<float>(10, 1), {1}, std::vector<sb::Label>(10));
    // With more files than the new one has.
    sb::import_dataset(ones.path(), lower / "out", {.order = sb::NodeOrder::rcm});
  }

  /// The features' value, or 0 if the folder does not open.
  static float value_in(const test::fs::path& folder) {
    std::optional<sb::Dataset> dataset;
    test::error_of([&] { dataset = sb::Dataset::open(folder); });
    if (!dataset) return 0;
    insist(sb::detail::has_manifest(folder), "what opens has a manifest");
    const float value = dataset->features().gather<float>(std::vector<sb::NodeId>{0}).at(0);
    insist(test::fs::exists(folder / sb::detail::positions_name) == (value == 1),
           "the files are of one dataset");
    return value;
  }

  test::TempDir lower;
  test::ArrayFolder twos{std::vector<float>(10, 2), {1}, std::vector<sb::Label>(10)};
};

}  // namespace

TEST_CASE("Import replaces a folder in an overlay's lower layer") {
  SKIP_IF(!can_mount_overlay(), "this process may not mount an overlay");
  const Replacement r;
  test::fs::create_directory(r.lower / "empty");
  test::fs::create_directory(r.lower / "killed.partial");
  test::write_file(r.lower / "killed.partial/features.npy", "half");
  test::ChildProcess child([&] {
    insist(enter_mount_namespace(), "there is a namespace");
    const FolderOver top(r.lower.path(), true);
    const auto import_to = [&](const char* name, bool overwrite) {
      sb::import_dataset(r.twos.path(), top.path() / name, {.overwrite = overwrite});
    };
    insist(test::lacking(test::error_of([&] { import_to("out", false); }), {"--force"}).empty(),
           "it asks for --force");
    insist(Replacement::value_in(top.path() / "out") == 1, "the old dataset stays");
    for (const char* name : {"out", "out", "empty", "killed"}) {
      import_to(name, true);
      insist(Replacement::value_in(top.path() / name) == 2, "the new dataset is in place");
    }
    return test::count_entries(top.path()) == 3;
  });
  CHECK(child.succeeds());
}

TEST_CASE("An embedding table replaces one in an overlay's lower layer") {
  SKIP_IF(!can_mount_overlay(), "this process may not mount an overlay");
  const auto save = [](const test::fs::path& path, std::uint64_t steps) {
    sb::detail::EmbeddingWriter writer(path, {.rows = 1, .width = 1, .steps = steps});
    const std::array<float, 3> record{};
    writer.write(0, {record.data(), 1, record.size()});
    writer.commit();
  };
  const test::TempDir lower;
  save(lower / "table", 1);
  test::ChildProcess child([&] {
    insist(enter_mount_namespace(), "there is a namespace");
    const FolderOver top(lower.path(), true);
    save(top.path() / "table", 2);
    return sb::detail::EmbeddingReader(top.path() / "table").header().steps == 2;
  });
  CHECK(child.succeeds());
}

TEST_CASE("A kill at any point of replacing a folder leaves the old dataset or the new") {
  const bool overlay = GENERATE(false, true);
  SKIP_IF(overlay && !can_mount_overlay(), "this process may not mount an overlay");
  SKIP_IF(!overlay && !test::can_make_calls_fail(), "system calls cannot be made to fail here");
  SKIP_IF(!is_killed_at_stop(0, [](const auto& start) { start(); }), "ptrace is not allowed");
  const Replacement r;
  const test::TempDir made;
  sb::import_dataset(r.twos.path(), made / "new");

  test::ChildProcess child([&] {
    insist(overlay ? enter_mount_namespace() : test::make_call_fail(SYS_renameat2, EINVAL),
           "names cannot be exchanged");
    std::size_t gaps = 0;
    for (std::size_t next = 0, passes = 1;;) {
      const std::size_t stop = 2 * next++;
      const FolderOver top(r.lower.path(), overlay);
      const test::fs::path out = sb::detail::resolved(top.path() / "out");
      const bool killed = is_killed_at_stop(stop, [&](const auto& start) {
        sb::detail::DraftFolder folder(out, sb::detail::prepared_folder, true);
        test::fs::copy(made / "new", folder.draft());
        start();
        folder.commit();
      });
      const float found = Replacement::value_in(out);
      if (!killed) {
        insist(found == 2 && test::count_entries(top.path()) == 1, "only the new one is left");
        if (gaps != 0) return true;
        // The allocator's system calls vary, so a pass may step over a gap that is one call wide.
        insist(passes++ < 3, "some kill falls between the old folder and the new");
        next = 0;
        continue;
      }
      if (found == 0) {
        ++gaps;
        const std::string error = test::error_of([&] { sb::Dataset::open(out / ""); });
        insist(test::lacking(error, {"out.partial.ready"}).empty(), "the error names the new one");
      }
      // The next writer completes the replacement, even if it then fails.
      sb::detail::DraftFolder(out, sb::detail::prepared_folder, true).draft();
      insist(Replacement::value_in(out) == (found == 0 ? 2 : found), "a dataset is in place");
      insist(test::count_entries(top.path()) == 1, "nothing else is left");
    }
  });
  CHECK(child.succeeds());
}

TEST_CASE("The old folder stays if another writer deletes the ready one, at any point") {
  SKIP_IF(!test::can_make_calls_fail(), "system calls cannot be made to fail here");
  SKIP_IF(!is_killed_at_stop(0, [](const auto& start) { start(); }), "ptrace is not allowed");
  const bool keeps_its_name = GENERATE(false, true);
  const Replacement r;
  const test::TempDir made;
  sb::import_dataset(r.twos.path(), made / "new");

  test::ChildProcess child([&] {
    insist(test::make_call_fail(SYS_renameat2, EINVAL), "names cannot be exchanged");
    std::size_t refusals = 0;
    for (std::size_t stop = 0;; stop += 2) {
      const FolderOver top(r.lower.path(), false);
      const test::fs::path out = sb::detail::resolved(top.path() / "out");
      const auto write = [&](const auto& start) {
        sb::detail::DraftFolder folder(out, sb::detail::prepared_folder, true);
        test::fs::copy(made / "new", folder.draft());
        start();
        test::error_of([&] { folder.commit(); });
      };
      const auto interfere = [&](pid_t writer) {
        const test::fs::path ready = top.path() / "out.partial.ready";
        if (test::fs::remove_all(ready) != 0 && keeps_its_name) test::fs::create_directory(ready);
        ::ptrace(PTRACE_DETACH, writer, nullptr, nullptr);
      };
      if (!acts_at_stop(stop, write, interfere)) return refusals != 0;
      const float found = Replacement::value_in(out);
      insist(found != 0, "a dataset is in place");
      if (found == 1) ++refusals;
    }
  });
  CHECK(child.succeeds());
}

TEST_CASE("A ready folder in an overlay's lower layer is put in place") {
  SKIP_IF(!can_mount_overlay(), "this process may not mount an overlay");
  const Replacement r;
  test::fs::rename(r.lower / "out", r.lower / "out.partial.ready");
  test::ChildProcess child([&] {
    insist(enter_mount_namespace(), "there is a namespace");
    const FolderOver top(r.lower.path(), true);
    const test::fs::path out = sb::detail::resolved(top.path() / "out");
    sb::detail::DraftFolder(out, sb::detail::prepared_folder, true).draft();
    return Replacement::value_in(out) == 1 && test::count_entries(top.path()) == 1;
  });
  CHECK(child.succeeds());
}

TEST_CASE("A writer stops at once if it could not move the old folder aside") {
  const Replacement r;
  test::fs::create_directory(r.lower / "out.partial.partial");
  test::write_file(r.lower / "out.partial.partial/.nfs0001", "");
  CHECK_FAILS(sb::detail::DraftFolder(r.lower / "out", sb::detail::prepared_folder, true),
              "out.partial.partial", "cannot remove");
  CHECK(test::count_entries(r.lower.path()) == 2);
}

TEST_CASE("A replacement that was cut short spares other people's files") {
  const Replacement r;
  const test::fs::path ready = r.lower / "plain.partial.ready";
  test::fs::rename(r.lower / "out", ready);
  CHECK_FAILS(sb::import_dataset(ready, r.lower / "plain"), "would replace the source");
  CHECK_FAILS(sb::import_dataset(r.twos.path(), ready), "marks an unfinished folder");
  test::fs::copy(r.twos.path(), r.lower / "plain");
  CHECK_FAILS(sb::import_dataset(r.twos.path(), r.lower / "plain", {.overwrite = true}),
              "edge_index.npy", "did not write this");
  CHECK(test::count_entries(r.lower / "plain") == test::count_entries(r.twos.path()));
  CHECK(Replacement::value_in(ready) == 1);
}

#include <optional>
#include <sagebrush/io/detail/draft_folder.hpp>
#include <sagebrush/io/detail/scratch_file.hpp>
#include <sagebrush/io/output_claim.hpp>

#include "support/check.hpp"
#include "support/child_process.hpp"
#include "support/files.hpp"

namespace {

void replace_with(const test::fs::path& path, std::string_view contents) {
  sb::detail::AtomicFile(path).commit(std::as_bytes(std::span(contents)));
}

}  // namespace

TEST_CASE("A claim on an output lasts through its saves, under every spelling") {
  const test::TempDir dir;
  test::fs::create_directory(dir / "sub");
  test::fs::create_directory_symlink(dir.path(), dir / "link");
  std::optional<sb::OutputClaim> claim(dir / "model");
  for (const char* name : {"model", "sub/../model", "link/model"}) {
    CHECK_FAILS(sb::OutputClaim(dir / name), name, "another run");
    replace_with(dir / "model", name);
  }
  const sb::OutputClaim other_name(dir / "model2");
  const sb::OutputClaim other_folder(dir / "sub/model");
  claim.reset();
  claim.emplace(dir / "model");
  CHECK(test::read_file(dir / "model") == "link/model");
  CHECK(test::count_entries(dir.path()) == 3);
  CHECK_FAILS(sb::OutputClaim(dir / "absent/model"), "absent/model", "check the path");
  CHECK_FAILS(sb::OutputClaim(dir / "sub"), "a folder");
}

TEST_CASE("A claim dies with its process, and the next one removes the draft") {
  const test::TempDir dir;
  const test::SharedCounter ready;
  test::ChildProcess child([&] {
    const sb::OutputClaim claim(dir / "model");
    const sb::detail::AtomicFile draft(dir / "model");
    ++*ready;
    return ::pause() == 0;
  });
  REQUIRE(ready.reaches(1));
  CHECK_FAILS(sb::OutputClaim(dir / "model"), "another run");
  CHECK(child.kill());
  const sb::OutputClaim claim(dir / "model");
  CHECK(test::count_entries(dir.path()) == 0);
}

TEST_CASE("A draft that is a hard link is not written through") {
  const test::TempDir dir;
  test::fs::create_hard_link(test::write_file(dir / "precious", "old"), dir / "out.partial");
  replace_with(dir / "out", "new");
  CHECK(test::read_file(dir / "precious") == "old");
  CHECK(test::read_file(dir / "out") == "new");
}

TEST_CASE("A signal handler can remove every draft, and removes nothing else") {
  const test::TempDir dir;
  test::ChildProcess child([&] {
    static constexpr std::array<std::string_view, 2> names = {"manifest", "rows"};
    const sb::detail::DraftFolder folder(dir / "folder", {names, "magic", "a test", "rows"}, false);
    replace_with(folder.draft() / "manifest", "magic");
    const sb::detail::AtomicFile rows(folder.draft() / "rows");
    const sb::detail::AtomicFile file(dir / "file");
    sb::detail::AtomicFile done(dir / "done");
    done.commit({});
    test::write_file(dir / "done.partial", "the next writer's");
    std::signal(SIGTERM, [](int signal) {
      if (sb::detail::Leftovers::remove_all(signal)) ::_exit(0);
    });
    {
      const sb::detail::Leftovers::Hold hold;
      std::raise(SIGTERM);
      test::write_file(dir / "held", "The signal waits for this.");
    }
    return false;
  });
  CHECK(child.succeeds());
  CHECK(test::count_entries(dir.path()) == 3);
  CHECK(test::fs::exists(dir / "held"));
  CHECK(test::fs::exists(dir / "done"));
  CHECK(test::fs::exists(dir / "done.partial"));
}

TEST_CASE("The next writer of a folder removes the old one that a killed writer set aside") {
  static constexpr std::array<std::string_view, 1> names = {"manifest"};
  const sb::detail::FolderKind kind{names, "magic", "a test", "rows"};
  const test::TempDir dir;
  test::fs::create_directory(dir / "out.partial.partial");
  test::write_file(dir / "out.partial.partial/manifest", "magic");
  sb::detail::DraftFolder(dir / "out", kind, false).commit();
  CHECK(test::count_entries(dir.path()) == 1);
  CHECK_FAILS(sb::detail::DraftFolder(dir / "new.partial", kind, false), "unfinished folder");
}

TEST_CASE("A folder may not replace a source that lies in it, by any chain of links") {
  const test::TempDir dir;
  for (const char* name : {"out", "out.partial", "source", "other"})
    test::fs::create_directory(dir / name);
  const auto check = [&](const char* input) {
    sb::detail::check_folder_spares(sb::detail::resolved(dir / "out"), dir / input);
  };
  test::write_file(dir / "other/labels", "");
  test::fs::create_symlink("../other/labels", dir / "out/labels");
  test::fs::create_symlink("../other/labels", dir / "source/safe");
  test::fs::create_directory_symlink("out", dir / "alias");
  for (const char* input : {".", "source", "source/safe", "other/labels"}) check(input);
  test::fs::create_symlink("../alias/labels", dir / "source/through");
  for (const char* input :
       {"out", "alias/", "other/../out/labels", "out.partial/edges", "source/through", "source"})
    CHECK_FAILS(check(input), "would replace the source", input);
}

TEST_CASE("A scratch folder is checked for its path and its room") {
  const test::TempDir dir;
  sb::detail::check_scratch(dir.path(), 1000, "evaluation");
  CHECK(test::count_entries(dir.path()) == 0);
  CHECK_FAILS(sb::detail::check_scratch(dir / "absent", 0, "evaluation"), "absent", "No such file",
              "evaluation", "--scratch");
  CHECK_FAILS(sb::detail::check_scratch(test::write_file(dir / "file", ""), 0, "evaluation"),
              "file", "Not a directory");
  CHECK_FAILS(sb::detail::check_scratch(dir.path(), std::size_t{1} << 62U, "evaluation"),
              dir.path().native(), "evaluation needs", "free; make room");
}

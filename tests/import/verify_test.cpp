#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/import.hpp>
#include <sagebrush/data/verify.hpp>
#include <sagebrush/import/detail/checksums.hpp>
#include <string>

#include "support/toy_dataset.hpp"

TEST_CASE("Verifying names each file of a prepared dataset that has changed") {
  const test::ToyDataset source;
  const test::TempDir dir;
  const test::fs::path out = dir / "out";
  sb::import_dataset(source.path(), out, {.order = sb::NodeOrder::bfs, .dtype = sb::DType::int8});
  CHECK(sb::verify_dataset(out) == test::count_entries(out) - 1);
  for (const auto& entry : test::fs::directory_iterator(out)) {
    const std::string name = entry.path().filename();
    if (name == "manifest.txt") continue;
    const std::string good = test::read_file(entry.path());
    test::patch_file(entry.path(), good.size() - 1,
                     std::string(1, static_cast<char>(~good.back())));
    CHECK_FAILS(sb::verify_dataset(out), "out: " + name + " does not match its checksum; copy");
    test::write_file(entry.path(), good);
  }
  test::fs::remove(out / "val_idx.npy");
  test::fs::resize_file(out / "labels.npy", 10);
  CHECK_FAILS(sb::verify_dataset(out), "labels.npy has 10 bytes", "val_idx.npy is missing");
  CHECK_FAILS(sb::verify_dataset(source.path()), "no checksums", "import");
}

TEST_CASE("A manifest lists CRC-32 as other tools give it, and only within its folder") {
  const test::TempDir dir;
  test::write_file(dir / "a", "123456789");
  sb::detail::seal_dataset(dir.path(), {}, [](std::size_t, std::size_t) {});
  const std::string start = "nodes 0\nedges 0\norder original\nscaled no\n";
  const std::string whole =
      "sagebrush-dataset 3\n" + start + "task unknown\nfiles 1\nfile a\nbytes 9\ncrc32 cbf43926\n";
  CHECK(test::read_file(dir / "manifest.txt") == whole);

  const auto verify_with = [&](const std::string& lines) {
    test::write_file(dir / "manifest.txt", lines);
    return sb::verify_dataset(dir.path());
  };
  for (std::size_t size = 17; size < whole.size(); ++size)
    CHECK_FAILS(verify_with(whole.substr(0, size)), "manifest is damaged");
  CHECK_FAILS(verify_with(std::string(whole).insert(whole.find("a\nbytes"), "../")), "damaged");
}

TEST_CASE("A large file's checksum is that of its bytes in one piece", "[threads]") {
  std::string bytes(sb::MiB(34) + 5, 'a');
  for (std::size_t at = 0; at < bytes.size(); at += 99'991) bytes[at] = static_cast<char>(at);
  const test::TempDir dir;
  test::write_file(dir / "a", bytes);
  std::size_t heard = 0;
  sb::detail::seal_dataset(dir.path(), {}, [&](std::size_t done, std::size_t) { heard = done; });
  CHECK(heard == bytes.size());
  CHECK(
      sb::detail::ManifestParser(sb::detail::File(dir / "manifest.txt")).parse().files.at(0).crc ==
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sagebrush/core/error.hpp>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "process.hpp"
#include "synthetic.hpp"

namespace bench {

using sb::detail::text;

/// Joins the parts, and splits them at spaces.
template <class... Parts>
Words words(const Parts&... parts) {
  std::istringstream all(text(parts...));
  return {std::istream_iterator<std::string>(all), {}};
}

/// What `sagebrush train --json` printed.
class Run {
 public:
  explicit Run(const Words& lines) {
    for (const std::string& line : lines) lines_.push_back(nlohmann::json::parse(line));
    if (lines_.empty()) sb::detail::fail("the program printed nothing; is it sagebrush?");
  }

  double operator[](const char* key) const { return lines_.back().at(key); }
  std::size_t epochs() const { return lines_.size() - 1; }
  double in_epoch(std::size_t epoch, const char* key) const { return lines_.at(epoch).at(key); }
  double peak_mib() const { return (*this)["peak_rss_bytes"] / 0x1p20; }

  /// A step's input rows.
  double rows_read() const { return lines_.back().at("rows").at(0); }

  /// A step's output rows, over all layers.
  double rows_computed() const { return sum(lines_.back().at("rows")) - rows_read(); }

  /// By all ranks, in the whole run.
  double bytes_sent() const {
    double bytes = 0;
    for (const auto& rank : lines_.back().value("bytes_sent", nlohmann::json())) bytes += sum(rank);
    return bytes;
  }

 private:
  static double sum(const nlohmann::json& numbers) {
    double total = 0;
    for (const auto& number : numbers) total += number.get<double>();
    return total;
  }

  std::vector<nlohmann::json> lines_;
};

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

/// The program, and one dataset at a time in a new folder, which is removed at the end.
class Bench {
 public:
  Bench(std::string program, const std::filesystem::path& parent) : program_(std::move(program)) {
    std::string name = parent / "bench-data-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), text(parent, ": cannot write there"));
    scratch_ = name;
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    std::error_code ignored;
    std::filesystem::remove_all(scratch_, ignored);
  }

  std::string file(const char* name) const { return scratch_ / name; }

  /// Writes and imports the dataset that later runs train on.
  void generate(const Synthetic& data) const {
    std::filesystem::remove_all(file("dataset"));
    write_dataset(file("raw"), data);
    run({program_, "import", file("raw"), file("dataset"), "--undirected"}, scratch_);
    std::filesystem::remove_all(file("raw"));
  }

  Run train(const Words& flags, int ranks = 1) const {
    Words command = Words{program_, "train", file("dataset"), "--json"} + flags;
    if (ranks > 1) {  // These let Open MPI run in a container, and on fewer cores than ranks.
      command = words("mpirun --allow-run-as-root --oversubscribe --bind-to none",
                      " --mca mpi_yield_when_idle 1 --mca pml ob1 -n ", ranks) +
                command;
    }
    return Run(run(command, scratch_));
  }

 private:
  std::string program_;
  std::filesystem::path scratch_;
};

}  // namespace bench

// The headline chart, drawn from the manual's table so that its figures stand once.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <sstream>
#include <string>

#include "figure.hpp"
#include "suite.hpp"

namespace bench {
namespace {

/// Those of a row of a Markdown table, without their marks of code and emphasis.
Words cells_of(std::string line) {
  if (!line.starts_with('|')) return {};
  std::erase_if(line, [](char c) { return c == '`' || c == '*'; });
  std::istringstream row(line.substr(1));
  Words cells;
  for (std::string cell; std::getline(row >> std::ws, cell, '|');)
    cells.push_back(cell.substr(0, cell.find_last_not_of(' ') + 1));
  return cells;
}

/// The number that a cell starts with. Infinite if it has none.
double number_in(std::string cell) {
  std::erase(cell, ',');
  const double number = std::strtod(cell.c_str(), nullptr);
  return number > 0 ? number : std::numeric_limits<double>::infinity();
}

/// The end of `heads` if there is none.
std::size_t column(const Words& heads, const char* name) {
  return static_cast<std::size_t>(std::find(heads.begin(), heads.end(), name) - heads.begin());
}

bool heads_the_workloads(const std::string& line) {
  const Words heads = cells_of(line);
  return column(heads, "Workload") == 0 && column(heads, "Features") == 1 &&
         column(heads, "Sagebrush") + 1 < column(heads, "Ratio") &&
         column(heads, "Ratio") < heads.size();
}

}  // namespace

std::string speed_chart(const std::filesystem::path& page) {
  const Words lines = lines_of(page);
  auto line = std::find_if(lines.begin(), lines.end(), heads_the_workloads);
  if (lines.end() - line < 3) {
    sb::detail::fail(page, ": no table of workloads; it needs the columns Workload and Features, ",
                     "and later Sagebrush, the peers and Ratio");
  }
  const Words heads = cells_of(*line);
  const std::size_t ours = column(heads, "Sagebrush");
  const std::size_t last = column(heads, "Ratio");
  report::BarChart chart{.title = "A training step, beside the fastest peer",
                         .label = "Times as fast",
                         .series = {{"features in memory"}, {"features on disk"}},
                         .stacked = true,
                         .width = 720};
  for (line += 2; line != lines.end() && line->starts_with('|'); ++line) {
    Words cells = cells_of(*line);
    cells.resize(heads.size());
    std::size_t peer = ours + 1;
    for (std::size_t i = peer; i < last; ++i) {
      if (number_in(cells[i]) < number_in(cells[peer])) peer = i;
    }
    const double ratio = number_in(cells[last]);
    if (std::isinf(ratio) || std::isinf(number_in(cells[peer])))
      sb::detail::fail(page, ": the row of ", cells[0], " needs a peer's time and a ratio");
    chart.rows.push_back(text(cells[0], ", ", cells[1], ", beside ", heads[peer]));
    const bool on_disk = cells[0].ends_with("-disk");
    chart.series[0].values.push_back(on_disk ? std::nan("") : ratio);
    chart.series[1].values.push_back(on_disk ? ratio : std::nan(""));
  }
  return svg(chart);
}

}  // namespace bench

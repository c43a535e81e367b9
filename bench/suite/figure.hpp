#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <sagebrush/core/error.hpp>
#include <sagebrush/report/detail/chart.hpp>
#include <string>

namespace bench {

namespace report = sagebrush::detail::report;

inline void print(const report::LineChart& chart) {
  std::printf("\n%s: (%s, %s)\n", chart.title.c_str(), chart.x.label.c_str(),
              chart.y.label.c_str());
  for (const report::Line& line : chart.lines) {
    std::printf("  %-26s", line.name.c_str());
    for (const report::Point& point : line.points)
      std::printf(" (%s, %s)", report::rounded(point.x).c_str(), report::rounded(point.y).c_str());
    std::printf("\n");
  }
}

inline void print(const report::BarChart& chart) {
  std::printf("\n%s: %s\n  %-26s", chart.title.c_str(), chart.label.c_str(), "");
  for (const report::Bars& bars : chart.series) std::printf("%20s", bars.name.c_str());
  for (std::size_t row = 0; row < chart.rows.size(); ++row) {
    std::printf("\n  %-26s", chart.rows[row].c_str());
    for (const report::Bars& bars : chart.series)
      std::printf("%20s", report::rounded(bars.values.at(row)).c_str());
  }
  std::printf("\n");
}

/// Prints the charts' numbers, and returns one SVG that has them side by side.
template <class Chart>
std::string figure(std::initializer_list<Chart> charts) {
  constexpr double page = 880;
  const double width = page / static_cast<double>(charts.size());
  std::string panels;
  double left = 0;
  double height = 0;
  for (Chart chart : charts) {
    print(chart);
    chart.width = width;
    const std::string panel = svg(chart);
    height = std::max(height, std::stod(panel.substr(panel.find("height='") + 8)));
    panels += sagebrush::detail::text("<g transform='translate(", left, ")'>\n", panel, "</g>\n");
    left += width;
  }
  return sagebrush::detail::text("<svg xmlns='http://www.w3.org/2000/svg' width='", page,
                                 "' height='", height, "' viewBox='0 0 ", page, " ", height, "'>\n",
                                 panels, "</svg>\n");
}

}  // namespace bench

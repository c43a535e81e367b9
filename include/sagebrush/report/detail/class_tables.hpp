#pragma once

// The rows of the tables of classes in a report.

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/report/detail/format.hpp"
#include "sagebrush/train/evaluation.hpp"

namespace sagebrush::detail::report {

/// Those that occur or are predicted, in order. Beyond `most`, only the commonest.
inline std::vector<std::size_t> classes_to_show(const Evaluation& scores, std::size_t most) {
  std::vector<std::size_t> shown;
  for (std::size_t k = 0; k < scores.classes.size(); ++k) {
    if (scores.classes[k].nodes + scores.classes[k].predicted != 0) shown.push_back(k);
  }
  const auto nodes = [&](std::size_t k) { return scores.classes[k].nodes; };
  std::sort(shown.begin(), shown.end(), [&](std::size_t a, std::size_t b) {
    return nodes(a) != nodes(b) ? nodes(a) > nodes(b) : a < b;
  });
  shown.resize(std::min(shown.size(), most));
  std::sort(shown.begin(), shown.end());
  return shown;
}

[[gnu::cold]] inline std::string class_rows(const Evaluation& scores, const Schema& schema,
                                            const std::vector<std::size_t>& shown) {
  std::string rows =
      "<tr><th></th><th>nodes</th><th>predicted</th><th>precision</th><th>recall</th><th>F1</th>";
  for (const std::size_t k : shown) {
    const ClassCounts& counts = scores.classes[k];
    rows += text("</tr>\n<tr><td>", escaped(class_name(schema, k)), "</td><td>", counts.nodes,
                 "</td><td>", counts.predicted, "</td>");
    for (const double share : {counts.precision(), counts.recall(), counts.f1()})
      append(rows, {"<td>", decimal(100 * share, 1), "%</td>"});
  }
  return rows + "</tr>\n";
}

/// Each cell is shaded by its share of the true class.
[[gnu::cold]] inline std::string confusion_rows(const Evaluation& scores, const Schema& schema,
                                                const std::vector<std::size_t>& shown) {
  std::string rows = "<tr><th>true \\ predicted</th>";
  for (const std::size_t k : shown) append(rows, {"<th>", escaped(class_name(schema, k)), "</th>"});
  for (const std::size_t truth : shown) {
    append(rows, {"</tr>\n<tr><td>", escaped(class_name(schema, truth)), "</td>"});
    const std::size_t nodes = std::max<std::size_t>(scores.classes[truth].nodes, 1);
    for (const std::size_t predicted : shown) {
      const std::size_t count = scores.confusion[(truth * scores.classes.size()) + predicted];
      rows += text("<td style='background:rgb(47 116 192/", 50 * count / nodes, "%)'>",
                   count == 0 ? "" : std::to_string(count), "</td>");
    }
  }
  return rows + "</tr>\n";
}

}  // namespace sagebrush::detail::report

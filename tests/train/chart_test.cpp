#include <limits>
#include <sagebrush/report/detail/chart.hpp>

#include "support/check.hpp"

namespace {

namespace charts = sb::detail::report;

/// An attribute of the element that ends with `ending`, as a reader would measure it.
double measure(const std::string& svg, const std::string& ending, const std::string& attribute) {
  const std::size_t end = svg.find(ending);
  REQUIRE(end != std::string::npos);
  const std::string key = " " + attribute + "='";
  return std::stod(svg.substr(svg.rfind(key, end) + key.size(), 12));
}

}  // namespace

TEST_CASE("A chart puts a point where the labels of its axes say") {
  const std::string svg = charts::svg(charts::LineChart{
      .y = {.log = true},
      .lines = {{.points = {{3, 0.1}, {4.5, 20}, {5, -1}, {9, 1e4}}, .markers = true}}});
  const auto at = [&](const char* label, const char* axis) {
    return measure(svg, sb::detail::text(">", label, "</text>"), axis);
  };
  CHECK(std::abs(measure(svg, "4.5: 20<", "cx") - ((at("4", "x") + at("5", "x")) / 2)) < 0.2);
  const double decade = at("100", "y") - at("10", "y");
  CHECK(decade < -20);
  CHECK(std::abs(at("10k", "y") - at("10", "y") - (3 * decade)) < 0.5);
  const double baseline = 4;  // A label's, below its line.
  CHECK(std::abs(measure(svg, "4.5: 20<", "cy") + baseline - at("10", "y") - (0.30103 * decade)) <
        0.3);
  CHECK(svg.find("5: -1") == std::string::npos);
}

TEST_CASE("Bars are as long as their values, side by side or end to end") {
  const bool stacked = GENERATE(false, true);
  const std::string svg = charts::svg(charts::BarChart{
      .rows = {"row"}, .series = {{"a", {30}}, {"b", {10}}, {"none", {}}}, .stacked = stacked});
  const double width = measure(svg, "a: 30<", "width");
  CHECK(std::abs((width / measure(svg, "b: 10<", "width")) - 3) < 0.01);
  CHECK(std::abs(measure(svg, "b: 10<", "x") - measure(svg, "a: 30<", "x") -
                 (stacked ? width : 0)) < 0.2);
}

TEST_CASE("A chart of nothing, of one value or of extremes has only finite coordinates") {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  for (const double a : {0.0, -2.0, 1e-290, 1e299, infinite, std::nan("")}) {
    for (const double b : {a, 1.0, -1e299}) {
      for (const bool log : {false, true}) {
        const std::string svg =
            charts::svg(charts::LineChart{.x = {.log = log},
                                          .y = {.log = log},
                                          .lines = {{.points = {{a, a}, {b, b}}}, {}}}) +
            charts::svg(charts::BarChart{.rows = {"a", "b"}, .series = {{"", {a, b}}}});
        INFO(a << " " << b << " " << log);
        CHECK((svg.find("nan") == std::string::npos && svg.find("inf") == std::string::npos));
      }
    }
  }
}

TEST_CASE("Markup and malformed bytes stay text") {
  CHECK(charts::escaped("<a b='&'\">") == "&#60;a b=&#39;&#38;&#39;&#34;&#62;");
  CHECK(charts::escaped("é 脳 🧠") == "é 脳 🧠");
  // A control, a stray continuation, an overlong '<', a surrogate, and a character cut short.
  for (const char* const bad : {"\x01", "\x80", "\xC0\xBC", "\xED\xA0\x80", "\xE8\x84"}) {
    std::string expected;
    for (const char* byte = bad; *byte != '\0'; ++byte) expected += "&#65533;";
    CHECK(charts::escaped(bad) == expected);
  }
}

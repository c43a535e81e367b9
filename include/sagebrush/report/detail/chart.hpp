#pragma once

// Line and bar charts as SVG, which stands alone or inside a page, and follows the reader's light
// or dark theme. All text is escaped. It needs only the standard library.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/report/detail/format.hpp"

namespace sagebrush::detail::report {

/// A colour beside the eight: that of the text.
inline constexpr int ink = -2;

struct Axis {
  std::string label{};
  bool log = false;
  bool from_zero = false;
  bool whole = false;           ///< Whether ticks fall only on whole numbers.
  std::vector<double> ticks{};  ///< In place of round numbers.
};

struct Point {
  double x = 0;
  double y = 0;
};

/// A point that is not finite, or not positive on a log axis, is left out.
struct Line {
  std::string name{};  ///< With none, it is not in the legend.
  std::vector<Point> points{};
  bool markers = false;
  bool dashed = false;
  bool faint = false;   ///< For the noise behind a trend.
  bool filled = false;  ///< Down to the axis, over the lines before it. Stack them tallest first.
  int colour = -1;      ///< One of eight, the last of which is grey. By default, its position.
};

struct LineChart {
  std::string title{};
  Axis x{};
  Axis y{};
  std::vector<Line> lines{};
  double width = 640;
  double height = 360;
};

struct Bars {
  std::string name{};
  std::vector<double> values{};  ///< One for each row. One that is not finite has no bar.
  int colour = -1;
};

/// Bars run to the right from 0, with their values at their ends.
struct BarChart {
  std::string title{};
  std::string label{};  ///< Of the values.
  std::vector<std::string> rows{};
  std::vector<Bars> series{};
  bool stacked = false;  ///< Whether a row's bars are end to end, or side by side.
  double width = 640;
  double height = 0;  ///< 0: as the rows need.
};

/// Places values on an axis, and chooses its ticks.
class Scale {
 public:
  /// With `pad`, it reaches out to the ticks beyond the values.
  Scale(const Axis& axis, std::vector<double> values, bool pad) : log_(axis.log) {
    values.insert(values.end(), axis.ticks.begin(), axis.ticks.end());
    if (axis.from_zero) values.push_back(0);
    std::erase_if(values, [&](double value) { return !shows(value); });
    if (values.empty()) values = {1};
    low_ = *std::min_element(values.begin(), values.end());
    high_ = *std::max_element(values.begin(), values.end());
    if (high_ - low_ <= 1e-9 * std::abs(high_)) {
      const double margin = low_ == 0 ? 1 : std::abs(low_) / 2;
      high_ += margin;
      if (low_ != 0) low_ -= margin;
    }
    if (!axis.ticks.empty()) {
      ticks_ = axis.ticks;
      std::erase_if(ticks_, [&](double tick) { return !shows(tick); });
    } else if (log_) {
      choose_log_ticks(pad);
    } else {
      choose_ticks(axis.whole, pad);
    }
  }

  bool shows(double value) const { return std::abs(value) < 1e300 && (!log_ || value > 1e-300); }
  const std::vector<double>& ticks() const { return ticks_; }

  /// 0 at the low end, and 1 at the high end.
  double share(double value) const {
    if (log_) return (std::log(value) - std::log(low_)) / (std::log(high_) - std::log(low_));
    return (value - low_) / (high_ - low_);
  }

  /// Such as "0.25", "40k" or "1.5M".
  std::string label(double tick) const {
    const double size = log_ ? tick : std::max(std::abs(low_), std::abs(high_));
    if (tick == 0 || size < 1e4 || size >= 1e15) return decimal(tick, size < 1e-6 ? 99 : 9);
    const auto thousands = static_cast<std::size_t>(std::log10(size) + 1e-9) / 3;
    return decimal(tick / std::pow(1e3, thousands), 6) + std::string_view(" kMGT")[thousands];
  }

 private:
  void choose_ticks(bool whole, bool pad) {
    const double rough = std::max((high_ - low_) / 6, whole ? 1 : 1e-300);
    double step = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {2.0, 2.5, 2.0}) step *= step < rough * (1 - 1e-9) ? factor : 1;
    if (pad) {
      low_ = std::floor((low_ / step) + 1e-9) * step;
      high_ = std::max(std::ceil((high_ / step) - 1e-9) * step, low_ + step);
    }
    const double first = std::ceil((low_ / step) - 1e-6);
    for (int i = 0; first + i <= (high_ / step) + 1e-6; ++i) ticks_.push_back((first + i) * step);
  }

  void choose_log_ticks(bool pad) {
    const auto first = static_cast<int>(std::floor(std::log10(low_)));
    const auto last = static_cast<int>(std::ceil(std::log10(high_)));
    const int stride = 1 + ((last - first) / 9);
    for (int power = first; power < last + stride; power += stride) {
      for (const double factor : {1.0, 2.0, 5.0}) {
        if (factor == 1 || last - first <= 3) ticks_.push_back(factor * std::pow(10, power));
      }
    }
    if (pad) {
      const auto above = std::upper_bound(ticks_.begin(), ticks_.end(), low_);
      const auto top = std::lower_bound(ticks_.begin(), ticks_.end(), high_);
      if (above != ticks_.begin()) low_ = *(above - 1);
      if (top != ticks_.end() && shows(*top)) high_ = *top;
    }
    std::erase_if(ticks_, [&](double tick) { return tick < low_ || tick > high_; });
  }

  bool log_;
  double low_ = 0;
  double high_ = 0;
  std::vector<double> ticks_;
};

/// An SVG in the making, with a title and a legend at its top.
class Canvas {
 public:
  static constexpr double margin = 14;

  Canvas(std::string_view title, double width) : title_(escaped(title)), width_(width) {
    if (title.empty()) return;
    text(margin, 24, title, "start", "title");
    top_ = 38;
  }

  /// A guess, since the font is the reader's.
  static double width_of(std::string_view words) {
    double width = 0;
    for (const char c : words) {
      const bool is_narrow = std::string_view(" '.,:fijlrt").find(c) != std::string_view::npos;
      width += is_narrow ? 4.1 : 7.4;
      if (c == 'm' || c == 'w' || c == 'M' || c == 'W') width += 3.5;
    }
    return width;
  }
  static std::string at(double coordinate) { return decimal(coordinate, 1); }

  static std::string colour(int chosen, std::size_t position) {
    if (chosen == ink) return "ink";
    return "c" + std::to_string((chosen < 0 ? position : static_cast<std::size_t>(chosen)) % 8);
  }

  /// The first free height.
  double top() const { return top_ + (legend_x_ > margin ? 22 : 0); }

  void add_key(std::string_view name, std::string_view classes, bool is_line) {
    if (name.empty()) return;
    if (legend_x_ > margin && legend_x_ + 20 + width_of(name) > width_) {
      legend_x_ = margin;
      top_ += 18;
    }
    if (is_line) {
      path("M" + at(legend_x_) + " " + at(top_ + 6) + "h15", classes);
    } else {
      box(legend_x_ + 4, top_ + 0.5, 11, 11, classes, "");
    }
    text(legend_x_ + 20, top_ + 10, name, "start");
    legend_x_ += 32 + width_of(name);
  }

  void text(double x, double y, std::string_view words, std::string_view anchor,
            std::string_view classes = "") {
    if (words.empty()) return;
    append(body_, {"<text x='", at(x), "' y='", at(y), "' text-anchor='", anchor, "' class='",
                   classes, "'>", escaped(words), "</text>\n"});
  }

  void upright_text(double x, double y, std::string_view words) {
    append(body_, {"<g transform='translate(", at(x), " ", at(y), ") rotate(-90)'>"});
    text(0, 0, words, "middle", "soft");
    body_ += "</g>\n";
  }

  void path(std::string_view steps, std::string_view classes) {
    append(body_, {"<path class='", classes, "' d='", steps, "'/>\n"});
  }

  void box(double x, double y, double width, double height, std::string_view classes,
           std::string_view tip) {
    append(body_, {"<rect class='", classes, "' x='", at(x), "' y='", at(y), "' width='", at(width),
                   "' height='", at(height), "' rx='2'>", tooltip(tip), "</rect>\n"});
  }

  void dot(double x, double y, std::string_view classes, std::string_view tip) {
    append(body_, {"<circle class='", classes, "' cx='", at(x), "' cy='", at(y), "' r='3'>",
                   tooltip(tip), "</circle>\n"});
  }

  std::string finish(double height) const {
    std::string out;
    append(out, {"<svg xmlns='http://www.w3.org/2000/svg' class='chart' role='img' aria-label='",
                 title_, "' width='", at(width_), "' height='", at(height), "' viewBox='0 0 ",
                 at(width_), " ", at(height), "'>\n<style>", style,
                 "</style>\n<rect class='paper' width='100%' height='100%' rx='8'/>\n", body_,
                 "</svg>\n"});
    return out;
  }

 private:
  static constexpr std::string_view style =
      ".chart{font:12px system-ui,sans-serif}.chart *{fill:currentColor}"
      ".chart text,.chart .ink{color:#24292f}.chart .title{font-size:14px;font-weight:600}"
      ".chart .soft{color:#656d76}.chart .paper{color:#fff}.chart .grid{color:#e6e9ed}"
      ".chart .line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round}"
      ".chart .grid,.chart .faint{stroke-width:1}.chart .faint{opacity:.45}"
      ".chart .dashed{stroke-dasharray:6 3}.chart .dashed,.chart .ink{stroke-width:1.5}"
      ".chart .c0{color:#2f74c0}.chart .c1{color:#e8833a}.chart .c2{color:#3d9970}"
      ".chart .c3{color:#d1495b}.chart .c4{color:#8e6bbf}.chart .c5{color:#d9b430}"
      ".chart .c6{color:#4cb5c4}.chart .c7{color:#98a1ab}"
      "@media(prefers-color-scheme:dark){.chart text,.chart .ink{color:#e2e7ec}.chart "
      ".soft{color:#939daa}"
      ".chart .paper{color:#181d24}.chart .grid{color:#2b323c}.chart .c0{color:#5a9be0}"
      ".chart .c2{color:#52b589}.chart .c3{color:#e56b7b}.chart .c4{color:#a788d4}"
      ".chart .c7{color:#6b7582}}";

  static std::string tooltip(std::string_view words) {
    return words.empty() ? "" : "<title>" + escaped(words) + "</title>";
  }

  std::string title_;
  double width_;
  double top_ = margin;
  double legend_x_ = margin;
  std::string body_;
};

/// The rectangle in which lines are drawn.
struct Frame {
  Scale across;
  Scale up;
  double left = 0;
  double right = 0;
  double top = 0;
  double bottom = 0;

  double x(double value) const { return left + (across.share(value) * (right - left)); }
  double y(double value) const { return bottom - (up.share(value) * (bottom - top)); }
};

inline std::string stroke_of(const Line& line) {
  return std::string(" line") + (line.dashed ? " dashed" : "") + (line.faint ? " faint" : "");
}

inline void draw(const Line& line, const std::string& colour, const Frame& frame, Canvas& canvas) {
  std::vector<Point> points = line.points;
  std::erase_if(points, [&](Point p) { return !frame.across.shows(p.x) || !frame.up.shows(p.y); });
  if (points.empty()) return;
  std::string steps;
  for (const Point& p : points)
    append(steps,
           {steps.empty() ? "M" : "L", Canvas::at(frame.x(p.x)), " ", Canvas::at(frame.y(p.y))});
  if (line.filled)
    append(steps, {"V", Canvas::at(frame.bottom), "H", Canvas::at(frame.x(points.front().x)), "Z"});
  canvas.path(steps, line.filled ? colour : colour + stroke_of(line));
  if (!line.markers && points.size() > 1) return;
  for (const Point& p : points)
    canvas.dot(frame.x(p.x), frame.y(p.y), colour, rounded(p.x) + ": " + rounded(p.y));
}

inline std::string svg(const LineChart& chart) {
  Canvas canvas(chart.title, chart.width);
  std::vector<double> xs;
  std::vector<double> ys;
  for (std::size_t i = 0; i < chart.lines.size(); ++i) {
    const Line& line = chart.lines[i];
    canvas.add_key(line.name, Canvas::colour(line.colour, i) + (line.filled ? "" : stroke_of(line)),
                   !line.filled);
    for (const Point& point : line.points) {
      xs.push_back(point.x);
      ys.push_back(point.y);
    }
  }
  Frame frame{Scale(chart.x, xs, false), Scale(chart.y, ys, true)};
  for (const double tick : frame.up.ticks())
    frame.left = std::max(frame.left, Canvas::width_of(frame.up.label(tick)));
  frame.left += Canvas::margin + (chart.y.label.empty() ? 8 : 28);
  frame.right = chart.width - 24;
  frame.top = canvas.top() + 8;
  frame.bottom = chart.height - (chart.x.label.empty() ? 30 : 48);

  for (const double tick : frame.up.ticks()) {
    canvas.path("M" + Canvas::at(frame.left) + " " + Canvas::at(frame.y(tick)) + "H" +
                    Canvas::at(frame.right),
                "line grid");
    canvas.text(frame.left - 8, frame.y(tick) + 4, frame.up.label(tick), "end", "soft");
  }
  for (const double tick : frame.across.ticks()) {
    canvas.path("M" + Canvas::at(frame.x(tick)) + " " + Canvas::at(frame.bottom) + "v5",
                "line grid");
    canvas.text(frame.x(tick), frame.bottom + 18, frame.across.label(tick), "middle", "soft");
  }
  canvas.text((frame.left + frame.right) / 2, chart.height - 12, chart.x.label, "middle", "soft");
  canvas.upright_text(Canvas::margin + 9, (frame.top + frame.bottom) / 2, chart.y.label);
  for (std::size_t i = 0; i < chart.lines.size(); ++i)
    draw(chart.lines[i], Canvas::colour(chart.lines[i].colour, i), frame, canvas);
  return canvas.finish(chart.height);
}

/// Not a number where there is no bar.
inline double value_of(const Bars& bars, std::size_t row) {
  const bool has = row < bars.values.size() && bars.values[row] >= 0 && bars.values[row] < 1e300;
  return has ? bars.values[row] : std::numeric_limits<double>::quiet_NaN();
}

inline std::string tip_of(const BarChart& chart, const Bars& bars, std::size_t row) {
  return (bars.name.empty() ? chart.rows[row] : bars.name) + ": " + rounded(bars.values[row]);
}

inline double length_of(const BarChart& chart, std::size_t row) {
  double length = 0;
  for (const Bars& bars : chart.series) {
    const double value = value_of(bars, row);
    if (!std::isnan(value)) length = chart.stacked ? length + value : std::max(length, value);
  }
  return length;
}

inline std::string svg(const BarChart& chart) {
  Canvas canvas(chart.title, chart.width);
  for (std::size_t i = 0; i < chart.series.size(); ++i)
    canvas.add_key(chart.series[i].name, Canvas::colour(chart.series[i].colour, i), false);
  std::vector<double> lengths;
  double left = 0;
  for (std::size_t row = 0; row < chart.rows.size(); ++row) {
    lengths.push_back(length_of(chart, row));
    left = std::max(left, Canvas::width_of(chart.rows[row]));
  }
  left = std::min(left, chart.width / 2) + Canvas::margin + 8;
  const Scale scale({.from_zero = true}, lengths, false);
  const auto x = [&](double value) {
    return left + (scale.share(value) * (chart.width - 60 - left));
  };
  const double abreast =
      chart.stacked ? 1 : std::max(1.0, static_cast<double>(chart.series.size()));
  const double top = canvas.top() + 4;
  const double foot = chart.label.empty() ? 28 : 46;
  const double rows = std::max(1.0, static_cast<double>(chart.rows.size()));
  double bar = abreast == 1 ? 18 : 14;
  double pitch = (abreast * (bar + 1)) + 8;
  if (chart.height != 0) {
    pitch = std::max(chart.height - top - foot, 0.0) / rows;
    bar = std::min(bar, 0.7 * pitch / abreast);
  }
  const double bottom = top + (pitch * rows);

  for (const double tick : scale.ticks()) {
    canvas.path("M" + Canvas::at(x(tick)) + " " + Canvas::at(top) + "V" + Canvas::at(bottom),
                "line grid");
    canvas.text(x(tick), bottom + 16, scale.label(tick), "middle", "soft");
  }
  canvas.text((left + chart.width - 60) / 2, bottom + 34, chart.label, "middle", "soft");
  for (std::size_t row = 0; row < chart.rows.size(); ++row) {
    const double middle = top + (pitch * (static_cast<double>(row) + 0.5));
    double y = middle - (abreast * (bar + 1) / 2);
    canvas.text(left - 8, middle + 4, chart.rows[row], "end");
    const auto put_value = [&](double value) {
      canvas.text(x(value) + 6, y + (bar / 2) + 4, rounded(value), "start");
    };
    double start = 0;
    for (std::size_t i = 0; i < chart.series.size(); ++i) {
      const Bars& bars = chart.series[i];
      const double value = value_of(bars, row);
      if (i != 0 && !chart.stacked) y += bar + 1;
      if (std::isnan(value)) continue;
      canvas.box(x(start), y, x(value) - left, bar, Canvas::colour(bars.colour, i),
                 tip_of(chart, bars, row));
      if (chart.stacked) {
        start += value;
      } else {
        put_value(value);
      }
    }
    if (chart.stacked) put_value(start);
  }
  return canvas.finish(bottom + foot);
}

}  // namespace sagebrush::detail::report

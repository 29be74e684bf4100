#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/report/report.hpp"

namespace rfprint::report {
namespace {

using Kind = Figure::Kind;

constexpr double kFigureWidth = 780;
constexpr double kCharacterWidth = 6.7;  // An upper estimate in pixels, except for capital letters.
constexpr size_t kMaxLabelLength = 34;

/// The first colours are Okabe and Ito's colour-blind-safe palette.
std::string_view get_series_colour(size_t series_index) {
  constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7",
                                "#56b4e9", "#333333", "#b8a800", "#999999", "#882255",
                                "#44aa99", "#332288", "#8c510a", "#7fbc41", "#aa4499"};
  return kColours[series_index % kColours.size()];
}

/// Replaces the middle of a label longer than kMaxLabelLength bytes with an ellipsis.
std::string truncate_label(const std::string& label) {
  if (label.size() <= kMaxLabelLength) return label;
  const auto align_to_code_point = [&](size_t offset) {
    while (offset > 0 && (label[offset] & 0xC0) == 0x80) --offset;
    return offset;
  };
  return label.substr(0, align_to_code_point(kMaxLabelLength / 2)) + "…" +
         label.substr(align_to_code_point(label.size() - kMaxLabelLength / 2 + 2));
}

double estimate_label_width(const std::string& label) {
  double width = 0;
  for (const char c : truncate_label(label))
    width += c >= 'A' && c <= 'Z' ? 1.3 * kCharacterWidth : kCharacterWidth;
  return width;
}

double get_max_label_width(const std::vector<std::string>& labels) {
  double width = 0;
  for (const std::string& label : labels) width = std::max(width, estimate_label_width(label));
  return width;
}

/// A linear or logarithmic map from data values to pixel coordinates.
struct Axis {
  double data_min;
  double data_max;
  double pixel_start;
  double pixel_end;
  bool is_logarithmic = false;

  double operator()(double value) const {
    const double fraction = is_logarithmic
                                ? std::log(value / data_min) / std::log(data_max / data_min)
                                : (value - data_min) / (data_max - data_min);
    return pixel_start + (pixel_end - pixel_start) * fraction;
  }

  /// Returns 1, 2 or 5 times a power of ten.
  double get_tick_step() const {
    const double approximate_step = (data_max - data_min) / 7;
    const double power = std::pow(10, std::floor(std::log10(approximate_step)));
    return power * (approximate_step > 5 * power   ? 10
                    : approximate_step > 2 * power ? 5
                    : approximate_step > power     ? 2
                                                   : 1);
  }
  std::vector<double> get_ticks() const {
    std::vector<double> values;
    if (is_logarithmic) {
      for (auto exponent = std::lround(std::ceil(std::log10(data_min) - 1e-9));
           static_cast<double>(exponent) <= std::log10(data_max) + 1e-9; ++exponent)
        values.push_back(std::pow(10, exponent));
      return values;
    }
    for (auto i = std::llround(std::ceil(data_min / get_tick_step() - 1e-9));
         static_cast<double>(i) <= data_max / get_tick_step() + 1e-9; ++i) {
      values.push_back(static_cast<double>(i) * get_tick_step());
    }
    return values;
  }
};

Axis fit_axis(const Figure& figure, std::vector<double> Series::* values, double pixel_start,
              double pixel_end, double padding_fraction) {
  double data_min = INFINITY;
  double data_max = -INFINITY;
  for (const Series& series : figure.series) {
    for (const double value : series.*values) {
      data_min = std::min(data_min, value);
      data_max = std::max(data_max, value);
    }
  }
  if (!(data_min < data_max))
    return {std::isfinite(data_min) ? data_min - 1 : 0, std::isfinite(data_min) ? data_min + 1 : 1,
            pixel_start, pixel_end};
  return {data_min - padding_fraction * (data_max - data_min),
          data_max + padding_fraction * (data_max - data_min), pixel_start, pixel_end};
}

class SvgRenderer {
 public:
  explicit SvgRenderer(const Figure& figure) : figure_(figure) {}

  std::string render() {
    const double height = figure_.kind == Kind::kMatrix ? draw_matrix() : draw_chart();
    return fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {:.0f}\" role=\"img\" "
        "aria-label=\"{}\" "
        "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\">\n{}</svg>",
        kFigureWidth, height, escape_markup(figure_.title), body_);
  }

 private:
  template <class... Values>
  void append(fmt::format_string<Values...> pattern, Values&&... values) {
    fmt::format_to(std::back_inserter(body_), pattern, std::forward<Values>(values)...);
  }

  void draw_text(double x, double y, const std::string& label, const char* anchor,
                 int rotation_degrees = 0, const char* style = "") {
    append(
        "<text transform=\"translate({:.1f} {:.1f}) rotate({})\" dy=\"0.35em\" text-anchor=\"{}\" "
        "{}>{}</text>\n",
        x, y, rotation_degrees, anchor, style, escape_markup(label));
  }
  /// Draws a truncated label, with its full text as a tooltip.
  void draw_label(double x, double y, const std::string& label, const char* anchor,
                  int rotation_degrees = 0) {
    append("<g><title>{}</title>", escape_markup(label));
    draw_text(x, y, truncate_label(label), anchor, rotation_degrees);
    append("</g>");
  }
  void draw_line(double x0, double y0, double x1, double y1, std::string_view stroke) {
    append("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\"/>\n", x0, y0, x1, y1, stroke);
  }
  void draw_rectangle(double x, double y, double width, double height, std::string_view fill,
                      std::string_view stroke = "none") {
    append(
        "<rect x=\"{:.2f}\" y=\"{:.2f}\" width=\"{:.2f}\" height=\"{:.2f}\" fill=\"{}\" "
        "stroke=\"{}\"/>\n",
        x, y, width, height, fill, stroke);
  }
  /// The 4 shapes and 15 colours give 60 distinct markers.
  void draw_marker(double x, double y, size_t series_index) {
    constexpr std::array kShapes{"m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "m-2.7-2.7h5.4v5.4h-5.4z",
                                 "m0-3.7l3.5 6.2h-7z", "m0-3.8l3.8 3.8l-3.8 3.8l-3.8-3.8z"};
    append("<path d=\"M{:.1f} {:.1f}{}\" fill=\"{}\"/>", x, y,
           kShapes[series_index % kShapes.size()], get_series_colour(series_index));
  }
  void draw_error_bar(double x, const Axis& y, const Series& series, size_t i) {
    if (series.error.empty()) return;
    append(
        "<path d=\"M{0:.1f} {1:.1f}h4m-2 0V{2:.1f}m-2 0h4\" stroke=\"#222\" stroke-width=\"0.8\" "
        "fill=\"none\"/>\n",
        x - 2, y(std::min(series.y[i] + series.error[i], y.data_max)),
        y(std::max(series.y[i] - series.error[i], y.data_min)));
  }

  /// Returns the legend's height in pixels.
  double draw_legend() {
    constexpr size_t kMaxEntryCount = 60;
    if (figure_.series.size() < 2 || figure_.series.size() > kMaxEntryCount) return 8;
    double x = kPlotLeft;
    double y = 10;
    for (size_t i = 0; i < figure_.series.size(); ++i) {
      const double width = estimate_label_width(figure_.series[i].name) + 22;
      if (x + width > kFigureWidth) {
        x = kPlotLeft;
        y += 18;
      }
      figure_.kind == Kind::kBars ? draw_rectangle(x, y - 5, 10, 10, get_series_colour(i))
                                  : draw_marker(x + 5, y, i);
      draw_label(x + 15, y, figure_.series[i].name, "start");
      x += width;
    }
    return y + 18;
  }

  /// Returns the labels' height in pixels.
  double draw_x_labels(const Axis& x, double bottom) {
    const std::vector<std::string>& categories = figure_.categories;
    if (categories.empty()) {
      for (const double tick : x.get_ticks()) {
        draw_line(x(tick), bottom, x(tick), bottom + 4, "#222");
        draw_text(x(tick), bottom + 14, fmt::format("{:g}", tick), "middle");
      }
      return 22;
    }
    const double category_width = x(1) - x(0);
    const bool is_rotated = get_max_label_width(categories) > category_width;
    const auto label_stride = static_cast<size_t>(std::ceil(14 / category_width));
    for (size_t i = 0; i < categories.size(); i += label_stride) {
      draw_label(x(static_cast<double>(i)), bottom + 12, categories[i],
                 is_rotated ? "end" : "middle", is_rotated ? -60 : 0);
    }
    return is_rotated ? 16 + 0.87 * get_max_label_width(categories) : 22;
  }

  void draw_series(size_t index, const Axis& x, const Axis& y) {
    constexpr size_t kMaxMarkerCount = 12;
    const Series& series = figure_.series[index];
    const auto count = static_cast<double>(figure_.series.size());
    if (figure_.kind == Kind::kLines) {
      append(
          "<polyline fill=\"none\" stroke-width=\"1.5\" stroke-linejoin=\"round\" stroke=\"{}\" "
          "points=\"",
          get_series_colour(index));
      for (size_t i = 0; i < series.x.size(); ++i)
        append("{:.1f},{:.1f} ", x(series.x[i]), y(series.y[i]));
      append("\"/>\n");
    }
    for (size_t i = 0; i < series.x.size(); ++i) {
      double pixel_x = x(series.x[i]);
      if (figure_.kind == Kind::kBars) {
        const double width = std::min(0.82 * (x(1) - x(0)) / count, 48.0);
        pixel_x += (static_cast<double>(index) - (count - 1) / 2) * width;
        draw_rectangle(pixel_x - width / 2, y(series.y[i]), width, y(0) - y(series.y[i]),
                       get_series_colour(index));
      } else if (figure_.kind == Kind::kPoints || series.x.size() <= kMaxMarkerCount) {
        draw_marker(pixel_x, y(series.y[i]), index);
      }
      draw_error_bar(pixel_x, y, series, i);
    }
  }

  /// Returns the height in pixels, as does draw_matrix().
  double draw_chart() {
    const bool is_scatter = figure_.kind == Kind::kPoints;
    const double top = draw_legend() + (figure_.bands.empty() ? 0 : 14);
    const double bottom = top + (is_scatter ? 440 : 250);
    const Axis y = figure_.is_percentage ? Axis{0, 100, bottom, top}
                                         : fit_axis(figure_, &Series::y, bottom, top, 0.05);
    Axis x = figure_.categories.empty()
                 ? fit_axis(figure_, &Series::x, kPlotLeft, kPlotRight, is_scatter ? 0.05 : 0)
                 : Axis{-0.5, static_cast<double>(figure_.categories.size()) - 0.5, kPlotLeft,
                        kPlotRight};
    x.is_logarithmic = figure_.has_log_x;
    constexpr std::array kShades{"#fbe3c0", "#dcecf7", "#dff1e8"};
    for (size_t i = 0; const Band& band : figure_.bands) {
      draw_rectangle(x(band.x_min), top, x(band.x_max) - x(band.x_min), bottom - top,
                     kShades[i++ % kShades.size()]);
      draw_text(x((band.x_min + band.x_max) / 2), top - 9, band.name, "middle");
    }
    for (const double tick : y.get_ticks()) {
      draw_line(kPlotLeft - 4, y(tick), kPlotLeft, y(tick), "#222");
      if (!is_scatter) draw_line(kPlotLeft, y(tick), kPlotRight, y(tick), "#00000018");
      draw_text(kPlotLeft - 7, y(tick), fmt::format("{:g}", tick), "end");
    }
    for (size_t i = 0; i < figure_.series.size(); ++i) draw_series(i, x, y);
    draw_rectangle(kPlotLeft, top, kPlotRight - kPlotLeft, bottom - top, "none", "#222");
    draw_text(12, (top + bottom) / 2, figure_.y_label, "middle", -90);
    const double labels_bottom = bottom + draw_x_labels(x, bottom);
    draw_text((kPlotLeft + kPlotRight) / 2, labels_bottom + 12, figure_.x_label, "middle");
    return labels_bottom + 24;
  }

  double draw_matrix() {
    const std::vector<std::string>& names = figure_.categories;
    const auto count = static_cast<double>(names.size());
    const double cell_size = std::min(40.0, 480 / count);
    const double matrix_size = cell_size * count;
    const double margin = cell_size >= 12 ? get_max_label_width(names) : 0;
    const double left = (kFigureWidth - matrix_size + margin + 24) / 2;
    for (size_t row = 0; row < names.size(); ++row) {
      const Series& series = figure_.series[row];
      const double y = 2 + cell_size * static_cast<double>(row);
      const double total = std::reduce(series.y.begin(), series.y.end());
      for (size_t i = 0; i < series.x.size(); ++i) {
        const double fraction = series.y[i] / total;
        const auto interpolate_colour = [&](double darkest_value) {
          return std::lround(255 + (darkest_value - 255) * std::sqrt(fraction));
        };
        const double x = left + cell_size * series.x[i];
        draw_rectangle(x, y, cell_size, cell_size,
                       fmt::format("rgb({},{},{})", interpolate_colour(8), interpolate_colour(69),
                                   interpolate_colour(148)));
        if (cell_size < 20 || fraction <= 0.005) continue;
        draw_text(x + cell_size / 2, y + cell_size / 2, fmt::format("{:.0f}", 100 * fraction),
                  "middle", 0,
                  fraction > 0.35 ? R"(font-size="11" fill="#fff")" : R"(font-size="11")");
      }
      if (margin == 0) continue;
      draw_label(left - 6, y + cell_size / 2, names[row], "end");
      draw_label(left + y - 2 + cell_size / 2, matrix_size + 8, names[row], "end", -90);
    }
    draw_rectangle(left, 2, matrix_size, matrix_size, "none", "#222");
    draw_text(left - margin - 16, matrix_size / 2, figure_.y_label, "middle", -90);
    draw_text(left + matrix_size / 2, matrix_size + margin + 18, figure_.x_label, "middle");
    return matrix_size + margin + 30;
  }

  static constexpr double kPlotLeft = 58;
  static constexpr double kPlotRight = kFigureWidth - 12;

  const Figure& figure_;
  std::string body_;
};

}  // namespace

std::string render_svg(const Figure& figure) { return SvgRenderer(figure).render(); }

}  // namespace rfprint::report

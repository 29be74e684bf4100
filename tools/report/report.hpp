// Reports: tables and figures as data, written as one HTML page and as JSON and CSV.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "io/file.hpp"

namespace rfprint::report {

struct Series {
  std::string name;
  std::vector<double> x{};  ///< Indices into Figure::categories, if that is not empty.
  std::vector<double> y{};
  std::vector<double> error{};  ///< Half-widths of the error bars; empty for none.

  void add_point(double x_value, double value) {
    x.push_back(x_value);
    y.push_back(value);
  }
  void add_point(double x_value, double value, double error_half_width) {
    add_point(x_value, value);
    error.push_back(error_half_width);
  }
};

/// A labelled, shaded interval of the x axis.
struct Band {
  std::string name;
  double x_min;
  double x_max;
};

struct Figure {
  enum class Kind : uint8_t {
    kBars,
    kLines,
    kPoints,
    kMatrix,  ///< One series per row, with counts in `y`, shaded by their fraction of the row's
              ///< sum.
  };

  Kind kind;
  std::string title;
  std::string caption;
  std::string x_label;
  std::string y_label;
  std::vector<std::string> categories{};
  std::vector<Series> series{};
  std::vector<Band> bands{};
  bool is_percentage = false;  ///< Whether the y axis is fixed to the range 0 to 100.
  bool has_log_x = false;  ///< Whether the x axis is logarithmic. Every x must then be positive.
};

struct Table {
  using Cell = std::variant<std::string, double>;

  std::string title;
  std::string caption;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows{};  ///< The first cell of each row is its name.
};

struct Report {
  std::string title;
  std::string summary;
  std::vector<Table> tables{};
  std::vector<Figure> figures{};
};

/// Returns `html_path`, and the same path with the extensions .json and .csv. Throws Error unless
/// its extension is .html or .htm.
std::array<Path, 3> get_report_paths(const Path& html_path);
/// Writes the three files of get_report_paths().
void write_report(const Report& report, const Path& html_path);

/// Escapes HTML's special characters, and control characters as escape_control_characters() does.
std::string escape_markup(std::string_view text);
/// Returns a standalone SVG element.
std::string render_svg(const Figure& figure);

}  // namespace rfprint::report

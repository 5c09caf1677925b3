// Builds a self-contained HTML page, whose only script sorts its tables. All strings are escaped.
#pragma once

#include "io/documents.h"
#include "io/image/picture.h"

namespace ingot {

struct Curve {
  std::string name;
  std::vector<std::array<double, 2>> points;  // (x, value)
  std::string x = "step";
};

struct Bar {
  std::string name;
  Colour colour;
  double fraction;  // NaN if it is undefined
  std::string detail;
};

struct Figure {
  std::string caption;
  std::vector<std::pair<std::string, Picture>> panels;
  std::string detail = {};
  std::string sides = {};  // a letter for each panel's left, right, top and bottom edge, or empty
};

class Report {
 public:
  void heading(const std::string& text);
  void facts(const std::vector<std::pair<std::string, std::string>>& rows);
  void warnings(const std::vector<std::string>& messages);
  // Adds a table that a click on a column's name sorts. See rows.h for `rows`.
  void table(const Json& rows);
  void charts(const std::vector<Curve>& curves);
  void bars(const std::vector<Bar>& rows);
  void figures(const std::vector<Figure>& list);
  // Adds a figure that spans the page, with all its panels at the same height.
  void wide_figure(const Figure& figure);
  void listing(const std::string& title, const std::string& text);
  void append(const Report& other) { body_ += other.body_; }

  std::string html(const std::string& title) const;

 private:
  std::string body_;
};

}  // namespace ingot

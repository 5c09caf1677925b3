// The files that report a run's scores, or an evaluation's.
#pragma once

#include "models/evaluation/evaluation.h"

namespace ingot {

constexpr const char* kReportFile = "report.html";
constexpr const char* kScoresFile = "scores.csv";

struct ReportContents {
  std::string result;  // the headline, and the cases that it is of
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<Json> log = {};  // a run's records, for its curves
  std::vector<std::pair<std::string, Json>> listings = {};
};

// Writes the report and the table of scores into `folder`.
void write_results(const fs::path& folder, const Evaluation& evaluation,
                   const ReportContents& contents);

}  // namespace ingot

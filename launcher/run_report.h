#pragma once

#include "models/family.h"

namespace ingot {

struct RunSummary {
  std::string name;
  std::string data;
  std::string device;
  Json settings;
  Json description;
  std::vector<Json> records;
  bool validation;  // whether `evaluation` is of cases that training never saw
  Evaluation evaluation;
};

// Such as "dice 0.8512".
std::string headline(const Evaluation& evaluation);

std::string run_report(const RunSummary& run);

}  // namespace ingot

// Chooses the cases that `ingot evaluate` scores, for every family.
#pragma once

#include <functional>

#include "models/data/provenance.h"

namespace ingot {

// The values of --split. `unseen` is every case that the model did not train on.
enum class Subset : uint8_t { unseen, validation, test, all };
inline constexpr std::array kSubsetNames{"unseen", "val", "test", "all"};

struct Selection {
  std::set<std::string> names() const;
  // Adds another fold's cases.
  void merge(const Selection& other);

  std::string noun = "case";
  std::vector<CaseId> cases = {};
  int left_out = 0;  // since the model trained on them, or on their patients
  // These count among `cases`. The first is empty if the model's record cannot tell.
  std::optional<int> training_cases = 0;
  int validation_cases = 0;
  bool has_patients = false;  // the data says whose some cases are
};

// Reads the data's cases whose names are `wanted`.
using CaseReader =
    std::function<std::vector<CaseId>(const std::function<bool(const std::string&)>& wanted)>;
// For a family that has read all its cases already.
CaseReader reader_of(std::vector<CaseId> cases);

// `models` are all that take part in the prediction, and the first is the one whose split counts.
// Refuses if there is nothing to score, or if the data lacks any of the cases that were held out.
Selection select_cases(const CaseReader& read, std::span<const Provenance> models, Subset subset,
                       const fs::path& data, const std::string& noun);

}  // namespace ingot

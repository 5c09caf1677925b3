// The setting data.patient, which says how to tell whose scan a case is.
#pragma once

#include <memory>

#include "io/config/settings.h"

namespace ingot::segmentation {

class PatientRule {
 public:
  // Refuses a pattern that is not valid.
  explicit PatientRule(Setting given);

  bool is_off() const { return !pattern_; }
  // Returns an empty string if the name does not say.
  std::string patient_in(const std::string& name) const;

  Setting setting;
  bool must_match = true;  // a pattern of the user's has to find a patient in every name

 private:
  struct Pattern;  // keeps <regex>, which is slow to compile, out of every config
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace ingot::segmentation

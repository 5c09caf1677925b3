// Finds out whose scan each case is. See folds.h.
#include <set>

#include "io/console.h"
#include "io/parallel.h"
#include "io/text.h"
#include "models/segmentation/folds.h"

namespace ingot::segmentation {
namespace {

void add_dicom_patients(std::span<const CaseFiles> cases, std::vector<CaseId>& ids) {
  std::vector<std::string> found(cases.size());
  // An unreadable series is reported when its voxels are read.
  parallel_check(std::ssize(cases), [&](int64_t i) {
    if (ids[i].patient.empty() && is_dicom(cases[i].images.at(0)))
      found[i] = read_volume_header(cases[i].images[0]).header.patient_id;
  });
  std::multiset<std::string> all(found.begin(), found.end());
  all.erase("");
  // Anonymisers often give everyone the same ID.
  if (all.size() > 1 && *all.begin() == *all.rbegin()) {
    return warn(fmt::format(
        "all {} DICOM series have one patient ID, so each is taken to be of another patient. If "
        "their names say whose they are, set data.patient",
        all.size()));
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!found[i].empty()) ids[i].patient = "DICOM " + found[i];
  }
}

}  // namespace

std::vector<CaseId> ids_of(std::span<const CaseFiles> cases, const PatientRule& rule) {
  std::vector<CaseId> ids;
  for (const CaseFiles& files : cases) ids.push_back({files.name});
  if (rule.is_off()) return ids;
  std::vector<std::string> unmatched;
  for (CaseId& one : ids) {
    one.patient = rule.patient_in(one.name);
    if (one.patient.empty()) unmatched.push_back(one.name);
  }
  if (rule.setting.is_auto()) {
    add_dicom_patients(cases, ids);
  } else if (!unmatched.empty() && rule.must_match) {
    rule.setting.reject("a pattern that finds a patient in every case's name, also in " +
                        short_list(unmatched));
  }
  return ids;
}

}  // namespace ingot::segmentation

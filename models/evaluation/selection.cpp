#include "models/evaluation/selection.h"

#include "io/text.h"

namespace ingot {
namespace {

// Returns what `side` records and `cases` lack: names if the model has no digests, or else digests.
std::vector<std::string> missing_from(std::span<const CaseId> cases, const Provenance& model,
                                      Provenance::HeldOut side) {
  for (const CaseId& one : cases) {
    side.names.erase(one.name);
    side.digests.erase(one.digest);
    for (const uint64_t alias : one.aliases) side.digests.erase(alias);
  }
  if (!model.has_digests) return {side.names.begin(), side.names.end()};
  std::vector<std::string> missing;
  missing.reserve(side.digests.size());
  for (const uint64_t digest : side.digests) missing.push_back(fmt::format("{:016x}", digest));
  return missing;
}

// Reads as few cases as hold all of `side`. They are found by their contents, but usually still
// have the names that the run knew.
std::vector<CaseId> read_held_out(const CaseReader& read, std::span<const Provenance> models,
                                  const Provenance::HeldOut& side, const fs::path& data,
                                  const std::string& noun) {
  const Provenance& own = models[0];
  // For a model with no digests, only the other cases show what it trained on.
  const bool may_skip = std::ranges::all_of(models, &Provenance::has_digests);
  if (may_skip && !side.names.empty()) {
    auto cases = read([&](const std::string& name) { return side.names.contains(name); });
    if (missing_from(cases, own, side).empty()) return cases;
  }
  auto cases = read([](const std::string& /*name*/) { return true; });
  const std::vector<std::string> missing = missing_from(cases, own, side);
  if (missing.empty()) return cases;
  refuse("{}: lacks {}. Give the data that it trained on, or leave out --split", data.string(),
         own.has_digests
             ? fmt::format("{} of the {} {}s that the run held out, or their images have changed",
                           missing.size(), side.digests.size(), noun)
             : fmt::format("{}s that the run held out: {}", noun, short_list(missing)));
}

// Extends the marks to copies, and to the other cases of the same patients.
std::vector<bool> with_groups(std::vector<bool> marks, std::span<const CaseId> cases) {
  const std::vector<size_t> groups = groups_of(cases);
  for (size_t i = 0; i < marks.size(); ++i) marks[groups[i]] = marks[groups[i]] || marks[i];
  for (size_t i = 0; i < marks.size(); ++i) marks[i] = marks[groups[i]];
  return marks;
}

}  // namespace

std::set<std::string> Selection::names() const {
  std::set<std::string> all;
  for (const CaseId& one : cases) all.insert(one.name);
  return all;
}

void Selection::merge(const Selection& other) {
  cases.insert(cases.end(), other.cases.begin(), other.cases.end());
  left_out += other.left_out;
  training_cases = training_cases && other.training_cases
                       ? std::optional(*training_cases + *other.training_cases)
                       : std::nullopt;
  validation_cases += other.validation_cases;
  has_patients = has_patients || other.has_patients;
}

CaseReader reader_of(std::vector<CaseId> cases) {
  return [all = std::move(cases)](const auto& wanted) {
    std::vector<CaseId> chosen;
    std::ranges::copy_if(all, std::back_inserter(chosen), wanted, &CaseId::name);
    return chosen;
  };
}

Selection select_cases(const CaseReader& read, std::span<const Provenance> models, Subset subset,
                       const fs::path& data, const std::string& noun) {
  const Provenance& own = models[0];
  const bool by_run = subset == Subset::validation || subset == Subset::test;
  const Provenance::HeldOut& side = subset == Subset::test ? own.test : own.validation;
  if (by_run && (own.has_digests ? side.digests.empty() : side.names.empty())) {
    refuse("{}: {}. Leave out --split {}", own.source.string(),
           subset == Subset::test ? "its run set no test split aside"
           : own.has_digests      ? fmt::format("its run held no {}s out", noun)
                                  : fmt::format("names no held-out {}s", noun),
           kSubsetNames.at(size_t(subset)));
  }
  const std::vector<CaseId> cases = by_run ? read_held_out(read, models, side, data, noun)
                                           : read([](const std::string& /*name*/) { return true; });

  std::vector<bool> trained(cases.size());
  bool known = true;
  for (const Provenance& model : models) {
    const auto marks = model.trained_on(cases);
    known = known && marks && model.complete;
    for (size_t i = 0; marks && i < cases.size(); ++i) {
      if (!(*marks)[i]) continue;
      trained[i] = true;
      if (by_run && &model != &own && own.holds_out(cases[i], side)) {
        refuse("{}: trained on {}, which {} held out. Give a model that held it out too",
               model.source.string(), cases[i].name, own.source.string());
      }
    }
  }
  const std::vector<bool> related = with_groups(trained, cases);
  Selection selection{noun};
  for (size_t i = 0; i < cases.size(); ++i) {
    selection.has_patients = selection.has_patients || !cases[i].patient.empty();
    if (by_run && !own.holds_out(cases[i], side)) continue;
    // An older run's own split may divide a group. It is kept, and counted below.
    if (subset == Subset::unseen ? related[i] : by_run && trained[i]) {
      ++selection.left_out;
      continue;
    }
    selection.cases.push_back(cases[i]);
    selection.training_cases = selection.training_cases.value_or(0) + related[i];
    selection.validation_cases += own.holds_out(cases[i], own.validation);
  }
  if (!known) selection.training_cases.reset();
  if (!selection.cases.empty()) return selection;
  const bool may_cross_validate = models.size() > 1 && subset == Subset::unseen;
  refuse(
      "{}: the model trained on all {} {}s to score{}. Give other data, or pass {}--split all for "
      "a "
      "figure that includes training {}s",
      data.string(), selection.left_out, noun,
      selection.has_patients ? ", or on their patients" : "",
      may_cross_validate ? "--split val for those that each run held out, or " : "", noun);
}

}  // namespace ingot

#include "models/segmentation/folds.h"

#include <bit>
#include <boost/algorithm/string.hpp>
#include <random>
#include <set>

#include "io/console.h"
#include "io/text.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {
namespace {

// Reproduces numpy.random.RandomState(seed).shuffle exactly.
std::vector<size_t> numpy_permutation(size_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = count; i-- > 1;) {
    size_t other = i + 1;
    while (other > i) other = generator() & (std::bit_ceil(i + 1) - 1);
    std::swap(order[i], order[other]);
  }
  return order;
}

std::vector<std::string> listed_names(const Json& fold, const char* key, const CaseNames& known) {
  const Json* list = find_member(fold, key);
  const auto is_name = [](const Json& item) {
    return item.is_string() || item.is_number_integer();
  };
  if (!list || !list->is_array() || list->empty() || !std::ranges::all_of(*list, is_name))
    refuse(R"(each fold needs a list of case names under "train" and under "val")");
  std::set<std::string> names;
  for (const Json& item : *list)
    names.insert(known.meant_by(item.is_string() ? item.get<std::string>() : item.dump()));
  return {names.begin(), names.end()};
}

void check_against(const Split& fold, const std::vector<std::string>& known, const fs::path& path) {
  std::vector<std::string> missing;
  std::ranges::set_difference(fold.training, known, std::back_inserter(missing));
  std::ranges::set_difference(fold.validation, known, std::back_inserter(missing));
  if (!missing.empty()) {
    refuse("{}: lists cases that the data set lacks: {}. Correct the list, or remove the file",
           path.string(), short_list(missing));
  }
  std::vector<std::string> used;
  std::ranges::set_union(fold.training, fold.validation, std::back_inserter(used));
  if (used.size() < known.size()) {
    warn(fmt::format("{}: this fold leaves out {} of the {} cases", path.string(),
                     known.size() - used.size(), known.size()));
  }
}

// Each group goes where `make_folds` puts its first case, so data with no groups keeps those folds.
Split grouped_fold(const std::vector<std::string>& names, std::vector<size_t> groups, int index,
                   SplitMaker make_folds) {
  while (groups.size() < names.size()) groups.push_back(groups.size());
  std::vector<std::string> leaders;
  for (size_t i = 0; i < names.size(); ++i) {
    if (groups[i] == i) leaders.push_back(names[i]);
  }
  if (leaders.size() == 1) {
    warn(fmt::format("all {} cases are copies or are of one patient, so none is held out",
                     names.size()));
    return {names, {}};
  }
  if (leaders.size() < names.size()) {
    note("copies and each patient's cases stay together, so the folds divide {} groups of {} cases",
         leaders.size(), names.size());
  }
  const std::vector<Split> folds = make_folds(leaders);
  if (index >= std::ssize(folds))
    refuse("there is no fold {}. Choose one from 0 to {}", index, folds.size() - 1);
  Split fold;
  for (size_t i = 0; i < names.size(); ++i)
    (folds[index].validates(names[groups[i]]) ? fold.validation : fold.training)
        .push_back(names[i]);
  return fold;
}

}  // namespace

CaseNames::CaseNames(const std::vector<std::string>& names) {
  for (const std::string& name : names) by_lowercase_[lowercase(name)].push_back(name);
}

std::string CaseNames::meant_by(const std::string& listed) const {
  std::string plain = boost::trim_copy(boost::replace_all_copy(listed, "\u00A0", " "));
  std::ranges::replace(plain, '\\', '/');
  const std::string stem = volume_stem(plain);
  const std::string unnumbered = stem.ends_with("_0000") ? stem.substr(0, stem.size() - 5) : stem;
  for (const std::string& form : {listed, plain, stem, unnumbered}) {
    const auto found = by_lowercase_.find(lowercase(form));
    if (found == by_lowercase_.end()) continue;
    const std::vector<std::string>& names = found->second;
    if (std::ranges::count(names, form) > 0) return form;
    if (names.size() == 1) return names[0];
    refuse("\"{}\" may be any of {}. Write it in its own letter case", listed, short_list(names));
  }
  return listed;
}

std::vector<Split> default_folds(const std::vector<std::string>& sorted_names) {
  const size_t count = sorted_names.size();
  const std::vector<size_t> order = numpy_permutation(count, 12345);
  std::vector<Split> folds(std::min<size_t>(count, 5));
  std::vector<size_t> fold_of(count);
  for (size_t f = 0, next = 0; f < folds.size(); ++f) {
    const size_t end = next + count / folds.size() + (f < count % folds.size() ? 1 : 0);
    for (; next < end; ++next) fold_of[order[next]] = f;
  }
  for (size_t f = 0; f < folds.size(); ++f) {
    for (size_t i = 0; i < count; ++i) {
      (fold_of[i] == f ? folds[f].validation : folds[f].training).push_back(sorted_names[i]);
    }
  }
  return folds;
}

Split choose_fold(const Dataset& dataset, std::optional<int> index, std::span<const CaseId> ids,
                  SplitMaker make_folds) {
  std::vector<std::string> names;
  std::ranges::transform(dataset.cases, std::back_inserter(names), &CaseFiles::name);
  if (!index) return {names, {}};

  const fs::path path =
      dataset.splits.empty() ? find_child(dataset.folder, "splits_final.json") : dataset.splits;
  if (dataset.splits.empty() && !fs::exists(path)) {
    if (names.size() < 2) {
      refuse("{}: has one case, so none can be held out. Add cases, or pass --set fold=all",
             dataset.folder.string());
    }
    return grouped_fold(names, groups_of(ids), *index, make_folds);
  }
  const Json folds = read_document(path);
  if (!folds.is_array() || *index >= std::ssize(folds)) {
    refuse(
        R"({}: has no fold {}. It must be a list of {{"train": [...], "val": [...]}}, counted from 0)",
        path.string(), *index);
  }
  const CaseNames known(names);
  Split fold = with_context(path, [&] {
    return Split{listed_names(folds[*index], "train", known),
                 listed_names(folds[*index], "val", known)};
  });
  check_against(fold, names, path);
  if (const std::vector<std::string> leaks = run_cases(ids, fold).leaks(); !leaks.empty())
    refuse("{}: {}", path.string(), fmt::join(leaks, "\n  "));
  return fold;
}

RunCases run_cases(std::span<const CaseId> ids, const Split& split) {
  RunCases cases{.cure = "hold out the same cases as it did, or hold none out with --set fold=all"};
  for (const CaseId& one : ids) {
    if (split.trains(one.name)) cases.training.push_back(one);
    if (split.validates(one.name)) cases.validation.push_back(one);
  }
  return cases;
}

}  // namespace ingot::segmentation

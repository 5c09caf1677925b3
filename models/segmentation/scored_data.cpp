// Finds and reads the cases that a model is scored on. See scoring.h.
#include "io/console.h"
#include "kernels/cpu/thread_pool.h"
#include "models/segmentation/scoring.h"

namespace ingot::segmentation {

// A budget that the user has set is sized for predicting one case, so it reads one at a time.
ScoredData::ScoredData(const Dataset& dataset, const VolumeConfig& config,
                       std::function<Case(const CaseFiles&)> read, ProcessGroup group)
    : dataset_(dataset),
      read_(std::move(read)),
      group_(std::move(group)),
      threads_(config.host_budget.stated()
                   ? 1
                   : case_threads(largest_case_bytes(dataset.cases), config.host_budget)) {
  if (dataset.cases.empty()) refuse_problems(dataset.folder, dataset.problems);
  std::ranges::for_each(dataset.problems, warn);  // complete cases are still scored
  // The pattern that a model was trained with need not suit the names of other data.
  PatientRule rule = config.patient;
  rule.must_match = rule.setting.source == "--set";
  ids_ = ids_of(dataset.cases, rule);
}

Selection ScoredData::select(std::span<const Provenance> models, Subset split) {
  const auto read = [&](const auto& wanted) {
    std::vector<size_t> unread;
    for (size_t i = 0; i < ids_.size(); ++i) {
      if (ids_[i].digest == 0 && wanted(ids_[i].name)) unread.push_back(i);
    }
    const Shard own = group_.shard_of(int(unread.size()));
    std::vector<std::pair<uint64_t, std::vector<std::string>>> found(
        own.count);  // digests, or errors
    Progress progress("reading case", own.count);
    cpu::ThreadPool(threads_).for_each(own.count, [&](int64_t i) {
      collect_errors(found[i].second, [&] {
        found[i].first = read_(dataset_.cases[unread[own.first + i]]).digest();
      });
      progress.advance();
    });
    std::vector<std::string> problems;
    for (size_t next = 0; const Json& of_rank : all_gather_json(group_, found)) {
      for (const Json& one : of_rank) {
        ids_[unread[next++]].digest = one[0];
        for (const Json& error : one[1]) problems.push_back(error);
      }
    }
    refuse_problems(dataset_.folder, problems);
    return reader_of(ids_)(wanted);
  };
  return select_cases(read, models, split, dataset_.folder, "case");
}

void ScoredData::for_each(const Selection& selection,
                          const std::function<void(const CaseFiles&, const Case&)>& score) const {
  const std::set<std::string> names = selection.names();
  Progress progress("scoring case", group_.shard_of(int(names.size())).count);
  for (int turn = 0; const CaseFiles& files : dataset_.cases) {
    if (!names.contains(files.name) || turn++ % group_.size() != group_.rank()) continue;
    const ScopedUnsilence unsilenced;
    const Case scan = read_(files);
    std::ranges::for_each(scan.warnings, warn);
    with_context(files.images[0], [&] { score(files, scan); });
    progress.advance();
  }
}

}  // namespace ingot::segmentation

#include "models/data/provenance.h"

#include <charconv>

#include "io/console.h"
#include "io/text.h"
#include "models/run_files.h"

namespace ingot {
namespace {

Json to_hex(const std::set<uint64_t>& digests) {
  Json list = Json::array();
  for (const uint64_t digest : digests) list.push_back(fmt::format("{:016x}", digest));
  return list;
}

std::set<uint64_t> from_hex(const Json& list) {
  std::set<uint64_t> digests;
  for (const std::string& text : list.get<std::vector<std::string>>()) {
    uint64_t digest = 0;
    const char* end = text.data() + text.size();
    if (text.size() != 16 || std::from_chars(text.data(), end, digest, 16).ptr != end)
      refuse("its record of its training cases is damaged. Restore it from a copy");
    digests.insert(digest);
  }
  return digests;
}

void read_split_names(Provenance& provenance) {
  const fs::path file = provenance.source.parent_path() / kSplitFile;
  if (!fs::exists(file)) return;
  const Json tree = read_document(file);
  try {
    provenance.validation.names = tree.at("val");
    provenance.test.names = tree.value("test", Json::array());
  } catch (const Json::exception&) {
    refuse(R"({}: needs a list of case names under "val". Correct it, or remove it)",
           file.string());
  }
}

void add_origin(Provenance& run, const Provenance& origin, const RunCases& cases) {
  // A model with no digests cannot say whether it saw a test split, and upstreams leave that alone.
  std::vector<CaseId> all = cases.training;
  all.insert(all.end(), cases.validation.begin(), cases.validation.end());
  if (origin.has_digests) all.insert(all.end(), cases.test.begin(), cases.test.end());
  const auto trained = origin.trained_on(all);
  std::vector<std::string> leaked;
  for (size_t i = cases.training.size(); trained && i < all.size(); ++i) {
    if ((*trained)[i]) leaked.push_back(all[i].name);
  }
  if (!leaked.empty()) {
    refuse(
        "{}: trained on {}s that this run holds out: {}. Give a model that held them out too, or "
        "{}{}",
        origin.source.string(), cases.noun, short_list(leaked), cases.cure,
        origin.has_digests ? "" : ". It knows them only by name, so rename any that are others");
  }
  run.training.insert(origin.training.begin(), origin.training.end());
  // Names can clear this run's split, but say nothing of cases that its data lacks.
  run.complete = run.complete && origin.complete && origin.has_digests;
  if (trained && origin.complete) return;
  if (all.size() > cases.training.size() || !cases.test.empty()) {
    warn(fmt::format(
        "{}: does not record all that it trained on. Make sure that it saw none of this run's "
        "held-out {}s",
        origin.source.string(), cases.noun));
  }
}

}  // namespace

Provenance Provenance::of(const ModelFile& model) {
  Provenance result{model.source};
  const Json& tree = model.provenance;
  with_model_context(model, [&] {
    if (tree.is_null()) return;
    result.complete = tree.at("complete");
    result.has_digests = tree.contains("training");
    if (result.has_digests) {
      result.training = from_hex(tree.at("training"));
      result.validation.digests = from_hex(tree.at("validation"));
      result.test.digests = from_hex(tree.at("test"));
    } else if (tree.at("held_out").is_array()) {
      result.validation.names = tree.at("held_out");
    }
  });
  // Only a run folder's own files have a split beside them.
  const fs::path name = model.source.filename();
  if ((result.has_digests || tree.is_null()) && (name == kModelFile || name == kCheckpointFile))
    read_split_names(result);
  if (tree.is_null()) result.complete = !result.validation.names.empty();
  return result;
}

Json Provenance::to_json() const {
  return {{"complete", complete},
          {"training", to_hex(training)},
          {"validation", to_hex(validation.digests)},
          {"test", to_hex(test.digests)}};
}

std::optional<std::vector<bool>> Provenance::trained_on(std::span<const CaseId> cases) const {
  std::vector<bool> trained;
  for (const CaseId& one : cases)
    trained.push_back(has_digests ? one.is_in(training) : !holds_out(one, validation));
  if (!has_digests && std::ranges::all_of(trained, std::identity())) return std::nullopt;
  return trained;
}

Provenance provenance_of_run(const RunCases& cases, std::span<const Provenance> origins,
                             const ModelFile* checkpoint) {
  Provenance run{.has_digests = true, .complete = true};
  if (checkpoint) {
    const Provenance before = Provenance::of(*checkpoint);
    run.complete = before.complete;
    run.training = before.training;
  }
  for (const Provenance& origin : origins) add_origin(run, origin, cases);
  for (const CaseId& one : cases.training) run.training.insert(one.digest);
  // Only a run that began before splits were checked can have a case on both sides.
  for (const CaseId& one : cases.validation) {
    if (!one.is_in(run.training)) run.validation.digests.insert(one.digest);
  }
  for (const CaseId& one : cases.test) run.test.digests.insert(one.digest);
  return run;
}

Json split_names(const RunCases& cases) {
  const auto names = [](std::span<const CaseId> side) {
    Json list = Json::array();
    for (const CaseId& one : side) list.push_back(one.name);
    return list;
  };
  return {{"train", names(cases.training)},
          {"val", names(cases.validation)},
          {"test", names(cases.test)}};
}

}  // namespace ingot

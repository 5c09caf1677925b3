// What a model records of the cases that it, and every model that it came from, trained on. It
// holds digests and no names, since model files get passed around and names identify patients.
#pragma once

#include <set>

#include "models/data/split.h"
#include "models/model_file.h"

namespace ingot {

struct Provenance {
  struct HeldOut {
    std::set<uint64_t> digests = {};
    std::set<std::string> names = {};  // from the run folder, or from a model with no digests
  };

  static Provenance of(const ModelFile& model);
  Json to_json() const;

  // Marks the cases that the model trained on. A model with no digests is taken to have trained on
  // all but the cases that it names as held out, provided that any of those is among them.
  // Otherwise nothing can be told, and the result is empty.
  std::optional<std::vector<bool>> trained_on(std::span<const CaseId> cases) const;
  bool holds_out(const CaseId& one, const HeldOut& side) const {
    return has_digests ? one.is_in(side.digests) : side.names.contains(one.name);
  }

  fs::path source = {};
  bool has_digests = false;  // a converted model has none, and nor has one of format 1 or 2
  bool complete = false;     // nothing unknown went into it, and its own split has no leak
  std::set<uint64_t> training = {};
  HeldOut validation = {}, test = {};
};

// Returns the provenance of a run that builds on `origins`, and refuses any of those that trained
// on its held-out cases. A resumed run also keeps all that its `checkpoint` records.
Provenance provenance_of_run(const RunCases& cases, std::span<const Provenance> origins,
                             const ModelFile* checkpoint);

// Returns the contents of a run folder's split.json, which has the names that the model lacks.
Json split_names(const RunCases& cases);

}  // namespace ingot

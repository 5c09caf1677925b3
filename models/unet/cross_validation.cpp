#include "models/unet/cross_validation.h"

#include "io/console.h"

namespace ingot::unet {
namespace {

using Candidate = std::vector<size_t>;  // its members

std::vector<Provenance> provenances_of(std::span<const Member> members) {
  std::vector<Provenance> all;
  for (const Member& member : members) {
    for (const ModelFile* fold : member.folds) all.push_back(Provenance::of(*fold));
  }
  return all;
}

std::vector<Candidate> singles_and_pairs(size_t members) {
  std::vector<Candidate> candidates;
  candidates.reserve(members * (members + 1) / 2);
  for (size_t a = 0; a < members; ++a) candidates.push_back({a});
  for (size_t a = 0; a < members; ++a) {
    for (size_t b = a + 1; b < members; ++b) candidates.push_back({a, b});
  }
  return candidates;
}

// Returns one case's Dice, for each candidate and class.
Json dice_by_candidate(const Predictor& predictor, std::span<const Candidate> candidates,
                       const segmentation::Case& scan) {
  const segmentation::LabelScheme& scheme = predictor.description().scheme;
  const std::vector<MeanProbabilities> by_member = predictor.probabilities_by_member(scan.image);
  const std::vector<int16_t> labelled = source_labels(scan);
  Json rows = Json::array();
  for (const Candidate& candidate : candidates) {
    std::vector<const MeanProbabilities*> parts;
    for (const size_t member : candidate) parts.push_back(&by_member[member]);
    const std::vector<uint16_t> mask =
        on_source_grid(predictor.postprocessed(MeanProbabilities::mask_of(parts, scheme),
                                               scan.image.geometry().size),
                       scan);
    Json& row = rows.emplace_back();
    for (const segmentation::Overlap& overlap :
         segmentation::overlaps_of(labelled, predicted_labels(mask, scheme), scheme.targets))
      row.push_back(overlap.dice());
  }
  return rows;
}

// Each class is averaged over the cases, and then the classes are averaged.
double mean_dice(const std::map<std::string, Json>& by_case, size_t candidate) {
  std::vector<double> by_class;
  for (size_t c = 0; c < by_case.begin()->second[candidate].size(); ++c) {
    std::vector<double> dice;
    dice.reserve(by_case.size());
    for (const auto& [name, rows] : by_case) dice.push_back(rows[candidate][c]);
    by_class.push_back(segmentation::mean_of_defined(dice));
  }
  return segmentation::mean_of_defined(by_class);
}

}  // namespace

std::vector<Round> rounds_of(const std::vector<Member>& members, Subset split,
                             segmentation::ScoredData& data) {
  if (split != Subset::validation) return {{members, data.select(provenances_of(members), split)}};
  const Folds& first = members[0].folds;
  std::vector<Round> rounds;
  std::map<std::string, const ModelFile*> holders;
  for (size_t k = 0; k < first.size(); ++k) {
    std::vector<Member> own = members;
    for (Member& member : own) {
      if (member.folds.size() != first.size()) {
        refuse(
            "{} and {} come with {} and {} folds, and a cross-validation takes the same of each. "
            "Choose with --folds",
            first[0]->source.string(), member.folds[0]->source.string(), first.size(),
            member.folds.size());
      }
      member.folds = {member.folds[k]};
    }
    rounds.push_back({own, data.select(provenances_of(own), split)});
    for (const std::string& name : rounds.back().selection.names()) {
      if (const auto [other, added] = holders.emplace(name, first[k]); !added) {
        refuse("{} and {} both held out {}, which would count twice. Choose with --folds",
               other->second->source.string(), first[k]->source.string(), name);
      }
    }
  }
  return rounds;
}

BestConfiguration find_best_configuration(const ModelFile& model, std::span<const Round> rounds,
                                          const segmentation::ScoredData& data, Runtime& runtime) {
  const std::vector<const ModelFile*> members = model.members();
  const std::vector<Candidate> candidates = singles_and_pairs(members.size());
  std::map<std::string, Json> by_case;
  for (const Round& round : rounds) {
    const Predictor predictor(round.members, runtime);
    data.for_each(round.selection,
                  [&](const segmentation::CaseFiles& files, const segmentation::Case& scan) {
                    by_case[files.name] = dice_by_candidate(predictor, candidates, scan);
                  });
  }
  for (const Json& of_rank : all_gather_json(data.group(), by_case))
    by_case.merge(of_rank.get<std::map<std::string, Json>>());

  BestConfiguration best{candidates[0], Json::array()};
  double highest = -1;
  for (size_t i = 0; i < candidates.size(); ++i) {
    std::vector<std::string> names;
    for (const size_t member : candidates[i]) names.push_back(members[member]->opened_as);
    const std::string title = fmt::format("{}", fmt::join(names, " + "));
    const double dice = mean_dice(by_case, i);
    note("{}: dice {:.4f}", title, dice);
    best.candidates.push_back({{"models", title}, {"dice", dice}, {"best", false}});
    if (dice > highest) highest = dice, best.members = candidates[i];
  }
  best.candidates[std::ranges::find(candidates, best.members) - candidates.begin()]["best"] = true;
  if (candidates.size() > 1)
    warn(
        fmt::format("the best of {} candidates was chosen for its score on these cases, which "
                    "flatters the figure",
                    candidates.size()));
  return best;
}

}  // namespace ingot::unet

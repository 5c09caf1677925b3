// Which folds score which cases, and nnU-Net's search for the best configuration.
#pragma once

#include "models/segmentation/scoring.h"
#include "models/unet/predictor.h"

namespace ingot::unet {

// An ensemble, and the cases that it scores.
struct Round {
  std::vector<Member> members;
  Selection selection;
};

// With --split val there is a round for each fold, in which that fold of every member scores the
// cases that it held out. Otherwise there is one.
std::vector<Round> rounds_of(const std::vector<Member>& members, Subset split,
                             segmentation::ScoredData& data);

struct BestConfiguration {
  template <class T>
  std::vector<T> chosen_from(const std::vector<T>& all) const {
    std::vector<T> chosen;
    chosen.reserve(members.size());
    for (const size_t index : members) chosen.push_back(all[index]);
    return chosen;
  }

  std::vector<size_t> members;  // one or two
  Json candidates;              // a row for each member and each pair, with its mean Dice
};

// Scores each member of the model alone and each pair of them, from one prediction by each. The
// best is the first with the highest mean Dice, as in nnUNetv2_find_best_configuration.
BestConfiguration find_best_configuration(const ModelFile& model, std::span<const Round> rounds,
                                          const segmentation::ScoredData& data, Runtime& runtime);

}  // namespace ingot::unet

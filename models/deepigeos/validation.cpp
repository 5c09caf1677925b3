#include "models/deepigeos/validation.h"

#include "models/deepigeos/scores.h"

namespace ingot::deepigeos {
namespace {

std::string bytes_of(const HostTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

template <class T>
std::vector<T> values_in(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return values;
}

// Named as upstream names it, but on the grid of its source.
void save_mask(const HeldOutCase& held_out, const std::vector<int16_t>& mask,
               const fs::path& folder, const std::string& ending) {
  const auto& [name, grids, grid] = held_out;
  const std::string file = segmentation::as_file_name(name) + ending;
  make_folder(folder);
  write_mask(folder / file, grids.source, on_source_grid(grid.on_source(mask), grids),
             /*replace=*/true);
}

}  // namespace

Json Validation::run(const Trainer& trainer, const ProcessGroup& group,
                     const fs::path& mask_folder) const {
  double loss = 0;
  ScoreSums sums;
  for (int round = 0; round * group.size() < int(cases.size()); ++round) {
    const auto in_round = std::span(cases).subspan(size_t(round) * group.size());
    // What each rank that had a case in this round gives.
    const auto gathered = [&](const std::function<HostTensor()>& result) {
      std::vector<std::string> all =
          group.all_gather(group.rank() < std::ssize(in_round) ? bytes_of(result()) : "");
      all.resize(std::min(all.size(), in_round.size()));
      return all;
    };
    // One at a time, since they are large.
    const auto save_masks = [&](const std::string& ending, bool proposal) {
      for (int owner = 0; owner < std::min<int64_t>(group.size(), std::ssize(in_round)); ++owner) {
        const std::string own =
            group.rank() == owner ? bytes_of(trainer.mask(round, proposal)) : "";
        const std::vector<std::string> masks = group.all_gather(own);
        if (group.is_first())
          save_mask(in_round[owner], values_in<int16_t>(masks[owner]), mask_folder, ending);
      }
    };

    for (const std::string& one : gathered([&] { return trainer.validate(round); }))
      loss += values_in<float>(one)[0] / double(cases.size());
    for (const std::string& one : gathered([&] { return trainer.scores(); }))
      sums.add(HostTensor::of(values_in<float>(one)));
    if (mask_folder.empty()) continue;
    save_masks(trainer.cascade.refines() ? "_rnet_pred.nii.gz" : "_pred.nii.gz", false);
    if (trainer.cascade.refines()) save_masks("_pnet_pred.nii.gz", true);
  }
  Json figures{{"validation_loss", loss}};
  figures.update(sums.figures("validation_"));
  return figures;
}

}  // namespace ingot::deepigeos

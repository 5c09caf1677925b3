#include "models/diffusion/supply.h"

#include "engine/ops/diffusion/hints.h"

namespace ingot::diffusion {

StepParamsBuffer::Planner PictureSupply::for_each_sample(const auto& item_of) const {
  return [item_of, samples = shard_.count](int64_t batch) {
    std::vector<decltype(item_of(batch, 0))> items(samples);
    for (int sample = 0; sample < samples; ++sample) items[sample] = item_of(batch, sample);
    return HostTensor::of(items);
  };
}

PictureSupply::PictureSupply(std::vector<Artwork> cases, const TrainingOptions& options,
                             const Shard& shard, const Batch& batch, Runtime& runtime)
    : cases_(std::move(cases)),
      options_(options),
      shard_(shard),
      steps_in_epoch_(options.steps_in_epoch(int(cases_.size()), shard.total)),
      order_(int(cases_.size()), options.seed),
      store_(contents(), options.data_budget, runtime),
      subjects_(ops::subjects_type(shard.count)),
      plans_{
          {{subjects_, for_each_sample(std::bind_front(&PictureSupply::subject_of, this)), runtime},
           {batch.keys, for_each_sample(std::bind_front(&PictureSupply::key_of, this)), runtime},
           {batch.noising, for_each_sample(std::bind_front(&PictureSupply::noising_of, this)),
            runtime}}},
      make_batch_(batch_graph(batch), runtime) {}

// A step's samples are numbered through its batches, so accumulating changes none of them.
kernels::SampleKey PictureSupply::key_of(int64_t batch, int sample) const {
  return {options_.seed, batch / options_.accumulated,
          batch % options_.accumulated * shard_.total + shard_.first + sample};
}

int PictureSupply::case_of(int64_t batch, int sample) {
  const auto [seed, step, within] = key_of(batch, sample);
  const auto place = int((step % steps_in_epoch_ * shard_.total * options_.accumulated + within) %
                         std::ssize(cases_));
  return options_.shuffles ? order_.of(step / steps_in_epoch_)[place] : place;
}

kernels::DiffusionSample PictureSupply::subject_of(int64_t batch, int sample) {
  const int index = case_of(batch, sample);
  const Artwork& artwork = cases_[index];
  const auto placed = [&](kernels::StoredPicture picture) {
    picture.at += store_.place_of(index, sample);
    return picture;
  };
  kernels::DiffusionSample subject = draw_subject(key_of(batch, sample));
  subject.colour = subject.reference = placed(artwork.stored_colour);
  subject.line = artwork.line.empty() ? subject.colour : placed(artwork.stored_line);
  return subject;
}

SamplerCoefficients PictureSupply::noising_of(int64_t batch, int sample) const {
  const NoiseSchedule& schedule = options_.description.schedule;
  return schedule.noising(
      key_of(batch, sample).stream(kernels::Use::timestep).below(schedule.steps()));
}

PhotoStore::Contents PictureSupply::contents() {
  std::vector<int64_t> bytes;
  std::ranges::transform(cases_, std::back_inserter(bytes), &Artwork::bytes);
  return {"picture", bytes,
          [this](int index, std::span<std::byte> to) { cases_[index].read_into(to); }, shard_.count,
          std::bind_front(&PictureSupply::case_of, this)};
}

Graph PictureSupply::batch_graph(const Batch& batch) const {
  Graph graph;
  const HintParams params{options_.description.architecture.size, cases_[0].line.empty(),
                          options_.warps};
  const auto [hints, clean] =
      make_hints(graph.read(subjects_), graph.read(store_.bytes()), params,
                 std::ranges::max(cases_, {}, &Artwork::max_pixels).max_pixels());
  graph.write(hints, batch.hints);
  graph.write(clean, batch.clean);
  return graph;
}

void PictureSupply::draw(int64_t batch) {
  for (StepParamsBuffer& plan : plans_) plan.take(batch);
  store_.bring(batch);
  make_batch_.run();
}

}  // namespace ingot::diffusion

// Each case as one volume of the network's size, made once and cached.
#pragma once

#include "io/tensors/tensor_cache.h"
#include "models/model.h"
#include "models/phtrans/description.h"
#include "models/segmentation/cases.h"

namespace ingot::phtrans {

struct Sample {
  HostTensor image;   // float
  HostTensor labels;  // bytes
};

// `scan` has labels. A fine sample is the box around them, and a coarse one the whole scan.
Sample preprocess(const segmentation::Case& scan, const Description& description, double margin_mm);

// The labelled cases that train, then the pseudo-labelled ones, and then those that are held out.
class Samples {
 public:
  // One pass over the cases, which checks them and fills the cache. With no cache it only checks.
  Samples(const Settings& settings, const fs::path& data, const fs::path& cache,
          const std::optional<ModelFile>& pretrained = {}, const ModelFile* checkpoint = nullptr);

  // Any thread may call it.
  Sample get(int index) const;

  const Description& description() const { return description_; }
  const std::vector<std::string>& problems() const { return dataset_.problems; }
  int labelled() const { return labelled_; }
  int pseudo_labelled() const { return pseudo_labelled_; }
  int trained() const { return labelled_ + pseudo_labelled_; }
  int held_out() const { return int(cases_.size()) - trained(); }
  size_t bytes_of_each() const {
    return volume(description_.architecture.size()) * (sizeof(float) + 1);
  }
  // Changes if any file, or its part in the run, does.
  std::string digest() const;

 private:
  void list_cases(const Settings& settings);
  void describe_grids(const Settings& settings, const ModelFile* origin,
                      const ModelFile* checkpoint);
  Digest key_of(const segmentation::CaseFiles& files) const;
  segmentation::Case read(int index) const;
  TensorFile load(int index) const;

  segmentation::Dataset dataset_;
  Description description_;
  segmentation::ReadOptions rules_{};
  double margin_mm_;
  std::unique_ptr<TensorCache> cache_;
  std::vector<segmentation::CaseFiles> cases_;
  std::vector<Digest> keys_;
  int labelled_ = 0, pseudo_labelled_ = 0;
};

}  // namespace ingot::phtrans

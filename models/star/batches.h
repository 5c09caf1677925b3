// The training faces on the device, and the program that makes each step's batch from them.
#pragma once

#include "engine/program.h"
#include "models/star/cutouts.h"

namespace ingot::star {

// One rank's samples. The maps are empty where the network has none.
struct Batch {
  Batch(const Description& description, int samples, const Runtime& runtime);

  size_t bytes() const;

  Variable image, landmarks, point_maps, edge_maps;
};

class FaceStore {
 public:
  FaceStore(int64_t pixels, const Scheme& scheme, Device& device);

  void add(const Cutout& cutout);
  // Once all faces are added. `order` lists the faces of the step's epoch.
  Graph batch_graph(const kernels::FaceRule& rule, const Variable& step, const Variable& order,
                    const Batch& batch) const;

 private:
  Scheme scheme_;
  Variable pixels_;
  int64_t filled_bytes_ = 0;
  std::vector<kernels::StoredFace> faces_;
  Points landmarks_;
};

}  // namespace ingot::star

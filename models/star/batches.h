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
  FaceStore(int64_t pixels, int64_t spare_pixels, const Scheme& scheme, Device& device);

  // Its pixels stay on the device if they fit those of the store. Gives whether they do.
  bool add(const Cutout& cutout);
  // For faces that do not: puts them in the spare room, in place of those that were there.
  void bring(const std::map<int, Picture>& absent) const;
  // Once all faces are added. `order` lists the faces of the step's epoch.
  Graph batch_graph(const kernels::FaceParams& params, const Variable& step, const Variable& order,
                    const Batch& batch);

 private:
  Scheme scheme_;
  Variable pixels_, table_;
  int64_t own_bytes_, filled_bytes_ = 0;
  std::vector<kernels::StoredFace> faces_;
  Points landmarks_;
};

}  // namespace ingot::star

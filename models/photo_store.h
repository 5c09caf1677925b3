// A data set's photographs as bytes. As many as fit the budget lie on the device. The others are
// decoded a few batches ahead, on a thread each.
#pragma once

#include "engine/variable.h"
#include "layers/read_ahead.h"
#include "models/budget.h"

namespace ingot {

class PhotoStore {
 public:
  struct Contents {
    std::string noun;                                              // for a case, in messages
    std::vector<int64_t> bytes;                                    // of each case
    std::function<void(int index, std::span<std::byte> to)> read;  // on any thread
    int samples;                                                   // of this rank, in each batch
    std::function<int(int64_t batch, int sample)> drawn;           // the case's index
  };

  PhotoStore(Contents contents, const DataBudget& budget, Runtime& runtime);

  const Variable& bytes() const { return bytes_; }
  // Where a case starts, once the batch in which this sample draws it has been brought.
  int64_t place_of(int index, int sample) const;
  // Waits for the device, unless all cases lie there.
  void bring(int64_t batch);

 private:
  static constexpr int kBatchesAhead = 3;
  using Brought = std::vector<std::span<const std::byte>>;  // for each sample; empty if it is there

  bool is_resident(int index) const { return index + 1 < std::ssize(resident_); }
  int64_t place_cases(size_t budget);
  void load_resident(const ProcessGroup& group) const;
  Prefetcher<Brought>::Job reader_for(int64_t batch) const;

  Contents contents_;
  std::vector<int64_t> resident_{0};  // the places of the first cases, and then the end of the last
  int64_t largest_absent_ = 0;        // each sample has this much room after those
  Variable bytes_;
  std::shared_ptr<std::byte> staging_;
  Prefetcher<Brought> ahead_;
};

}  // namespace ingot

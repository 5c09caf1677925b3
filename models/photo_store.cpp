#include "models/photo_store.h"

#include "io/console.h"
#include "io/text.h"
#include "models/photo_threads.h"

namespace ingot {
namespace {

constexpr int64_t kCasesLoadedAtOnce = 32;
constexpr int64_t kCaseAlignment = 16;

}  // namespace

PhotoStore::PhotoStore(Contents contents, const DataBudget& budget, Runtime& runtime)
    : contents_(std::move(contents)),
      ahead_(kBatchesAhead, [this](int64_t batch) { return reader_for(batch); }) {
  // The ranks of a process decode the cases together, and so must keep the same ones.
  const auto allowed = runtime.group.once_per_process([&] { return budget.bytes(runtime); });
  bytes_ = Variable(*runtime.device,
                    {DType::u8, {place_cases(*allowed) / kCaseAlignment, kCaseAlignment}});
  if (largest_absent_ > 0) {
    staging_ =
        runtime.device->allocate_pinned(largest_absent_ * contents_.samples * (kBatchesAhead + 1));
  }
  load_resident(runtime.group);
}

int64_t PhotoStore::place_cases(size_t budget) {
  int64_t total = 0;
  for (const int64_t bytes : contents_.bytes) {
    total += round_up(bytes, kCaseAlignment);
    if (size_t(total) <= budget) {
      resident_.push_back(total);
    } else {
      largest_absent_ = std::max(largest_absent_, round_up(bytes, kCaseAlignment));
    }
  }
  if (largest_absent_ > 0) {
    note("the {}s take {}, and run.data_gb allows {}, so the rest are decoded for each step",
         contents_.noun, format_bytes(double(total)), format_bytes(double(budget)));
  }
  return resident_.back() + largest_absent_ * contents_.samples;
}

void PhotoStore::load_resident(const ProcessGroup& group) const {
  const int64_t count = std::ssize(resident_) - 1;
  Progress progress("loading " + contents_.noun, count);
  // Processes may keep different numbers, and each meeting takes them all.
  for (int64_t first = 0; first < std::ssize(contents_.bytes); first += kCasesLoadedAtOnce) {
    const int64_t start = std::min(first, count);
    const int64_t end = std::min(first + kCasesLoadedAtOnce, count);
    const auto chunk = group.once_per_process([&] {
      std::vector<std::byte> bytes(resident_[end] - resident_[start]);
      if (bytes.empty()) return bytes;
      refuse_problems("the data", for_photos(end - start, [&](int64_t i) {
                        contents_.read(int(start + i), std::span(bytes).subspan(
                                                           resident_[start + i] - resident_[start],
                                                           contents_.bytes[start + i]));
                      }));
      return bytes;
    });
    bytes_.upload_at(resident_[start], *chunk);
    progress.advance(end - start);
  }
}

int64_t PhotoStore::place_of(int index, int sample) const {
  return is_resident(index) ? resident_[index] : resident_.back() + sample * largest_absent_;
}

Prefetcher<PhotoStore::Brought>::Job PhotoStore::reader_for(int64_t batch) const {
  std::vector<int> drawn(contents_.samples);
  for (int i = 0; i < contents_.samples; ++i) drawn[i] = contents_.drawn(batch, i);
  return [this, batch, drawn] {
    Brought brought(drawn.size());
    refuse_problems("the data", for_photos(contents_.samples, [&](int64_t sample) {
                      if (is_resident(drawn[sample])) return;
                      const int64_t room = batch % (kBatchesAhead + 1) * contents_.samples + sample;
                      const std::span to(staging_.get() + room * largest_absent_,
                                         contents_.bytes[drawn[sample]]);
                      contents_.read(drawn[sample], to);
                      brought[sample] = to;
                    }));
    return brought;
  };
}

void PhotoStore::bring(int64_t batch) {
  if (largest_absent_ == 0) return;
  for (int64_t at = resident_.back(); const auto& bytes : ahead_.take(batch))
    bytes_.upload_at(std::exchange(at, at + largest_absent_), bytes);
}

}  // namespace ingot

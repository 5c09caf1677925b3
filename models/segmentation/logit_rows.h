// A network's logits for a volume, resized linearly to another grid and handed over row by row.
#pragma once

#include "models/segmentation/resample.h"
#include "models/segmentation/sliding_window.h"

namespace ingot::segmentation {

// `logits` is [outputs, w]. It is called on several threads at once, for different rows.
using RowWriter = std::function<void(int slice, int row, std::span<const float> logits)>;

// `image` has the size `back.from`. Works in strips of at most `most_rows` of its rows, which must
// be two or more: a window that lies in several strips runs for each.
void for_logit_rows(const HostTensor& image, const WindowNetwork& network, const Resizing& back,
                    int most_rows, const RowWriter& write);

}  // namespace ingot::segmentation

// What the values in a data set's masks mean. Inside Ingot a *label* is an index into `values`, so
// that files may use any whole numbers.
#pragma once

#include "io/documents.h"
#include "layers/segmentation_loss.h"

namespace ingot::segmentation {

struct LabelScheme {
  std::vector<int> values;                // rising from 0, the background
  std::vector<std::string> output_names;  // one for each output of the network
  Targets targets;
  std::vector<int> painted_values = {};  // with regions, what each output writes, in order

  // From dataset.json's "labels", in nnU-Net's form or the Decathlon's, and "regions_class_order".
  static LabelScheme parse(const Json& labels, const Json* regions_class_order);

  // Gives what `parse` takes, under those two keys.
  Json to_json() const;

  // -1 if the value is not declared.
  int label_of(int value) const;
  std::vector<int> values_of_output(int output) const;
};

// Whether each output stands for the same class, by its name.
bool same_classes(const LabelScheme& a, const LabelScheme& b);

// Which label, and which output, each becomes in a left-right mirror.
struct MirrorPairs {
  std::vector<int16_t> labels;
  std::vector<int32_t> outputs;
  std::vector<bool> listed;  // by label. One that is paired with itself is listed, and stays

  // `pairs` lists [left, right], by name or by value.
  static MirrorPairs parse(const Json& pairs, const LabelScheme& scheme);
};

}  // namespace ingot::segmentation

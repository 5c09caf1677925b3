// What the values in a data set's masks mean. Inside Ingot a *label* is an index into `values`, so
// that files may use any whole numbers.
#pragma once

#include "io/documents.h"
#include "layers/segmentation_loss.h"

namespace ingot::segmentation {

struct LabelScheme {
  std::vector<int> values;                // ascending; the first is 0, the background
  std::vector<std::string> output_names;  // one for each output of the network
  Targets targets;
  std::vector<int> painted_values = {};  // with regions, the value that each output writes

  // Parses dataset.json's "labels", in nnU-Net's or the Decathlon's form, and its
  // "regions_class_order".
  static LabelScheme parse(const Json& labels, const Json* regions_class_order);
  static LabelScheme binary() { return parse({{"background", 0}, {"foreground", 1}}, nullptr); }

  // Returns an object with "labels" and "regions_class_order", as `parse` reads them.
  Json to_json() const;

  // Returns -1 if the value is not declared.
  int label_of(int value) const;
  std::vector<int> values_of_output(int output) const;
  // Returns the value that each output writes to a mask.
  std::span<const int> mask_values() const {
    return std::span(targets.regions ? painted_values : values).first(targets.outputs());
  }
};

// Converts label values to labels. An undeclared value counts as background.
std::vector<int16_t> predicted_labels(std::span<const uint16_t> values, const LabelScheme& scheme);

// Whether both schemes have the same outputs, judged by their names.
bool same_classes(const LabelScheme& a, const LabelScheme& b);

// The label or output that each one becomes when a scan is mirrored from left to right.
struct MirrorPairs {
  std::vector<int16_t> labels;
  std::vector<int32_t> outputs;
  std::vector<bool> listed;  // whether each label is in a pair, if only with itself

  // `pairs` lists [left, right], by name or by value.
  static MirrorPairs parse(const Json& pairs, const LabelScheme& scheme);
};

}  // namespace ingot::segmentation

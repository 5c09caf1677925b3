// The entries of upstream's sections `model`, `optim`, `datas` and `logger`, in Ingot's terms.
#pragma once

#include "models/upstream.h"

namespace ingot::diffusion {

struct Entry {
  Json tree;
  std::string source;  // for messages
};

// `defaults` is YAML, and gives the keys. Any others get a warning, or with `strict` a refusal.
Settings entry_settings(const Entry& entry, const char* defaults, bool strict);

struct ModelEntry {
  explicit ModelEntry(const Entry& entry);

  Json design;  // the settings of the network and the noise
  double dropout;
  fs::path checkpoint;  // with .safetensors for a PyTorch file that is absent or converted
};

struct DataEntry {
  explicit DataEntry(const Entry& entry);

  fs::path colours, lines;
  int64_t size, batch;
  bool warps, shuffles, drops_last;
};

Json optimizer_settings_of(const Entry& entry);
TaskLog log_of(const Entry& entry);

}  // namespace ingot::diffusion

#include "launcher/run_folder.h"

#include <fcntl.h>

#include "engine/error.h"

namespace ingot {

RunFolder::RunFolder(fs::path path, bool resume)
    : path_(std::move(path)), made_here_(!fs::exists(path_)) {
  make_folder(path_);
  if (!lock_.emplace(path_, O_RDONLY).try_lock()) {
    refuse("{}: another run is writing to it. Wait for that, or choose another --out",
           path_.string());
  }
  if (!resume && !visible_entries(path_).empty()) {
    refuse("{}: is not empty. Pass --resume to go on with the run in it, or choose another --out",
           path_.string());
  }
  if (!fs::exists(checkpoint())) {
    const bool foreign_log = !fs::exists(config()) && fs::exists(path_ / "metrics.jsonl");
    if (fs::exists(model()) || fs::exists(report()) || fs::exists(validation()) || foreign_log) {
      refuse("{}: holds results but no {} to resume from. Choose another --out", path_.string(),
             kCheckpointFile);
    }
    refuse_newer_files();
  }
  if (fs::exists(config()) && !is_run_config(config())) {
    refuse("{}: is not a run's own, and would be replaced. Move it away, or choose another --out",
           config().string());
  }
  remove_partial_files(path_);
  remove_partial_files(validation());
}

void RunFolder::refuse_newer_files() const {
  for (const fs::path& file : {scores(), split(), warnings()}) {
    if (fs::exists(file))
      refuse("{}: is not this run's own, and would be replaced. Move it away", file.string());
  }
}

RunFolder::~RunFolder() {
  std::error_code not_empty;
  if (made_here_) fs::remove(path_, not_empty);
}

}  // namespace ingot

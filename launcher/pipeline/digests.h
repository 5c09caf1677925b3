// How a pipeline notices that something has changed.
#pragma once

#include <set>

#include "io/digest.h"
#include "io/files.h"

namespace ingot {

// What a task leaves in its output folder.
constexpr const char* kTaskRecord = ".ingot-task.json";

// Absolute, without links and without a last slash.
fs::path resolved(const fs::path& path);

// The file, or those in the folder at any depth, less the `logs` and other tasks' outputs.
std::vector<fs::path> files_of(const fs::path& path, const std::set<fs::path>& logs);

std::string content_digest(const fs::path& file);

// The one model that a path holds, or its folds, or none.
std::vector<fs::path> models_at(const fs::path& path);

// A model counts by its weights, since resuming a finished run writes those again beside other
// settings. Other files count by their names, sizes and times, since there may be very many.
void add_input(Digest& digest, const fs::path& path, const std::set<fs::path>& logs = {});
std::string input_digest(const fs::path& path);

}  // namespace ingot

// The digests by which a pipeline notices that a task's inputs or outputs have changed.
#pragma once

#include <set>

#include "io/digest.h"
#include "io/files.h"

namespace ingot {

// The name of the TaskRecord in a task's output folder.
constexpr const char* kTaskRecord = ".ingot-task.json";

// Returns the absolute path, with links resolved and no trailing slash.
fs::path resolved(const fs::path& path);

// Returns the file itself, or a folder's files at any depth, without `logs` and without the outputs
// of tasks in its subfolders.
std::vector<fs::path> files_of(const fs::path& path, const std::set<fs::path>& logs);

// Returns the model at a path, or its folds. Empty if it holds neither.
std::vector<fs::path> models_at(const fs::path& path);

// Adds an input to a digest. A model is hashed by its weights alone, since resuming a finished run
// rewrites the file with other settings. Other files are hashed by name, size and modification
// time, since there may be very many.
void add_input(Digest& digest, const fs::path& path, const std::set<fs::path>& logs = {});
std::string input_digest(const fs::path& path);

}  // namespace ingot

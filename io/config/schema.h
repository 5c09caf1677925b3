// A recipe's settings, with the role that each key plays in a run.
//
// A config is a struct whose members are initialised from a Schema, so one line gives a key its
// name, type, range and roles, and constructing the struct is the only validation:
//
//   int batch_size = schema["batch_size"].integer(1, 4096);
//   fs::path images = schema.declare("data.images", Schema::kDataPath).text();
#pragma once

#include "io/config/settings.h"

namespace ingot {

class Schema : public Settings {
 public:
  // A key with no role is fixed for the life of a run and of its model.
  enum Role : uint16_t {
    kFreeOnResume = 1 << 0,
    kFreeAtInference = 1 << 1,
    kMovable = 1 << 2,    // on resume its path may change, but may not be added or removed
    kTransient = 1 << 3,  // its value in training does not carry over to inference
    kPerHost = 1 << 4,    // it may differ between the processes of a run
    kPath = 1 << 5,       // it names a file or a folder, which a pipeline's earlier task may write
    kFolder = 1 << 6,     // it names a folder that is listed, so a new file there changes the run
    kModel = 1 << 7,      // it names a model that the run builds on
    kLocal = 1 << 8,      // it may hold a path or a name, so model files omit it, like a kPath

    // Data may move at any time, because checksums guard what the files hold.
    kDataPath = kPath | kPerHost | kFreeOnResume,
    kDataFolder = kDataPath | kFolder,
    kModelPath = kPath | kPerHost | kModel,
  };

  explicit Schema(const Settings& settings) : Settings(settings) {}

  const Setting& declare(const std::string& key, unsigned roles);
  // Gives these roles to every key under a section, such as "run".
  void declare_section(const std::string& section, unsigned roles);
  bool has_role(const std::string& key, unsigned roles) const;

  // Refuses any difference between the two, except in keys that have the role `free`.
  void refuse_changes(const Settings& before, const Settings& after, Role free,
                      const std::string& reason) const;

 private:
  std::map<std::string, unsigned> roles_;
};

}  // namespace ingot

#include "launcher/pipeline/record.h"

#include <boost/algorithm/hex.hpp>
#include <fstream>

#include "engine/error.h"

namespace ingot {
namespace {

// The names are in hex, since a file's need not be UTF-8, and JSON must be.
Json digests_to_json(const TaskRecord::Digests& digests) {
  Json list = Json::array();
  for (const auto& [name, digest] : digests)
    list.push_back(Json::array({boost::algorithm::hex(name), digest}));
  return list;
}

TaskRecord::Digests digests_in(const Json& list) {
  TaskRecord::Digests digests;
  for (const Json& pair : list)
    digests[boost::algorithm::unhex(pair.at(0).get<std::string>())] = pair.at(1);
  return digests;
}

}  // namespace

std::optional<TaskRecord> TaskRecord::read(const fs::path& file) {
  if (std::error_code absent; !fs::exists(file, absent)) return std::nullopt;
  const Json tree = parse_json(read_file(file, size_t{1} << 30), file);
  try {
    TaskRecord record{tree.at("state"),
                      tree.at("pipeline"),
                      tree.at("fingerprint"),
                      tree.at("origins"),
                      tree.value("settings_of_model", ""),
                      digests_in(tree.value("read", Json::array())),
                      digests_in(tree.at("written")),
                      tree.contains("read"),
                      tree.at("printed")};
    std::ifstream journal(journal_of(file));
    // A line that a kill cut short has no end, and its file never appeared.
    for (std::string line; std::getline(journal, line) && !journal.eof();) {
      for (const auto& [name, digest] : digests_in(Json::parse(line)))
        record.written[name] = digest;
    }
    return record;
  } catch (const std::exception&) {
    refuse("{}: is damaged. Remove it", file.string());
  }
}

void TaskRecord::write(const fs::path& file, fs::perms permissions) const {
  make_folder(file.parent_path());
  write_file(file,
             {to_json_text({{"state", state},
                            {"pipeline", pipeline},
                            {"fingerprint", fingerprint},
                            {"origins", origins},
                            {"settings_of_model", settings_of_model},
                            {"read", digests_to_json(read_files)},
                            {"written", digests_to_json(written)},
                            {"printed", printed}}),
              "\n"},
             permissions);
  fs::remove(journal_of(file));
}

std::string TaskRecord::journal_line(const std::string& name, const std::string& digest) {
  return digests_to_json({{name, digest}}).dump() + '\n';
}

}  // namespace ingot

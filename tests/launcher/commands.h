// A scratch folder with a small data set in `data`, and the program run inside it.
#pragma once

#include "io/documents.h"
#include "tests/support/process.h"
#include "tools/phantoms.h"

namespace ingot::test {

class Commands : public testing::Test {
 protected:
  Commands() { write_phantom_dataset(folder_ / "data", 5, 12); }

  static std::string training(const std::string& more) {
    return "train unet-tiny --data data " + more;
  }

  Outcome succeeds(const std::string& line, const Process::Options& options = {}) const {
    Outcome outcome = Process(folder_.path(), words(line), options).finish();
    EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.err;
    EXPECT_THAT(outcome.err,
                testing::Not(testing::HasSubstr("is passed over for the convolution")));
    return outcome;
  }
  void fails(int status, const std::string& line, const std::vector<std::string>& parts,
             const Process::Options& options = {}) const {
    const Outcome outcome = Process(folder_.path(), words(line), options).finish();
    EXPECT_EQ(outcome.status, status) << line;
    EXPECT_THAT(outcome.err, mentions(parts)) << line;
    EXPECT_EQ(outcome.out, "") << line;
  }
  Json json_of(const std::string& line) const {
    return Json::parse(succeeds(line + " --json").out);
  }

  std::string file(const std::string& name) const { return contents_of(folder_ / name); }
  // Without the timings.
  std::vector<Json> log_of(const std::string& run) const {
    std::vector<Json> records;
    std::istringstream lines(file(run + "/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      Json& record = records.emplace_back(Json::parse(line));
      for (const char* timing : {"time", "steps_per_second", "data_share"}) record.erase(timing);
    }
    return records;
  }
  // Hidden ones too.
  std::vector<std::string> names_in(const std::string& name) const {
    std::vector<std::string> names;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / name))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  std::vector<std::string> masks_in(const std::string& name) const {
    std::vector<std::string> names = names_in(name);
    std::erase_if(names, [](const std::string& one) {
      return one == ".ingot-masks.jsonl" || one == "labels.txt" || one == "volumes.csv";
    });
    return names;
  }

  Scratch folder_;
};

}  // namespace ingot::test

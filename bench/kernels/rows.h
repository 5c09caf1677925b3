// The benchmark's rows: each is one kernel on one workload, checked and then timed.
#pragma once

#include <deque>
#include <set>

#include "bench/kernels/kernel.h"
#include "bench/kernels/workloads.h"
#include "engine/device_rates.h"
#include "launcher/devices.h"

namespace ingot::bench {

// A device, and the type to compute in.
class Target {
 public:
  // The default type is that of the devices' settings.
  Target(const Devices& devices, const std::string& device_name, int threads,
         std::optional<DType> dtype, std::optional<DeviceRates> rates);

  bool is_gpu() const { return !own.device->gpu_identity().empty(); }
  // Are measured on first use, unless they were given.
  const DeviceRates& rates();

  // On a GPU, each allows other kernels for a convolution.
  Runtime own, thin, library;
  int threads;
  std::string name;
  std::string description;  // of the device, which may not answer after a fault

 private:
  std::optional<DeviceRates> rates_;
};

struct Measurement {
  std::vector<double> seconds;  // of each run, shortest first
  std::optional<double> error;  // empty if the only reference is the kernel itself
  double bytes = 0, operations = 0;
  double floor_seconds = 0;
  bool is_memory_bound = false;
  std::string plan = {};

  double median() const { return seconds[seconds.size() / 2]; }
};

struct Row {
  std::string problem_name() const { return workload.name + '/' + target->name; }
  std::string name() const { return problem_name() + '/' + kernel; }

  Workload workload;
  Target* target;
  std::string kernel;  // own, thin, library, or a user's name
  std::optional<ingot_kernel> user = {};
  // A row that has run has one of these.
  std::optional<Measurement> measured = {};
  std::string failure = {};
};

class Rows {
 public:
  // By default a row has 15 timed runs, or fewer if they are slow.
  Rows(std::vector<ingot_kernel> user_kernels, std::optional<int> runs);

  // Adds a row for each kernel that takes the workload, unless they are there already. If there are
  // user's kernels, it adds only a workload that one of those takes.
  void add(Workload workload, Target& target);
  void measure(Row& row);
  // Returns the shortest time of Ingot's and the library's rows for the same problem, if any has
  // run.
  std::optional<double> ingot_seconds(const Row& row) const;

  std::deque<Row> all;
  // Maps a kind of layer and a reason to the first workload that was left out for it.
  std::map<std::pair<std::string, std::string>, std::string> left_out;

 private:
  const TestCase& test_case(const Row& row, size_t index);
  double checked_error(const Row& row, Kernel& kernel, size_t index);
  Measurement measure_problem(const Row& row);

  std::vector<ingot_kernel> user_kernels_;
  std::optional<int> runs_;
  std::set<std::string> problem_names_;
  std::string fatal_row_;  // the one that left the GPU unusable, if any
  // The test cases of the latest problem, which its rows share.
  std::string cached_name_;
  std::deque<TestCase> cached_;
};

}  // namespace ingot::bench

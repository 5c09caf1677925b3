// Uses the library through its C++ header, as a long-lived program would. TSan or LSan watches.
//   ingot_soak threads|rounds FOLDER_OF_MODELS
#include <cmath>
#include <future>
#include <ingot/ingot.hpp>
#include <iostream>
#include <optional>
#include <thread>

namespace {

namespace fs = std::filesystem;
using Result = std::vector<float>;

constexpr int kSide = 8;
constexpr std::array kModelFolders{"run", "rnet", "phtrans", "star", "monouni"};
constexpr ingot_options kOnTwoThreads{"cpu", "run.threads: 2", "", nullptr};

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("expected: ") + what);
}

const std::vector<uint8_t>& waves() {
  static const std::vector<uint8_t> values = [] {
    std::vector<uint8_t> made(size_t{kSide} * kSide * kSide);
    for (size_t i = 0; i < made.size(); ++i)
      made[i] = uint8_t(120 + 110 * std::sin(0.37 * double(i)));
    return made;
  }();
  return values;
}

ingot_volume scan() {
  return ingot::volume_of(waves().data(), waves().size(), {kSide, kSide, kSide}, {1, 1, 1});
}

Result predict(const ingot::Model& model, const ingot::Call& call = {}) {
  if (model.info().task == INGOT_TASK_LANDMARKS) {
    Result places;
    for (const ingot_landmark& point : model.find_landmarks(
             {waves().data(), waves().size(), 0, INGOT_HOST, INGOT_GREY, 24, 20}, nullptr, call))
      places.insert(places.end(), {point.x, point.y});
    return places;
  }
  if (model.info().task == INGOT_TASK_OBJECTS) {
    Result depths;
    for (const ingot_object& object :
         model.detect_objects({waves().data(), waves().size(), 0, INGOT_HOST, INGOT_GREY, 24, 20},
                              {{30, 0, 12, 0, 0, 30, 10, 0, 0, 0, 1, 0}, {0, -1, -0.2}}, call))
      depths.push_back(object.z);
    return depths;
  }
  const std::vector<uint16_t> labels =
      model.info().task == INGOT_TASK_SEGMENT
          ? model.segment(scan(), call)
          : ingot::Session(model, scan(), call)
                .refine({{{2, 3, 4}, INGOT_VOXELS, INGOT_FOREGROUND}});
  return {labels.begin(), labels.end()};
}

template <class Action>
ingot_status status_of(const Action& action) {
  try {
    return action(), INGOT_OK;
  } catch (const ingot::Error& error) {
    return error.status();
  }
}

// Each pair of models, on two threads that also share a third.
void use_two_threads(const fs::path& folder) {
  std::vector<Result> alone;
  alone.reserve(kModelFolders.size());
  for (const char* name : kModelFolders)
    alone.push_back(predict(ingot::Model(folder / name, kOnTwoThreads)));
  for (size_t first = 0; first < alone.size(); ++first) {
    const ingot::Model shared(folder / kModelFolders[first], kOnTwoThreads);
    const auto work = [&](size_t own) {
      const ingot::Model model(folder / kModelFolders[own], kOnTwoThreads);
      expect(predict(model) == alone[own], "a model gives what it gave alone");
      expect(predict(shared) == alone[first], "a shared model gives what it gave alone");
      const std::string missing = "missing " + std::to_string(own);
      expect(status_of([&] { ingot::Model{folder / missing}; }) == INGOT_BAD_MODEL &&
                 std::string(ingot_last_error()).find(missing) != std::string::npos,
             "each thread has its own message");
    };
    for (size_t second = first; second < alone.size(); ++second) {
      std::future<void> other = std::async(std::launch::async, work, second);
      work(first);
      other.get();
    }
  }
}

std::ptrdiff_t files_in_use() {
  std::ptrdiff_t count = 0;
  for (const char* list : {"/proc/self/fd", "/proc/self/map_files"})
    count += std::distance(fs::directory_iterator(list), {});
  return count;
}

void end_early(const ingot::Model& model) {
  ingot::Call call;
  int asked = 0;
  call.cancelled = [&] { return ++asked > 1; };
  expect(status_of([&] { predict(model, call); }) == INGOT_CANCELLED, "a call is cancelled");
  call.cancelled = {};
  call.progress = [](double done) {
    if (done > 0) throw std::domain_error("from a callback");
  };
  try {
    predict(model, call);
    expect(false, "a callback's exception reaches the caller");
  } catch (const std::domain_error&) {
    return;
  }
}

void go_a_thousand_rounds(const fs::path& folder) {
  std::ptrdiff_t at_first = 0;
  for (size_t round = 0; round < 1000; ++round) {
    const size_t which = round % kModelFolders.size();
    std::optional<ingot::Model> model(std::in_place, folder / kModelFolders[which], kOnTwoThreads);
    predict(*model);
    if (round % 24 == 0 && model->info().task == INGOT_TASK_REFINE) {
      const ingot::Session session(*model, scan());
      model.reset();
      session.refine({});
    } else if (round % 24 == 0) {
      end_early(*model);
    }
    model.reset();
    if (round == 99) at_first = files_in_use();
  }
  expect(files_in_use() == at_first, "no file stays open or mapped");
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  // The last that was joined may be listed for a moment more.
  for (int wait = 0; wait < 200 && threads() > 1; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  expect(threads() == 1, "no thread is left");
}

}  // namespace

int main(int count, char** words) {
  try {
    expect(count == 3, "a mode and a folder");
    (words[1] == std::string_view("threads") ? use_two_threads : go_a_thousand_rounds)(words[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

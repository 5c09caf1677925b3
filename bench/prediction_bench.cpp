// Times the library on a volume of raw floats, from host memory to host memory: a whole prediction,
// or for an R-Net, one more click. prediction.py drives it.
#include <CLI/CLI.hpp>
#include <chrono>
#include <fstream>
#include <ingot/ingot.hpp>
#include <nlohmann/json.hpp>

namespace {

struct Request {
  std::string model, voxels, labels, settings;
  std::array<int32_t, 3> size{};
  int runs = 7;
};

nlohmann::json measure(const Request& request) {
  const ingot::Model model(request.model, {nullptr, request.settings.c_str(), nullptr, nullptr});
  std::vector<float> voxels(std::filesystem::file_size(request.voxels) / sizeof(float));
  std::ifstream(request.voxels, std::ios::binary)
      .read(reinterpret_cast<char*>(voxels.data()), std::streamsize(voxels.size() * sizeof(float)));
  const ingot_volume volume =
      ingot::volume_of(voxels.data(), voxels.size(), request.size, {1, 1, 1});
  std::vector<uint8_t> values(voxels.size());
  const ingot_labels labels = ingot::labels_in(values.data(), values.size());

  std::optional<ingot::Session> session;
  if (model.info().task == INGOT_TASK_REFINE) session.emplace(model, volume);
  std::vector<ingot_click> clicks;
  std::vector<double> milliseconds;
  for (int run = 0; run <= request.runs; ++run) {  // run 0 is a warm-up
    const auto along = [&](int a) { return (request.size[a] - 1.0) * run / request.runs; };
    clicks.push_back({{along(0), along(1), along(2)},
                      INGOT_VOXELS,
                      run % 2 == 0 ? INGOT_FOREGROUND : INGOT_BACKGROUND});
    const auto start = std::chrono::steady_clock::now();
    session ? session->refine_into(clicks, labels) : model.segment_into(volume, labels);
    const std::chrono::duration<double, std::milli> taken =
        std::chrono::steady_clock::now() - start;
    if (run > 0) milliseconds.push_back(taken.count());
  }
  std::ofstream(request.labels, std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()), std::ssize(values));
  return {{"device", model.info().device},
          {"description", nlohmann::json::parse(model.info().description)},
          {"milliseconds", milliseconds}};
}

}  // namespace

int main(int count, char** words) try {
  Request request;
  CLI::App app("Times a prediction, or a click, through the library");
  app.add_option("MODEL", request.model)->required();
  app.add_option("VOXELS", request.voxels, "Raw float32, with a spacing of 1 mm")->required();
  app.add_option("LABELS", request.labels, "Gets the last result, as raw bytes")->required();
  app.add_option("--size", request.size, "x,y,z")->delimiter(',')->required();
  app.add_option("--settings", request.settings);
  app.add_option("--runs", request.runs)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, count, words);
  std::cout << measure(request) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}

#include "models/diffusion/prediction.h"

#include <set>

#include "io/image/photograph.h"
#include "io/text.h"
#include "models/destinations.h"
#include "models/diffusion/dataset.h"
#include "models/diffusion/painter.h"
#include "models/photo_threads.h"

namespace ingot::diffusion {
namespace {

struct Order {
  fs::path drawing, reference, result;
  std::string problem = {};  // if it has no reference

  Commission read() const {
    if (!problem.empty()) throw InputError(problem);
    return {read_artwork(drawing), read_artwork(reference)};
  }
};

// Empty unless there is just one.
fs::path only_child(const fs::path& folder, bool (*named)(const fs::path&)) {
  std::vector<fs::path> children = visible_entries(folder);
  std::erase_if(children, [&](const fs::path& c) { return !named(c) || !fs::is_directory(c); });
  return children.size() == 1 ? children[0] : fs::path();
}

fs::path beside(const fs::path& lines) {
  return names_lines(lines) ? only_child(lines.parent_path(), names_colours) : fs::path();
}

class References {
 public:
  explicit References(fs::path given) : given_(std::move(given)) {
    if (!given_.empty() && !fs::exists(given_))
      refuse("{}: does not exist. Check the path", given_.string());
  }

  // The one for all drawings, or its namesake in the given folder or the one beside its own.
  fs::path of(const fs::path& drawing) {
    if (!given_.empty() && !fs::is_directory(given_)) return given_;
    const fs::path home = drawing.parent_path();
    const auto [known, added] = namesakes_.try_emplace(given_.empty() ? home : given_);
    if (added) known->second = list(given_.empty() ? beside(home) : given_);
    std::vector<fs::path> found = known->second[drawing.stem()];
    if (found.size() > 1)
      std::erase_if(found, [&](const fs::path& f) { return f.filename() != drawing.filename(); });
    if (found.size() == 1) return found[0];
    refuse("{}: has no reference of the same name. {}", drawing.string(),
           given_.empty() ? "Give a picture, or a folder of them, with --reference"
                          : "Add one to " + given_.string());
  }

 private:
  using ByStem = std::map<fs::path, std::vector<fs::path>>;

  static ByStem list(const fs::path& folder) {
    ByStem pictures;
    for (const fs::path& file :
         folder.empty() ? std::vector<fs::path>() : visible_entries(folder)) {
      if (is_photograph(file)) pictures[file.stem()].push_back(file);
    }
    return pictures;
  }

  fs::path given_;
  std::map<fs::path, ByStem> namesakes_;
};

std::vector<Order> orders_of(const Settings& settings, const PredictionRequest& request) {
  const std::string prefix = settings.text("prediction.prefix");
  if (prefix.size() > 100 || prefix.find_first_of({'/', '\0'}) != std::string::npos)
    settings.reject("prediction.prefix", "the start of a file's name");
  std::vector<fs::path> inputs = request.inputs;
  for (fs::path& input : inputs) {  // a data set's folder stands for its line drawings
    const fs::path lines = fs::is_directory(input) ? only_child(input, names_lines) : fs::path();
    if (!lines.empty() && std::ranges::none_of(visible_entries(input), is_photograph))
      input = lines;
  }
  References references(request.reference);
  std::vector<Order> orders;
  for (const fs::path& drawing : photographs_among(inputs, [](const fs::path&) { return false; })) {
    Order& order = orders.emplace_back(
        Order{drawing, {}, request.out / (prefix + drawing.filename().string())});
    std::vector<std::string> problems;
    collect_errors(problems, [&] { order.reference = references.of(drawing); });
    if (!problems.empty()) order.problem = problems[0];
  }
  return orders;
}

void check_results(std::span<const Order> orders, const PredictionRequest& request) {
  std::set<fs::path> sources;
  for (const Order& order : orders) {
    for (const fs::path& source : {order.drawing, order.reference})
      sources.insert(fs::weakly_canonical(source));
  }
  OutputPaths destinations;
  for (const Order& order : orders) {
    if (destinations.claim(order.result, order.drawing) &&
        sources.contains(fs::canonical(order.result)))
      refuse("{}: is among the inputs, and the result would replace it. Choose another --out",
             order.result.string());
  }
  destinations.check(request, [](const std::string& own, const std::string& neighbour) {
    return (names_colours(own) && names_lines(neighbour)) ||
           (names_lines(own) && names_colours(neighbour));
  });
}

// Orders that are sampled together. One that fails does not stop the others.
class Sitting {
 public:
  Sitting(std::span<const Order> orders, std::shared_ptr<Colourist> colourist)
      : orders_(orders.begin(), orders.end()),
        colourist_(std::move(colourist)),
        failures_(orders.size()),
        results_(orders.size()) {}

  void read() {
    for (size_t i = 0; i < orders_.size(); ++i) {
      try {
        commissions_.push_back(orders_[i].read());
      } catch (const std::exception&) {
        failures_[i] = std::current_exception();
      }
    }
  }
  fs::path paint(size_t index) {
    if (failures_[index]) std::rethrow_exception(failures_[index]);
    if (commissions_.empty()) return orders_[index].result;
    std::vector<Painting> paintings = colourist_->painter().paint(commissions_);
    commissions_.clear();
    for (size_t i = 0, next = 0; i < orders_.size(); ++i) {
      if (!failures_[i]) results_[i] = std::move(paintings[next++].result);
    }
    return orders_[index].result;
  }
  void write(size_t index) {
    const fs::path& path = orders_[index].result;
    const Picture picture = std::move(results_[index]);
    write_file(path, {lowercase(path.extension()) == ".png" ? to_png(picture) : to_jpeg(picture)});
  }

 private:
  std::vector<Order> orders_;
  std::shared_ptr<Colourist> colourist_;
  std::vector<Commission> commissions_;  // of those that have not failed, until they are painted
  std::vector<std::exception_ptr> failures_;
  std::vector<Picture> results_;
};

}  // namespace

std::vector<fs::path> reference_folders(const fs::path& input) {
  if (!fs::exists(input)) return {};
  const fs::path whole = fs::absolute(input);
  return {beside(((fs::is_directory(whole) ? whole : whole.parent_path()) / "")
                     .lexically_normal()
                     .parent_path())};
}

std::vector<std::string> colouring_problems(const Settings& settings,
                                            const PredictionRequest& request) {
  Colourist::params_of(settings);
  // Against the loosest limits, since the model's own are in its description.
  const Json longest{{"noise", {{"steps", 10'000}, {"first_beta", 1e-4}, {"last_beta", 1e-2}}}};
  static_cast<void>(SamplingOptions(settings, NoiseSchedule(Settings(longest))));
  if (!settings.is_auto("prediction.size")) settings.integer("prediction.size", 1, kLargestSize);
  const std::vector<Order> orders = orders_of(settings, request);
  return for_photos(std::ssize(orders), [&](int64_t i) { orders[i].read(); });
}

std::vector<PredictionJob> colouring_jobs(const ModelFile& model, const Settings& settings,
                                          const PredictionRequest& request, Runtime& runtime) {
  const std::vector<Order> orders = orders_of(settings, request);
  check_results(orders, request);
  const auto colourist = std::make_shared<Colourist>(
      model, settings, Colourist::params_of(settings), int(orders.size()), runtime);
  std::vector<PredictionJob> jobs;
  for (size_t first = 0; first < orders.size(); first += colourist->batch()) {
    const auto batch = std::span(orders).subspan(
        first, std::min<size_t>(colourist->batch(), orders.size() - first));
    const auto sitting = std::make_shared<Sitting>(batch, colourist);
    for (size_t i = 0; i < batch.size(); ++i) {
      jobs.push_back({batch[i].drawing.filename(), [sitting, i] { return sitting->paint(i); },
                      [sitting, i] {
                        if (i == 0) sitting->read();
                      },
                      [sitting, i] { sitting->write(i); }});
    }
  }
  return jobs;
}

}  // namespace ingot::diffusion

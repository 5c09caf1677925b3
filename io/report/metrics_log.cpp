#include "io/report/metrics_log.h"

#include <fcntl.h>

#include <boost/crc.hpp>
#include <chrono>
#include <fstream>

#include "event.pb.h"

namespace ingot {
namespace {

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return bytes + bytes_of(std::rotr(uint32_t(crc32c.checksum()), 15) + 0xA282EAD8U);
}

std::string framed(const tensorboard::Event& event) {
  const std::string payload = event.SerializeAsString();
  return with_checksum(bytes_of(uint64_t{payload.size()})) + with_checksum(payload);
}

std::string first_event() {
  tensorboard::Event event;
  event.set_wall_time(unix_time());
  event.set_file_version("brain.Event:2");
  return framed(event);
}

std::string event_of(const Json& record) {
  tensorboard::Event event;
  event.set_wall_time(record.at("time").get<double>());
  event.set_step(record.at("step").get<int64_t>());
  for (const auto& [name, value] : record.items()) {
    if (name == "step" || name == "time" || !value.is_number()) continue;
    tensorboard::Scalar& scalar = *event.mutable_summary()->add_scalars();
    scalar.set_tag(name);
    scalar.set_value(value.get<float>());
  }
  return framed(event);
}

// TensorBoard drops the events that it has from this step on.
std::string restart_event(int64_t step) {
  tensorboard::Event event;
  event.set_wall_time(unix_time());
  event.set_step(step);
  event.mutable_session_log()->set_status(1);
  return framed(event);
}

// Returns the step of a file's last event, or nothing if it is missing or damaged.
std::optional<int64_t> last_step_in(const fs::path& path) {
  if (!fs::exists(path)) return std::nullopt;
  const std::string bytes = read_file(path, SIZE_MAX);
  constexpr size_t kChecksum = 4;
  std::optional<int64_t> step;
  for (std::string_view rest = bytes; !rest.empty();) {
    uint64_t length = 0;
    rest.copy(reinterpret_cast<char*>(&length), sizeof length);
    const size_t start = sizeof length + kChecksum;
    if (rest.size() < start || length > rest.size()) return std::nullopt;
    const std::string payload(rest.substr(start, length));
    tensorboard::Event event;
    if (!rest.starts_with(with_checksum(bytes_of(length)) + with_checksum(payload)) ||
        !event.ParseFromString(payload))
      return std::nullopt;
    step = event.step() - int64_t{event.has_session_log()};
    rest.remove_prefix(start + length + kChecksum);
  }
  return step;
}

}  // namespace

MetricsLog::MetricsLog(const fs::path& folder, int64_t step) {
  const fs::path lines_path = folder / "metrics.jsonl";
  const fs::path events_path = folder / "events.out.tfevents.ingot";
  std::string lines;
  std::string events = first_event();
  std::ifstream old(lines_path);
  for (std::string line; std::getline(old, line);) {
    // A killed run may leave its last line incomplete.
    Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record["step"].is_number() || !record["time"].is_number() ||
        record["step"] > step) {
      continue;
    }
    lines += line + '\n';
    events += event_of(record);
    records_.push_back(std::move(record));
  }
  write_file(lines_path, {lines});
  // A running TensorBoard holds the file open, so it is only replaced if it lacks records.
  const std::optional<int64_t> logged = last_step_in(events_path);
  const bool is_whole = logged && (records_.empty() || *logged >= records_.back()["step"]);
  if (!is_whole) write_file(events_path, {events});
  lines_.emplace(lines_path, O_WRONLY | O_APPEND);
  events_.emplace(events_path, O_WRONLY | O_APPEND);
  // TensorBoard's Python loader takes the first such event for the start of the run.
  if (is_whole && *logged > step) events_->write(restart_event(step + 1) + restart_event(step + 1));
}

void MetricsLog::add(int64_t step, const Json& metrics) {
  Json record{{"step", step}, {"time", unix_time()}};
  record.update(metrics);
  lines_->write(to_json_text(record) + '\n');
  events_->write(event_of(record));
  records_.push_back(std::move(record));
}

}  // namespace ingot

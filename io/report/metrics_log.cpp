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
  write_file(events_path, {events});
  lines_.emplace(lines_path, O_WRONLY | O_APPEND);
  events_.emplace(events_path, O_WRONLY | O_APPEND);
}

void MetricsLog::add(int64_t step, const Json& metrics) {
  Json record{{"step", step}, {"time", unix_time()}};
  record.update(metrics);
  lines_->write(to_json_text(record) + '\n');
  events_->write(event_of(record));
  records_.push_back(std::move(record));
}

}  // namespace ingot

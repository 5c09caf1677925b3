#include "io/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "io/text.h"
#include "kernels/core/heartbeat.h"

namespace ingot {
namespace {

constexpr std::string_view kWarning = "warning: ";

thread_local bool thread_is_silent = false;
thread_local bool thread_must_print = false;
thread_local const ScopedNoteHandler* diversion = nullptr;
std::atomic<bool> process_is_silent = false;
std::function<bool(const std::string&)> line_filter;
std::function<void(const std::string&, int64_t, int64_t, std::string_view)> progress_handler;

std::mutex warning_logs_mutex;
std::vector<WarningLog*> warning_logs;

std::string printable(std::string_view line) {
  std::string text(line);
  std::ranges::replace_if(text, [](unsigned char c) { return std::iscntrl(c) && c != '\n'; }, '?');
  return text;
}

bool on_terminal() { return isatty(STDERR_FILENO) == 1; }

// A closed pipe must not end a training run, so errors are ignored.
void emit(const std::string& text) {
  static_cast<void>(std::fputs((on_terminal() ? "\r\x1b[K" + text : text).c_str(), stderr));
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print_line(std::string_view line) {
  const std::string text = printable(line) + '\n';
  if (!line_filter || line_filter(text)) emit(text);
}

ScopedLineFilter::ScopedLineFilter(std::function<bool(const std::string&)> filter)
    : outer_(std::exchange(line_filter, std::move(filter))) {}

ScopedLineFilter::~ScopedLineFilter() { line_filter = std::move(outer_); }

void silence_thread() { thread_is_silent = true; }
void silence_process() { process_is_silent = true; }
bool silenced() { return !thread_must_print && (thread_is_silent || process_is_silent); }

ScopedUnsilence::ScopedUnsilence() : outer_(std::exchange(thread_must_print, true)) {}

ScopedUnsilence::~ScopedUnsilence() { thread_must_print = outer_; }

ScopedNoteHandler::ScopedNoteHandler(std::function<void(const std::string&)> listener)
    : listener_(std::move(listener)), outer_(std::exchange(diversion, this)) {}

ScopedNoteHandler::~ScopedNoteHandler() { diversion = outer_; }

void post_note(const std::string& line) {
  if (diversion) return diversion->listener_(line);
  if (!silenced()) print_line(line);
}

void warn(const std::string& message) {
  note("{}{}", kWarning, message);
  const std::scoped_lock lock(warning_logs_mutex);
  for (WarningLog* log : warning_logs) log->add(message);
}

void repeat_note(const std::string& line) {
  line.starts_with(kWarning) ? warn(line.substr(kWarning.size())) : post_note(line);
}

WarningLog::WarningLog() {
  const std::scoped_lock lock(warning_logs_mutex);
  warning_logs.push_back(this);
}

WarningLog::~WarningLog() {
  const std::scoped_lock lock(warning_logs_mutex);
  std::erase(warning_logs, this);
}

void WarningLog::add(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (const auto [text, is_new] = known_.insert(printable(message)); is_new)
    messages_.push_back(*text);
}

std::vector<std::string> WarningLog::messages() const {
  const std::scoped_lock lock(mutex_);
  return messages_;
}

void set_progress_handler(
    std::function<void(const std::string&, int64_t, int64_t, std::string_view)> handler) {
  progress_handler = std::move(handler);
}

Progress::Progress(std::string unit, int64_t total, int64_t done)
    : unit_(std::move(unit)), total_(total), first_(done), done_(done) {}

Progress::~Progress() {
  if (!silent_) emit("");
}

void Progress::advance(int64_t amount, std::string_view detail) {
  using namespace std::chrono_literals;
  beat();
  if (silent_) return;
  const std::scoped_lock lock(mutex_);
  done_ += amount;
  const auto now = Clock::now();
  if (now - shown_ < (progress_handler || on_terminal() ? 100ms : 10000ms)) return;
  shown_ = now;
  if (progress_handler) return progress_handler(unit_, done_, total_, detail);

  const double rate =
      double(done_ - first_) / std::chrono::duration<double>(now - started_).count();
  const std::string status =
      fmt::format("{} {}/{}  {:.3g}/s  {} left  {}", unit_, done_, total_, rate,
                  format_duration(double(total_ - done_) / rate), detail);
  if (!on_terminal()) return print_line(status.substr(0, status.find_last_not_of(' ') + 1));
  constexpr int64_t kWidth = 20;
  const std::string filled(size_t(kWidth * done_ / total_), '#');
  emit(fmt::format("[{:-<{}}] {}", filled, kWidth, status).substr(0, terminal_columns() - 1));
}

}  // namespace ingot

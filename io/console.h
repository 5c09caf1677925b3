// Messages and progress, all on standard error.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <functional>
#include <mutex>
#include <set>
#include <vector>

namespace ingot {

// Prints to standard error. Control characters, as in a quoted file name, become '?'.
void print_line(std::string_view line);

// While it exists, every line from any thread goes to `filter`, which returns whether to print it.
// No other thread may be printing when it is created or destroyed.
class ScopedLineFilter {
 public:
  explicit ScopedLineFilter(std::function<bool(const std::string&)> filter);
  ScopedLineFilter(const ScopedLineFilter&) = delete;
  ScopedLineFilter& operator=(const ScopedLineFilter&) = delete;
  ~ScopedLineFilter();

 private:
  std::function<bool(const std::string&)> outer_;
};

// These hide notes and progress bars, so that only one rank reports. print_line still prints.
void silence_thread();
void silence_process();
bool silenced();

// While it exists, this thread prints its notes even so. It is for work that only one rank does.
class ScopedUnsilence {
 public:
  ScopedUnsilence();
  ScopedUnsilence(const ScopedUnsilence&) = delete;
  ScopedUnsilence& operator=(const ScopedUnsilence&) = delete;
  ~ScopedUnsilence();

 private:
  bool outer_;
};

// While it exists, this thread's notes go to `listener` instead of being printed.
class ScopedNoteHandler {
 public:
  explicit ScopedNoteHandler(std::function<void(const std::string&)> listener);
  ScopedNoteHandler(const ScopedNoteHandler&) = delete;
  ScopedNoteHandler& operator=(const ScopedNoteHandler&) = delete;
  ~ScopedNoteHandler();

 private:
  friend void post_note(const std::string& line);

  std::function<void(const std::string&)> listener_;
  const ScopedNoteHandler* outer_;
};

void post_note(const std::string& line);

template <class... Arguments>
void note(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  post_note(fmt::format(message, std::forward<Arguments>(arguments)...));
}

void warn(const std::string& message);
// Posts a line that a ScopedNoteHandler has kept, as a warning if it was one.
void repeat_note(const std::string& line);

// While it exists, it keeps each distinct warning of any thread.
class WarningLog {
 public:
  WarningLog();
  WarningLog(const WarningLog&) = delete;
  WarningLog& operator=(const WarningLog&) = delete;
  ~WarningLog();

  // Keeps a warning without printing it.
  void add(const std::string& message);
  std::vector<std::string> messages() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;  // in the order in which they came
  std::set<std::string> known_;
};

// From now on, every Progress reports to `handler`, at most ten times a second, and shows nothing.
// Call it before any other thread starts.
void set_progress_handler(std::function<void(const std::string& unit, int64_t done, int64_t total,
                                             std::string_view detail)>
                              handler);

// Shows a progress bar on a terminal, and otherwise prints a line at most every ten seconds.
class Progress {
 public:
  Progress(std::string unit, int64_t total, int64_t done = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Any thread may call this.
  void advance(int64_t amount = 1, std::string_view detail = {});

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  int64_t total_, first_, done_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  bool silent_ = silenced();
  std::mutex mutex_;
};

}  // namespace ingot

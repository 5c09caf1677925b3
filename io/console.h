// Messages and progress, all on standard error.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <functional>
#include <mutex>

namespace ingot {

// Control characters are shown as '?', since file and class names end up here.
void print_line(std::string_view line);

// While it lives, each line of any thread goes to `tap` first, which says whether to print it. No
// other thread may be printing when it begins or ends.
class TappedLines {
 public:
  explicit TappedLines(std::function<bool(const std::string&)> tap);
  TappedLines(const TappedLines&) = delete;
  TappedLines& operator=(const TappedLines&) = delete;
  ~TappedLines();

 private:
  std::function<bool(const std::string&)> outer_;
};

// So that one rank speaks for all. Neither affects `print_line`.
void silence_thread();
void silence_process();
bool silenced();

// While it lives, this thread's notes go to `listener`, and are not printed.
class DivertedNotes {
 public:
  explicit DivertedNotes(std::function<void(const std::string&)> listener);
  DivertedNotes(const DivertedNotes&) = delete;
  DivertedNotes& operator=(const DivertedNotes&) = delete;
  ~DivertedNotes();

 private:
  friend void post_note(const std::string& line);

  std::function<void(const std::string&)> listener_;
  const DivertedNotes* outer_;
};

void post_note(const std::string& line);

template <class... Arguments>
void note(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  post_note(fmt::format(message, std::forward<Arguments>(arguments)...));
}

inline void warn(const std::string& message) { note("warning: {}", message); }

// A bar on a terminal. Elsewhere a plain line, at most every ten seconds.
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

#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>
#include <vector>

namespace ingot {

// An error that the user can fix, in a file, a flag or a setting. The program exits with status 2.
// The message names the file, the cause and the cure.
class InputError : public std::runtime_error {
 public:
  // The C API maps these to its status codes.
  enum class Cause : uint8_t { other, model, newer_model, memory };

  explicit InputError(const std::string& message, Cause cause = Cause::other)
      : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

template <class... Arguments>
[[noreturn]] void refuse(InputError::Cause cause, fmt::format_string<Arguments...> message,
                         Arguments&&... arguments) {
  throw InputError(fmt::format(message, std::forward<Arguments>(arguments)...), cause);
}

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw InputError(fmt::format(message, std::forward<Arguments>(arguments)...));
}

// Prefixes a message with its subject, such as a file's name, unless that is empty.
inline std::string with_subject(const std::string& subject, const std::string& message) {
  return subject.empty() ? message : subject + ": " + message;
}

// Runs `action`, and prefixes the message of any InputError with `subject`.
template <class Action>
auto with_context(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(with_subject(subject, error.what()), error.cause());
  }
}

// Runs `action`, and sets `cause` on any InputError whose cause is `other`.
template <class Action>
auto caused_by(InputError::Cause cause, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(error.what(),
                     error.cause() == InputError::Cause::other ? cause : error.cause());
  }
}

// Runs `action`, and appends any InputError to `problems`, so that all can be reported together.
void collect_errors(std::vector<std::string>& problems, const auto& action) {
  try {
    action();
  } catch (const InputError& error) {
    problems.emplace_back(error.what());
  }
}

inline void refuse_problems(const std::string& subject, const std::vector<std::string>& problems) {
  if (problems.empty()) return;
  refuse("{} has {} problem{}:\n  {}", subject, problems.size(), problems.size() == 1 ? "" : "s",
         fmt::join(problems, "\n  "));
}

// Asserts against a programming error, such as mismatched shapes. Bad user input uses `refuse`.
template <class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!holds) throw std::logic_error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace ingot

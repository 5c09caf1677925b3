#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>
#include <vector>

namespace ingot {

// Something that the user can put right: a file, a flag or a setting. The program exits with 2.
// The message names the file, the cause and the cure.
class InputError : public std::runtime_error {
 public:
  // What a program that embeds Ingot can tell apart.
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

// Runs `action`, and puts `subject`, such as a file's name, in front of any refusal.
template <class Action>
auto with_context(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    refuse(error.cause(), "{}: {}", subject, error.what());
  }
}

// Runs `action`, and gives this cause to any refusal that has none.
template <class Action>
auto caused_by(InputError::Cause cause, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(error.what(),
                     error.cause() == InputError::Cause::other ? cause : error.cause());
  }
}

// Runs `action`, and adds a refusal to `problems` instead of letting it end the search for more.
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

// For a caller's mistake, such as shapes that do not fit.
template <class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!holds) throw std::logic_error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace ingot

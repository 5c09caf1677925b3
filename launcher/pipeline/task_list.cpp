#include "launcher/pipeline/task_list.h"

#include "io/text.h"
#include "kernels/core/plugin.h"
#include "launcher/cli/settings.h"

namespace ingot {
namespace {

constexpr size_t kMaxTasks = 1000;
constexpr size_t kLongestValue = 1 << 16;  // nested variables can grow exponentially
constexpr std::array<std::string_view, 6> kTaskCommands{"train",  "predict", "evaluate",
                                                        "export", "check",   "bench"};

std::string word_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : to_json_text(value);
}

// No shell sees a value, so what only a shell would expand is most likely a mistake.
void refuse_shell_words(const std::string& text) {
  if (text == "~" || text.starts_with("~/"))
    refuse("\"{}\" starts with ~, which only a shell knows. Write the folder out", text);
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 1)) {
    if (std::isalpha(static_cast<unsigned char>(text[at + 1])) != 0)
      refuse("\"{}\" has a $ without braces. Write ${{name}} for one of the file's variables",
             text);
  }
}

bool is_switch_word(const std::string& word) {
  return std::ranges::any_of(std::array{"true", "false", "yes", "no", "on", "off"},
                             [&](const char* known) { return lowercase(word) == known; });
}

class TaskList {
 public:
  // `assigned` holds the --set values, which override the file's and are not expanded.
  TaskList(const Json& variables, const std::map<std::string, std::string>& assigned) {
    if (!variables.is_object() && !variables.is_null())
      refuse("\"variables\" must hold a \"name: value\" on each line");
    for (const auto& [name, value] : variables.items()) {
      const auto given = assigned.find(name);
      values_[name] = given == assigned.end() ? Json("") : Json(given->second);
      if (given != assigned.end()) continue;
      collect_errors(pipeline_.problems, [&, &name = name, &value = value] {
        if (value.is_null()) refuse("the variable {0} has no value. Pass --set {0}=VALUE", name);
        values_.erase(name);
        values_[name] = with_context("the variable " + name, [&] { return expanded(value); });
      });
    }
    for (const auto& [name, value] : assigned) {
      if (!values_.contains(name))
        pipeline_.problems.push_back(fmt::format("--set {}: the file has no such variable", name));
    }
  }

  Pipeline read(const Json& tasks) && {
    if (!pipeline_.problems.empty()) return std::move(pipeline_);
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Json* named = find_member(tasks[i], "name");
      const std::string name = named ? word_of(*named) : std::to_string(i + 1);
      collect_errors(pipeline_.problems,
                     [&] { with_context("task " + name, [&] { add(name, tasks[i]); }); });
    }
    return std::move(pipeline_);
  }

 private:
  const Json& value_of(const std::string& name) const {
    if (!values_.contains(name))
      refuse("${{{}}} is neither a variable nor an earlier task with an \"out\"", name);
    return values_.at(name);
  }
  Json expanded(Json value) const {
    if (value.is_structured()) {
      for (Json& part : value) part = expanded(std::move(part));
    }
    if (!value.is_string()) return value;
    const std::string given = value;
    refuse_shell_words(given);
    std::string text;
    size_t done = 0;
    for (size_t start = 0; (start = given.find("${", done)) != std::string::npos;) {
      const size_t end = given.find('}', start);
      if (end == std::string::npos) refuse("\"{}\" lacks a closing brace", given);
      const Json& inserted = value_of(given.substr(start + 2, end - start - 2));
      const std::string word = word_of(inserted);
      if (start == 0 && word.empty() && given[end + 1] == '/')
        refuse("\"{}\" would start at the root, since its variable is empty. Give that a value",
               given);
      text += given.substr(done, start - done) + word;
      if (text.size() > kLongestValue) refuse("a value grows past {} bytes", kLongestValue);
      if (start == 0 && end + 1 == given.size()) return inserted;
      done = end + 1;
    }
    return text + given.substr(done);
  }

  static void add_settings(PipelineTask& task, const Json& tree) {
    if (tree.is_null()) return;
    if (!tree.is_object()) refuse("\"set\" must hold a \"key: value\" on each line");
    const Settings flat(tree);
    for (const std::string& key : flat.keys()) {
      const Json& value = flat[key].value;
      const std::string word = word_of(value);
      const bool is_text =
          has_role_anywhere(key, Schema::kPath) || has_role_anywhere(key, Schema::kLocal);
      const bool is_numeric = word.starts_with('[') || parse_number(word);
      task.set(key, value.is_string() && is_numeric && !is_text ? parse_yaml(word, key) : value);
    }
  }
  static void add_flag(PipelineTask& task, const std::string& key, const Json& value) {
    if (value.is_null() || value.is_object())
      refuse("\"{}\" needs a value, or a list of them", key);
    if (key == "help") refuse("\"help\" is not a key of a task. Remove it");
    const std::string flag = "--" + key;
    // Write --flag=false instead of omitting the flag, so that the parser refuses an unknown one.
    if (is_switch_word(word_of(value))) return task.words.push_back(flag + '=' + word_of(value));
    std::vector<std::string> words;
    std::ranges::transform(value, std::back_inserter(words), word_of);  // a scalar is its one item
    const bool is_one_list = key == "devices" || std::ranges::all_of(value, &Json::is_number);
    if (is_one_list) return task.add(flag, fmt::format("{}", fmt::join(words, ",")));
    for (const std::string& word : words) task.add(flag, word);
  }

  void add(const std::string& name, const Json& given) {
    if (!given.is_object()) refuse("must hold keys, as in \"train: RECIPE\" and \"data: DIR\"");
    if (values_.contains(name) || std::ranges::count(names_, name) > 0)
      refuse("a variable or an earlier task has this name. Choose another");
    names_.push_back(name);
    // Define the output first, so that this task's errors do not also fail the tasks that use it.
    if (const Json* out = find_member(given, "out")) values_[name] = expanded(*out);

    PipelineTask task{name, {}};
    const Json all = expanded(given);
    if (const Json* wanted = find_member(all, "run")) {
      Settings keys(Json{{"run", true}});
      keys.override_with({{"run", *wanted}}, "its keys");
      if (!keys["run"].flag()) return;
    }
    for (const std::string_view command : kTaskCommands) {
      const Json* operands = find_member(all, command);
      if (!operands) continue;
      if (!task.words.empty())
        refuse("has both {} and {}. Make them two tasks", task.words[0], command);
      if (command == "predict" && operands->size() < 2 && !find_member(all, "cfg") &&
          !find_member(all, "config"))
        refuse("\"predict\" needs a list of the model and its inputs, as in [MODEL, INPUT]");
      task.words.emplace_back(command);
      for (const Json& operand : *operands) {
        const std::string word = word_of(operand);
        task.words.push_back(word.starts_with('-') ? "./" + word : word);
      }
    }
    if (task.words.empty())
      refuse("has no command. Give it one of the keys {}", fmt::join(kTaskCommands, ", "));
    if (task.words[0] == "train" && !find_member(all, "out"))
      refuse("has no \"out\". Name its folder");
    for (const auto& [spelling, value] : all.items()) {
      const std::string key = lowercase(spelling);
      if (key == "set") {
        add_settings(task, value);
      } else if (key != "name" && key != "run" && key != task.words[0]) {
        add_flag(task, key, value);
      }
    }
    pipeline_.tasks.push_back(std::move(task));
  }

  std::map<std::string, Json> values_;
  std::vector<std::string> names_;
  Pipeline pipeline_;
};

// Sets a dotted key. Only its last part may be new, so that a misspelt section is refused.
void assign_in(Json& tree, const std::string& path, const std::string& value) {
  const std::vector<std::string> parts = split_text(path, ".");
  Json* node = &tree;
  for (const std::string& part : parts) {
    if (!node->is_object() || (!node->contains(part) && &part != &parts.back()))
      refuse("--set {}: the file has no such place", path);
    node = &(*node)[part];
  }
  *node = node->is_string() ? Json(value) : parse_yaml(value, "--set");
}

}  // namespace

Pipeline read_pipeline(const fs::path& file, const std::vector<std::string>& assignments) {
  Json tree = read_document(file, Numbers::as_typed);
  std::map<std::string, std::string> assigned;
  for (const std::string& assignment : assignments) {
    auto [key, value] = split_assignment(assignment);
    assigned[key] = std::move(value);
  }

  const Json* tasks = tree.is_array() ? &tree : find_member(tree, "tasks");
  if (tasks && tasks->size() > kMaxTasks)
    refuse("{}: has over {} tasks. Split it", file.string(), kMaxTasks);
  if (tasks && tasks->is_array()) {
    for (const auto& [key, value] : tree.items()) {
      if (tree.is_object() && !same_name(key, "tasks") && !same_name(key, "variables"))
        refuse("{}: \"{}\" is neither \"variables\" nor \"tasks\". Move it into one", file.string(),
               key);
    }
    const Json* variables = find_member(tree, "variables");
    return with_context(
        file, [&] { return TaskList(variables ? *variables : Json(), assigned).read(*tasks); });
  }
  for (const auto& [key, value] : assigned) assign_in(tree, key, value);
  const int gpus = Gpus().count();
  for (const Family* family : families()) {
    const auto& translate = family->upstream.translate_pipeline;
    if (auto pipeline = translate ? translate(tree, gpus) : std::nullopt) return *pipeline;
  }
  refuse("{}: is not a pipeline. Write a list of tasks, or give a recipe's file to `ingot train`",
         file.string());
}

}  // namespace ingot

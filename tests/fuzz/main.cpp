// libFuzzer's entry points. --parser=NAME picks the target, and --scratch=FOLDER holds its files.
#include <random>

#include "engine/error.h"
#include "io/console.h"
#include "io/documents.h"
#include "launcher/failure.h"
#include "tests/fuzz/parsers.h"

namespace ingot::fuzz {
namespace {

Parser parser;
fs::path scratch;

// libFuzzer passes over flags that start with two dashes.
std::string value_of(std::string_view flag, std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(flag)) return std::string(argument.substr(flag.size()));
  }
  refuse("{} is missing. Use ./run fuzz", flag);
}

void collect(Json& tree, std::vector<Json*>& nodes) {
  nodes.push_back(&tree);
  if (!tree.is_structured()) return;
  for (Json& part : tree) collect(part, nodes);
}

// Most changes to bytes only break the syntax. This one reaches what reads the values.
std::string with_another_value(std::string_view text, unsigned seed) {
  static const Json odd_values = Json::parse(
      R"([null, true, 0, -1, 1, 2, 0.5, 1e-300, 1e300, -1e300, 255, 65536, 2147483647, 4294967297,
          4611686018427387904, 18446744073709551615, "", "auto", "0-1", "../a", [], [[]], {}])");
  Json tree = parse_json(text, "");
  std::vector<Json*> nodes;
  collect(tree, nodes);
  std::mt19937 random(seed);
  Json& node = *nodes[random() % nodes.size()];
  const Json value = random() % 3 == 0 ? *nodes[random() % nodes.size()]
                                       : odd_values[random() % odd_values.size()];
  if (node.is_array() && random() % 2 == 0) {
    node.push_back(value);
  } else {
    node = value;
  }
  return to_json_text(tree);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const std::span arguments(*words, *count);
  parser = parsers().at(value_of("--parser=", arguments));
  scratch = value_of("--scratch=", arguments);
  make_folder(scratch);
  silence_process();
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  try {
    if (seed % 2 == 0) return with_another_value({data, size}, seed / 2).copy(data, room);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is not JSON
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::vector<std::string> refusals;
  try {
    collect_errors(refusals, [&] { parser(scratch, {data, size}); });
  } catch (const fs::filesystem_error& error) {
    if (!is_impossible_path(error)) throw;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ingot::fuzz

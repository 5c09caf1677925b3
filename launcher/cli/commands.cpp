#include "launcher/cli/commands.h"

#include "launcher/cli/settings.h"

namespace ingot {

Command Command::completed() const {
  Command result = *this;
  Arguments& all = result.arguments;
  all.upstream.predicts = action == predict || action == evaluate;
  all = with_upstream_flags(with_configuration(all));
  if (action == run_training && !all.model.empty()) result.action = evaluate;
  for (const auto& [need, path] : {std::pair{"MODEL", all.model},
                                   {"INPUT", all.inputs.empty() ? fs::path() : all.inputs[0]},
                                   {"--data", all.data},
                                   {"--out", all.out}}) {
    const bool optional = result.action == evaluate && need == std::string_view("--out");
    if (path.empty() && !optional && std::ranges::count(needs, need) > 0)
      refuse("{} is required. Run with --help for more information", need);
  }
  return result;
}

}  // namespace ingot

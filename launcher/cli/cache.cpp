// The command that shows, limits and clears the cache.
#include "io/tensors/cache_folder.h"
#include "io/text.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/results.h"
#include "launcher/devices.h"

namespace ingot {

void manage_cache(const Arguments& arguments) {
  const fs::path root = cache_folder(arguments.device);
  const CacheFolder cache(root);
  if (arguments.limit_gb) cache.set_limit(uintmax_t(*arguments.limit_gb * (1 << 30)));
  if (arguments.clear || arguments.limit_gb) cache.trim(arguments.clear ? 0 : cache.limit());

  const auto [entries, bytes, leased_bytes] = cache.usage();
  Json metrics{{"folder", as_utf8(root)}, {"entries", entries}};
  for (const auto& [name, size] :
       {std::pair{"size", bytes}, {"in_use", leased_bytes}, {"limit", cache.limit()}}) {
    if (arguments.json) {
      metrics[fmt::format("{}_bytes", name)] = size;
    } else {
      metrics[name] = format_bytes(double(size));
    }
  }
  print_result(arguments.json ? to_json_text(metrics) + '\n' : to_yaml_text(metrics));
}

}  // namespace ingot

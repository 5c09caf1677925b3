#include "io/parallel.h"

#include <algorithm>

#include "engine/error.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot {

std::vector<std::string> parallel_check(int64_t count, const std::function<void(int64_t)>& visit) {
  constexpr int kMaxThreads = 16;  // each may hold two copies of a photograph
  std::vector<std::vector<std::string>> refusals(count);
  cpu::ThreadPool(int(std::clamp<int64_t>(count, 1, std::min(cpu::usable_cores(), kMaxThreads))))
      .for_each(count, [&](int64_t i) { collect_errors(refusals[i], [&] { visit(i); }); });
  std::vector<std::string> problems;
  for (const std::vector<std::string>& own : refusals) {
    if (!own.empty()) std::ranges::move(split_text(own[0], "\n"), std::back_inserter(problems));
  }
  return problems;
}

}  // namespace ingot

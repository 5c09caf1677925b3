#include "io/parallel.h"

#include <boost/algorithm/string.hpp>

#include "engine/error.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot {

std::vector<std::string> parallel_check(int64_t count, const std::function<void(int64_t)>& visit) {
  constexpr int kMaxThreads = 16;  // each holds two copies of a photograph
  std::vector<std::vector<std::string>> refusals(count);
  cpu::ThreadPool(int(std::clamp<int64_t>(count, 1, std::min(cpu::usable_cores(), kMaxThreads))))
      .for_each(count, [&](int64_t i) { collect_errors(refusals[i], [&] { visit(i); }); });
  std::vector<std::string> problems;
  for (const std::vector<std::string>& own : refusals) {
    std::vector<std::string> lines;
    if (!own.empty())
      std::ranges::move(boost::split(lines, own[0], boost::is_any_of("\n")),
                        std::back_inserter(problems));
  }
  return problems;
}

}  // namespace ingot

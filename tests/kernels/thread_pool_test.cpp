#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>

namespace ingot::cpu {
namespace {

TEST(ThreadPool, RunsEachJobOnce) {
  ThreadPool pool(4);
  for (const int count : {0, 1, 3, 1000}) {
    std::vector<int> runs(count);
    pool.for_each(count, [&](int64_t i) { ++runs[i]; });
    EXPECT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.for_each(100, [](int64_t) { throw std::range_error("every job fails"); }),
               std::range_error);
  std::vector<int> runs(10);
  pool.for_each(10, [&](int64_t i) { ++runs[i]; });
  EXPECT_THAT(runs, testing::Each(1));
}

}  // namespace
}  // namespace ingot::cpu

#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <fstream>
#include <latch>

#include "kernels/cpu/control_groups.h"
#include "tests/support/scratch.h"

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

TEST(ThreadPool, KeepsToTheLeastQuotaOfItsControlGroups) {
  const test::Scratch root;
  std::vector groups{root.path()};  // which, like the real root, has no such file
  const auto cores_with = [&](const char* quota) {
    groups.push_back(groups.back() / "inner");
    std::filesystem::create_directory(groups.back());
    std::ofstream(groups.back() / "cpu.max") << quota;
    return cores_in_quota(groups, 64);
  };
  EXPECT_EQ(cores_with("max 100000\n"), 64);
  EXPECT_EQ(cores_with("9000000 100000\n"), 64);
  EXPECT_EQ(cores_with("250000 100000\n"), 3);
  EXPECT_EQ(cores_with("800000 100000\n"), 3);
  EXPECT_EQ(cores_with("10000 100000\n"), 1);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.for_each(100, [](int64_t) { throw std::range_error("every job fails"); }),
               std::range_error);
  std::vector<int> runs(10);
  pool.for_each(10, [&](int64_t i) { ++runs[i]; });
  EXPECT_THAT(runs, testing::Each(1));
}

TEST(ThreadPool, AllOfItsThreadsWorkAtOnceAndJobsMayUseItToo) {
  ThreadPool pool(3);
  for (int round = 0; round < 200; ++round) {
    std::latch all_here(3);
    std::atomic<int> inner = 0;
    pool.for_each(3, [&](int64_t) {
      all_here.arrive_and_wait();
      pool.for_each(5, [&](int64_t) { ++inner; });
    });
    ASSERT_EQ(inner, 15);
  }
}

TEST(ThreadPool, AForkedChildUsesAndEndsIt) {
  std::optional<ThreadPool> pool(std::in_place, 3);
  const pid_t child = fork();
  if (child == 0) {
    int runs = 0;
    pool->for_each(7, [&](int64_t) { ++runs; });
    pool.reset();
    _exit(runs);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
}

}  // namespace
}  // namespace ingot::cpu

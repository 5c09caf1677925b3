#include <thread>

#include "engine/distributed/supervisor.h"
#include "kernels/core/heartbeat.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

void run(int ranks, const std::function<void(const ProcessGroup&)>& work,
         double stall_seconds = 60) {
  const auto give_up = [](const std::exception_ptr& cause) {
    fmt::print(stderr, "gave up: {}\n",
               refusal<std::exception>([&] { std::rethrow_exception(cause); }));
    std::_Exit(3);
  };
  run_ranks(ranks, nullptr, {stall_seconds, give_up}, work);
}

TEST(Shard, CoversEveryItemOnceAndEvenly) {
  for (int total = 0; total < 20; ++total) {
    for (int ranks = 1; ranks < 9; ++ranks) {
      int next = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const Shard shard = Shard::of(total, rank, ranks);
        EXPECT_EQ(std::exchange(next, shard.end()), shard.first);
        EXPECT_TRUE(shard.count == total / ranks || shard.count == total / ranks + 1);
      }
      EXPECT_EQ(next, total);
    }
  }
}

TEST(Ranks, MeetingsInQuickSuccessionKeepTheirOwnResults) {
  std::atomic<int> made = 0;
  run(3, [&](const ProcessGroup& group) {
    for (int round = 0; round < 200; ++round) {
      const std::string word = std::to_string(round) + '\0';
      EXPECT_THAT(group.all_gather(group.rank() == 1 ? "" : word), ElementsAre(word, "", word));
      // Only the order of the ranks adds these exactly.
      std::vector<float> values(round % 7, std::array{1e8F, -1e8F, float(round)}[group.rank()]);
      group.all_reduce(values);
      EXPECT_THAT(values, Each(round));
      EXPECT_EQ(*group.once_per_process([&] { return made++; }), round);
    }
  });
}

TEST(Ranks, AThrowEndsThemAllWithItsOwnCause) {
  for (const int faulty : {0, 2}) {
    const auto work = [&](const ProcessGroup& group) {
      std::vector<float> values(100);
      for (int step = 0;; ++step) {
        if (step == 5 && group.rank() == faulty) refuse("the first cause");
        group.all_reduce(values);
      }
    };
    EXPECT_EQ(refusal([&] { run(3, work); }), "the first cause");
  }
}

TEST(Ranks, AStallNamesTheRankThatNeverCame) {
  const auto work = [](const ProcessGroup& group) {
    group.barrier();
    while (group.rank() == 1 && !group.local_group().failure()) std::this_thread::sleep_for(10ms);
    group.barrier();
  };
  EXPECT_THAT(refusal<std::runtime_error>([&] { run(3, work, 0.3); }),
              mentions({"wait for rank 1", "run.stall_seconds"}));
}

TEST(Ranks, SlowProgressIsNoStall) {
  EXPECT_NO_THROW(run(
      2,
      [](const ProcessGroup& group) {
        for (int piece = 0; group.is_first() && piece < 150; ++piece) {
          std::this_thread::sleep_for(10ms);
          beat();
        }
        group.barrier();
      },
      1));
}

TEST(RanksDeathTest, AThreadThatNeverEndsDoesNotKeepTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto work = [](const ProcessGroup& group) {
    if (group.rank() == 1) std::this_thread::sleep_for(1h);
    group.barrier();
  };
  EXPECT_EXIT(run(2, work, 0.2), testing::ExitedWithCode(3), "gave up: .*rank 1");
}

}  // namespace
}  // namespace ingot::test

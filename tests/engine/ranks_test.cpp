#include <thread>

#include "engine/ranks/supervisor.h"
#include "kernels/heartbeat.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

void run(int ranks, const std::function<void(const Rank&)>& work, double stall_seconds = 60) {
  const auto give_up = [](const std::exception_ptr& cause) {
    fmt::print(stderr, "gave up: {}\n",
               refusal<std::exception>([&] { std::rethrow_exception(cause); }));
    std::_Exit(3);
  };
  run_ranks(ranks, nullptr, {stall_seconds, give_up}, work);
}

TEST(Share, CoversEveryItemOnceAndEvenly) {
  for (int total = 0; total < 20; ++total) {
    for (int ranks = 1; ranks < 9; ++ranks) {
      int next = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const Share share = Share::of(total, rank, ranks);
        EXPECT_EQ(std::exchange(next, share.end()), share.first);
        EXPECT_TRUE(share.count == total / ranks || share.count == total / ranks + 1);
      }
      EXPECT_EQ(next, total);
    }
  }
}

TEST(Ranks, MeetingsInQuickSuccessionKeepTheirOwnResults) {
  std::atomic<int> made = 0;
  run(3, [&](const Rank& rank) {
    for (int round = 0; round < 200; ++round) {
      const std::string word = std::to_string(round) + '\0';
      EXPECT_THAT(rank.gather(rank.index() == 1 ? "" : word), ElementsAre(word, "", word));
      // Only the order of the ranks adds these exactly.
      std::vector<float> values(round % 7, std::array{1e8F, -1e8F, float(round)}[rank.index()]);
      rank.sum(values);
      EXPECT_THAT(values, Each(round));
      EXPECT_EQ(*rank.share([&] { return made++; }), round);
    }
  });
}

TEST(Ranks, AThrowEndsThemAllWithItsOwnCause) {
  for (const int faulty : {0, 2}) {
    const auto work = [&](const Rank& rank) {
      std::vector<float> values(100);
      for (int step = 0;; ++step) {
        if (step == 5 && rank.index() == faulty) refuse("the first cause");
        rank.sum(values);
      }
    };
    EXPECT_EQ(refusal([&] { run(3, work); }), "the first cause");
  }
}

TEST(Ranks, AStallNamesTheRankThatNeverCame) {
  const auto work = [](const Rank& rank) {
    rank.meet();
    while (rank.index() == 1 && !rank.team().failure()) std::this_thread::sleep_for(10ms);
    rank.meet();
  };
  EXPECT_THAT(refusal<std::runtime_error>([&] { run(3, work, 0.3); }),
              mentions({"wait for rank 1", "run.stall_seconds"}));
}

TEST(Ranks, SlowProgressIsNoStall) {
  EXPECT_NO_THROW(run(
      2,
      [](const Rank& rank) {
        for (int piece = 0; rank.is_first() && piece < 150; ++piece) {
          std::this_thread::sleep_for(10ms);
          beat();
        }
        rank.meet();
      },
      1));
}

TEST(RanksDeathTest, AThreadThatNeverEndsDoesNotKeepTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto work = [](const Rank& rank) {
    if (rank.index() == 1) std::this_thread::sleep_for(1h);
    rank.meet();
  };
  EXPECT_EXIT(run(2, work, 0.2), testing::ExitedWithCode(3), "gave up: .*rank 1");
}

}  // namespace
}  // namespace ingot::test

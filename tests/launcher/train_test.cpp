// Training as a library call.
#include "launcher/train.h"

#include <csignal>

#include "models/run_files.h"
#include "tests/support/training.h"
#include "tools/phantoms.h"

namespace ingot::test {
namespace {

class TrainCall : public testing::Test {
 protected:
  TrainCall() { write_phantom_dataset(folder_ / "data", 3, 10); }

  TrainRequest request(const std::string& out, bool resume = false) const {
    const Settings settings =
        recipe_with("unet-tiny", {"steps=6", "steps_per_epoch=3", "run.log_every=1",
                                  "validation_batches=1", "prediction.mirror=false"});
    return {settings, folder_ / "data", folder_ / out, {"cpu,cpu", folder_ / "cache"}, resume};
  }

  Scratch folder_;
};

TEST_F(TrainCall, ReportsThroughItsCallbacksAndLeavesSignalsAlone) {
  const auto handler = [] {
    struct sigaction action{};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_handler;
  };
  const auto before = handler();
  std::vector<std::string> events, messages;
  testing::internal::CaptureStderr();
  const TrainResult result =
      train(request("run"),
            {.on_train_begin = [&] { events.emplace_back("begin"); },
             .on_train_end = [&] { events.emplace_back("end"); },
             .on_metrics =
                 [&](int64_t step, const Json& metrics) {
                   events.push_back(fmt::format(
                       "{}{}", step, metrics.contains("pseudo_dice") ? " validated" : ""));
                   EXPECT_EQ(handler(), before);
                 },
             .on_checkpoint = [&](const fs::path& path) { events.push_back(path.filename()); },
             .on_message = [&](const std::string& line) { messages.push_back(line); }});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(events, testing::ElementsAre("begin", "1", "2", "3 validated", "4", "5",
                                           "6 validated", kCheckpointFile, "end"));
  EXPECT_THAT(messages, testing::Contains(testing::StartsWith("cases: 2 to train on")));
  EXPECT_TRUE(result.finished && result.steps == 6 && result.metrics.at("dice").is_number());
  EXPECT_EQ(result.model, folder_ / "run" / kModelFile);
}

TEST_F(TrainCall, AStoppedRunResumesToTheBitsOfAnUnbrokenOne) {
  int polls = 0;
  const TrainResult stopped =
      train(request("stopped"), {.should_stop = [&] { return ++polls == 2; }});
  EXPECT_TRUE(!stopped.finished && stopped.steps == 2 && stopped.model.empty() &&
              fs::exists(stopped.checkpoint));
  EXPECT_TRUE(read_model(train(request("stopped", true)).model).weights ==
              read_model(train(request("unbroken")).model).weights);
}

TEST_F(TrainCall, AFailureIsAnExceptionAndTheNextRunWorks) {
  const Callbacks failing{.on_metrics = [](int64_t /*step*/, const Json& /*metrics*/) {
    throw std::domain_error("mine");
  }};
  EXPECT_THROW(train(request("failed"), failing), std::domain_error);
  TrainRequest missing = request("missing");
  missing.data = folder_ / "nowhere";
  EXPECT_THROW(train(missing), InputError);
  EXPECT_TRUE(train(request("failed", true)).finished);
}

}  // namespace
}  // namespace ingot::test

// The files that Ingot writes for itself: tensors, logs and reports.
#include "io/report/metrics_log.h"
#include "io/report/report.h"
#include "io/tensors/safetensors.h"
#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string with_length(const std::string& header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

TEST(Publish, AFailureLeavesTheOldFileAndNoOther) {
  const Scratch folder;
  folder.write("file", "old");
  const auto fail_half_way = [](const fs::path& partial) {
    std::ofstream(partial) << "ne";
    throw std::range_error("the disk is full");
  };
  EXPECT_THROW(publish(folder / "file", fail_half_way), std::range_error);
  EXPECT_EQ(contents_of(folder / "file"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

class Safetensors : public testing::Test {
 protected:
  Safetensors() { write_safetensors(folder_ / "whole", sample_); }

  Scratch folder_;
  TensorFile sample_{{{"a", HostTensor::of<int16_t>({1, 2, 3})},
                      {"b", HostTensor::of<float>({1, 2, 3, 4}, {2, 2})},
                      {"empty", HostTensor(DType::f32, {0, 3})},
                      {"scalar", HostTensor(DType::i64, {})}},
                     {{"note", "a \"quoted\" ü"}}};
};

TEST_F(Safetensors, RoundTrips) {
  const TensorFile read = read_safetensors(folder_ / "whole");
  EXPECT_TRUE(read.tensors == sample_.tensors);
  EXPECT_EQ(read.metadata, sample_.metadata);
}

TEST_F(Safetensors, NoCutAndNoChangedByteGivesOtherContents) {
  const std::string whole = contents_of(folder_ / "whole");
  for (size_t at = 0; at < whole.size(); ++at) {
    ASSERT_THAT(refusal([&] { read_safetensors(folder_.write("cut", whole.substr(0, at))); }),
                HasSubstr("cut"))
        << at;
    std::string changed = whole;
    changed[at] ^= 1;
    refusal([&] {
      EXPECT_TRUE(read_safetensors(folder_.write("changed", changed)).tensors == sample_.tensors)
          << at;
    });
  }
}

TEST_F(Safetensors, MalformedHeadersAreRefused) {
  const auto read = [&](const std::string& header) {
    return refusal(
        [&] { read_safetensors(folder_.write("bad", with_length(header) + "12345678")); });
  };
  EXPECT_THAT(read(R"({"a":{"dtype":"U8","shape":[8],"data_offsets":[0,8]}})"),
              HasSubstr("nothing was thrown"));
  EXPECT_THAT(read(R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[4,8]}})"), HasSubstr("gaps"));
  EXPECT_THAT(read(R"({"a":{"dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]}})"),
              HasSubstr("disagree"));
  EXPECT_THAT(
      read(R"({"a":{"dtype":"U8","shape":[999999999999],"data_offsets":[0,999999999999]}})"),
      HasSubstr("holds 8"));
  EXPECT_THAT(read(R"({"a":{"dtype":"F16","shape":[4],"data_offsets":[0,8]}})"), HasSubstr("F16"));
  EXPECT_THAT(read(R"({"a":1,"a":2})"), HasSubstr("twice"));
}

TEST(MetricsLog, ResumingDropsWhatTheCheckpointHasNotSeen) {
  const Scratch folder;
  {
    MetricsLog log(folder.path(), 0);
    for (const int step : {10, 20, 30}) log.add(step, {{"loss", step == 20 ? NAN : 0.5}});
  }
  std::ofstream(folder / "metrics.jsonl", std::ios::app) << R"({"step":40,"ti)";
  MetricsLog(folder.path(), 20).add(30, {{"loss", 0.25}});
  const MetricsLog log(folder.path(), 100);
  ASSERT_EQ(log.records().size(), 3);
  EXPECT_TRUE(log.records()[1].at("loss").is_null());
  EXPECT_EQ(log.records()[2].at("loss"), 0.25);
}

TEST(Report, MarkupInNamesStaysText) {
  const std::string name = R"("><script>alert('x')</script>)";
  Report report;
  report.heading(name);
  report.facts({{name, name}});
  report.charts({{name, {{1, 2}}}});
  report.bars({{name, {}, 0.5, name}});
  report.figures({{name, {{name, Picture{1, 1, {{}}}}}}});
  report.listing(name, name);
  const std::string html = report.html(name);
  EXPECT_THAT(html,
              testing::AllOf(Not(HasSubstr("<script>alert")), HasSubstr("&#34;&#62;&#60;script")));
  EXPECT_EQ(html.find("<script"), html.rfind("<script"));  // the page's own, which sorts tables
}

TEST(Report, FlatLongAndUndefinedFiguresDrawSensibly) {
  Curve long_run{"long", {}};
  for (int step = 1; step <= 100'000; ++step) long_run.points.push_back({double(step), 1.0 / step});
  Report report;
  report.charts({{"one point", {{1, 0}}}, {"flat", {{1, -3}, {2, -3}}}, {"empty", {}}, long_run});
  report.bars({{"absent", {}, NAN, ""}});
  const std::string page = report.html("");
  EXPECT_THAT(page, testing::AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
  EXPECT_LT(page.size(), 20'000);
}

}  // namespace
}  // namespace ingot::test

#include "io/config/settings.h"

#include "tests/support/scratch.h"

namespace ingot::test {
namespace {

Settings changed_by(const std::string& text, const std::string& name = "mine.yaml") {
  Settings settings(parse_yaml(
      "steps: 5\nfast: false\noptimizer: {method: sgd, learning_rate: 0.1, betas: [0.5]}",
      "defaults"));
  const Scratch folder;
  settings.override_with(read_document(folder.write(name, text)), name);
  return settings;
}

TEST(Settings, EverySpellingOfAFileGivesTheSame) {
  for (const auto& [text, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"steps: 2000\nfast: true\noptimizer:\n  method: adam\n  learning_rate: 0.003\n",
            "a.yaml"},
           {"\xEF\xBB\xBF# title\r\n\r\nSteps: 2e3\r\nFAST: Yes\r\nOptimizer:\r\n  Method: "
            "ADAM\r\n  learning-rate: 3E-3\r\n",
            "a.yml"},
           {"# old Macs end lines so\rsteps: 2000\rfast: true\roptimizer:\r  method: adam\r  "
            "learning_rate: 0.003\r",
            "b.yaml"},
           {"---\nsteps: +2000.0\nfast: on\noptimizer.method: 'Adam'\noptimizer.learningRate: "
            ".003\noptimizer:\n...\n",
            "a.txt"},
           {"\xEF\xBB\xBF{\"steps\": \"2000\", \"fast\": true, // note\r\n\t\"optimizer\": "
            "{\"method\": \"adam\", \"learning_rate\": 3e-3}}",
            "a.JSON"}}) {
    SCOPED_TRACE(name);
    const Settings settings = changed_by(text, name);
    EXPECT_EQ(settings["steps"].integer(1, 9999), 2000);
    EXPECT_TRUE(settings["fast"].flag());
    EXPECT_EQ(settings["optimizer.method"].choice({"sgd", "adam"}), 1);
    EXPECT_EQ(settings["optimizer.learning_rate"].number(0, 1), 0.003);
  }
}

TEST(Settings, AnUnknownKeyIsRefusedWithTheNearest) {
  for (const char* text :
       {"optimizer: {lerning_rate: 1}", "learning_rate: 1", "optimiser.learning_rate: 1"}) {
    EXPECT_THAT(refusal([&] { changed_by(text); }),
                mentions({"mine.yaml", "nearest is \"optimizer.learning_rate\""}));
  }
  EXPECT_THAT(refusal([] { changed_by("stepz: {}"); }), mentions({"nearest is \"steps\""}));
  EXPECT_THAT(refusal([] { changed_by("optimizer: adam"); }),
              mentions({"is a section", "optimizer.method"}));
}

TEST(Settings, WhatIsAmbiguousIsRefused) {
  EXPECT_THAT(refusal([] { changed_by("steps: 1\nsteps: 2"); }),
              mentions({"\"steps\" appears twice"}));
  EXPECT_THAT(refusal([] { changed_by(R"({"steps": 1, "steps": 2})", "a.json"); }),
              mentions({"\"steps\" appears twice"}));
  EXPECT_THAT(refusal([] { changed_by("steps: 1\nSteps: 2"); }), mentions({"sets steps twice"}));
  EXPECT_THAT(refusal([] { changed_by("steps: 1\n---\nsteps: 2"); }),
              mentions({"several YAML documents"}));
  EXPECT_THAT(refusal([] { changed_by("steps: [1\nfast: true"); }),
              mentions({"not valid YAML", "line"}));
  EXPECT_THAT(refusal([] { changed_by("steps = 1"); }), mentions({"key: value"}));
}

TEST(Settings, ABadValueNamesItsSourceAndWhatIsWanted) {
  for (const char* value : {"1,000", "1.5", "0", "many", "[1]", "", ".nan", "1e99"}) {
    EXPECT_THAT(
        refusal([&] { changed_by(std::string("steps: ") + value)["steps"].integer(1, 9999); }),
        mentions({"mine.yaml: steps is", "whole number from 1 to 9999"}));
  }
  EXPECT_THAT(refusal([] {
                changed_by("optimizer.learning_rate: 0,01")["optimizer.learning_rate"].number(0, 1);
              }),
              mentions({"\"0,01\""}));
}

TEST(Documents, PythonsNanIsNullExceptInText) {
  EXPECT_EQ(parse_json(R"({"NaN": [NaN, -Infinity, Infinity, "\"NaN\\", NaN]})", "a"),
            Json::parse(R"({"NaN": [null, null, null, "\"NaN\\", null]})"));
  EXPECT_THAT(refusal([] { changed_by(R"({"steps": NaN})", "a.json")["steps"].integer(1, 9); }),
              mentions({"steps"}));
}

TEST(Documents, BombsAreRefused) {
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 20; ++i)
    laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(refusal([&] { parse_yaml(laughs, "a"); }), mentions({"too large"}));
  EXPECT_THAT(refusal([] { parse_yaml("&a [*a]", "a"); }), mentions({"too deeply"}));
  EXPECT_THAT(refusal([] { parse_json(std::string(100'000, '['), "a"); }),
              mentions({"too deeply"}));
}

TEST(Documents, AStrayCommaInYamlIsNamedByItsLine) {
  EXPECT_THAT(refusal([] { parse_yaml(",", "a"); }), mentions({"stray", "line 1"}));
  EXPECT_THAT(refusal([] { parse_yaml("# mine\n{steps: 5},\n", "a"); }), mentions({"line 2"}));
  EXPECT_EQ(parse_yaml("---\n---\n5\n...\n...\n", "a"), 5);
}

TEST(Documents, LongListsAndObjectsKeepTheirOrder) {
  std::string text = "{";
  for (int i = 100'000; i > 0; --i) text += fmt::format(R"("{}":{{"a":[{},null]}},)", i, -i);
  text.back() = '}';
  EXPECT_TRUE(to_json_text(parse_json(text, "a")) == text);
}

TEST(Documents, ANumberThatDoesNotFitIsNeverCast) {
  const Json numbers = parse_json("[4294967297, -2147483649, 1e300, -1, 2e3]", "a");
  for (const int i : {0, 1, 2}) EXPECT_THROW(numbers[i].get<int>(), Json::out_of_range);
  EXPECT_THROW(numbers[3].get<uint64_t>(), Json::out_of_range);
  EXPECT_EQ(numbers[0].get<int64_t>(), 4294967297);
  EXPECT_EQ(numbers[4].get<int>(), 2000);
}

TEST(Documents, AKeyAsItIsSpeltComesBeforeOneLikeIt) {
  const Json tree{{"C1-2", 1}, {"C12", 2}};
  EXPECT_EQ(*find_member(tree, "C12"), 2);
  EXPECT_EQ(*find_member(tree, "c1 2"), 1);
}

TEST(Settings, KeysThatAreNumbersStayKeys) {
  const Json tree = Json::parse(R"({"a": {"9999999999": 1, "b/~": 2}})");
  EXPECT_EQ(Settings(tree).tree(), tree);
}

TEST(Settings, AValueThatIsNotUtf8IsRefusedLikeAnyOther) {
  EXPECT_THAT(refusal([] { changed_by("fast: [gr\xFCn]")["fast"].flag(); }),
              mentions({"true or false"}));
}

TEST(Documents, YamlThatWeWriteReadsBack) {
  const Json tree = Json::parse(
      R"({"a": {"b": [["x: y", "1"], []], "c": 1e-8}, "d": "true", "e": "null", "f": null, "g": 3})");
  EXPECT_EQ(parse_yaml(to_yaml_text(tree), "a"), tree);
}

}  // namespace
}  // namespace ingot::test

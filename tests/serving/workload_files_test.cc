// Tests the reading of prompt files and request traces.
#include <fmt/chrono.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "base/core/error.h"
#include "serving/workload/dataset.h"
#include "serving/workload/file_sharing.h"
#include "serving/workload/replay.h"
#include "serving/workload/replay_times.h"
#include "tests/support/paths.h"

namespace stepscope::workload {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class WorkloadFiles : public testing::Test {
 protected:
  std::vector<std::pair<std::string, int>> PromptsAt(const std::string& path) {
    const PromptFile file({.path = path, .shuffle = false}, warnings_);
    needs_chat_ = file.needs_chat();
    std::vector<std::pair<std::string, int>> prompts;
    for (const load::Prompt& prompt : file.Choose(100, 0, warnings_))
      prompts.emplace_back(prompt.text, prompt.max_tokens);
    return prompts;
  }
  auto Prompts(const char* name, const std::string& content) { return PromptsAt(folder_.Write(name, content)); }
  auto Sample(const std::string& name) { return PromptsAt(test::SourcePath("tests/data/prompts/" + name)); }

  std::vector<Shape> Shapes(const std::string& content) {
    DatasetOptions options{.path = folder_.Write("trace", content), .replay = {.whole_file = true}};
    options.name = RecogniseReplay(options);
    EXPECT_TRUE(options.IsReplay());
    return ReadReplay(options, warnings_).shapes;
  }
  std::vector<Nanos> TimesMs(const std::string& header, const std::vector<std::string>& times) {
    std::string table = header + '\n';
    for (const std::string& time : times) table += time + ",10,3\n";
    std::vector<Nanos> due;
    for (const Shape& shape : Shapes(table))
      due.push_back((shape.at.value_or(-kSecond) + kMillisecond / 2) / kMillisecond);
    return due;
  }

  std::string Refusal(const char* name, const std::string& content) {
    try {
      const Dataset dataset({.path = folder_.Write(name, content)});
    } catch (const InputError& error) {
      return error.what();
    }
    return "it was read";
  }

  const test::TemporaryFolder folder_;
  Warnings warnings_;
  bool needs_chat_ = false;
};

TEST_F(WorkloadFiles, OutputLengthsAreFoundUnderOtherToolsNames) {
  EXPECT_THAT(Sample("output_tokens_count.jsonl"), ElementsAre(Pair("Name a river.", 5), Pair("Count to five.", 9)));
  for (const std::string header : {"Prompt,Max Tokens", "TEXT,maxTokens", "A title\n\nprompt,output-len"})
    EXPECT_THAT(Prompts("p.csv", header + "\nhello,5\n"), ElementsAre(Pair("hello", 5))) << header;
  EXPECT_TRUE(warnings_.empty());
  EXPECT_THAT(Prompts("p.csv", "prompt,budget\nhello,5\n"), ElementsAre(Pair("hello", 256)));
  EXPECT_THAT(warnings_.at(0).message, HasSubstr("prompt, budget"));
}

TEST_F(WorkloadFiles, ChatRowsStayChatRequests) {
  EXPECT_THAT(Sample("aiperf_inputs.json"), ElementsAre(Pair("Name a river.", 9), Pair("Count to five.", 9)));
  EXPECT_TRUE(needs_chat_);
  EXPECT_THAT(Prompts("p.csv", R"(messages,max_tokens
"[{""role"": ""user"", ""content"": ""a""}]",4)"),
              ElementsAre(Pair("a", 4)));
  EXPECT_TRUE(needs_chat_);
  Sample("system_first.json");
  EXPECT_TRUE(needs_chat_);
  Sample("bom.jsonl");
  EXPECT_FALSE(needs_chat_);
}

TEST_F(WorkloadFiles, ASystemPromptOrAContextInItsOwnFieldIsSent) {
  const Json expected = Json::parse(R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"}])");
  for (const auto& [name, content] :
       {std::pair("p.csv", "System Prompt,prompt\nS,U\n"),
        {"p.jsonl", R"({"system": "S", "messages": [{"role": "user", "content": "U"}]})"},
        {"p.jsonl", R"({"system": "S", "conversations": [{"from": "human", "value": "U"}]})"}}) {
    const PromptFile file({.path = folder_.Write(name, content)}, warnings_);
    EXPECT_TRUE(file.needs_chat()) << content;
    EXPECT_EQ(file.Choose(1, 0, warnings_).at(0).messages, expected) << content;
  }
  EXPECT_THAT(Prompts("p.csv", "system,context,question\n,A text.,Why?\n"), ElementsAre(Pair("A text.\n\nWhy?", 256)));
  EXPECT_FALSE(needs_chat_);
}

TEST_F(WorkloadFiles, PlainTextHasAPromptOnEachLine) {
  EXPECT_THAT(Sample("one_a_line.txt"),
              ElementsAre(Pair("Name a river.", 256), Pair("In one line, why is the sky blue?", 256),
                          Pair("Count to five.", 256)));
  EXPECT_THAT(Prompts("p.txt", "[INST] \"a\r\n\r\nText\r\n"), ElementsAre(Pair("[INST] \"a", 256), Pair("Text", 256)));
  // A table whose columns are not understood is never sent line by line.
  for (const char* name : {"p.csv", "p.txt"})
    EXPECT_THAT(Refusal(name, "task,reply\na,b\n"), HasSubstr("Its first row has: task, reply"));
}

TEST_F(WorkloadFiles, AQuoteNeverSwallowsOtherRows) {
  EXPECT_THAT(Prompts("p.tsv", "prompt\tmax_tokens\n\"Hi\" she said\t5\n\"two\nlines\"\t6\n5\" nail\t7\n"),
              ElementsAre(Pair("\"Hi\" she said", 5), Pair("two\nlines", 6), Pair("5\" nail", 7)));
  for (const std::string end : {"third,7\n", "\"third\",7\n"})
    EXPECT_THAT(Refusal("p.csv", "prompt,max_tokens\r\n\r\n\"open,5\nsecond,6\n" + end), HasSubstr("line 3 of"));
}

TEST_F(WorkloadFiles, ACommentInJsonIsNamed) {
  EXPECT_THAT(Refusal("p.jsonl", "# my prompts\n{\"prompt\":\"a\"}\n"),
              testing::ContainsRegex("line 1 of .* is a comment"));
  EXPECT_THAT(Refusal("p", "{\"prompt\":\"a\"}\n// more, later\n"),
              testing::ContainsRegex("line 2 of .* is a comment"));
}

TEST_F(WorkloadFiles, TheUnitOfTimeIsWorkedOut) {
  const std::string mooncake = "timestamp,input_length,output_length";
  const std::pair<std::string, std::vector<std::string>> files[] = {
      {mooncake, {"0", "1200", "3000"}},
      {mooncake, {"0.0", "1.2", "3.0"}},
      {mooncake, {"1767225600.0", "1767225601.2", "1767225603.0"}},
      {mooncake, {"1767225600000", "1767225601200", "1767225603000"}},
      {mooncake, {"1767225600000000000", "1767225603000000000", "1767225601200000000"}},
      {"Timestamp,Request tokens,Response tokens", {"5", "6.2", "8"}},
      {"Arrival time (us),isl,osl", {"0", "1200000", "3000000"}},
      {"TIMESTAMP,ContextTokens,GeneratedTokens",
       {"2027-01-05 23:59:59.1000000", "2027-01-06T00:00:00.3Z", "2027-01-06 01:00:02.1+01:00"}}};
  for (const auto& [header, times] : files) EXPECT_THAT(TimesMs(header, times), ElementsAre(0, 1200, 3000)) << times[1];
}

TEST_F(WorkloadFiles, ABadRowOfAReplayIsNamed) {
  const std::string start = "Timestamp,Request tokens,Response tokens\n1767225600,10,3\n";
  for (const char* row : {",10,3", "soon,10,3", "05/01/2027 10:00,10,3", "1767225601,,3", "1767225601,10,-1", "0,10,3"})
    EXPECT_THAT(Refusal("t.csv", start + row + "\n1767225603,10,3\n"), HasSubstr("line 3")) << row;
}

TEST_F(WorkloadFiles, AReplayIsWholeUnlessACountIsGiven) {
  std::string table = "timestamp,input_length,output_length\n";
  for (int i = 0; i < 1500; ++i) table += fmt::format("{},10,3\n", 100 * i);
  const std::string path = folder_.Write("t.csv", table);
  EXPECT_THAT(Dataset({.path = path, .replay = {.whole_file = true}}).DescribeReplay(),
              HasSubstr("1500 requests over 3 min"));
  EXPECT_EQ(Dataset({.path = path, .num_prompts = 7}).requests(), 7);
}

TEST_F(WorkloadFiles, ATableKeepsSharedBlocksAndTheTimesOfLaterTurns) {
  const std::vector<Shape> shapes = Shapes(
      "timestamp,input_length,output_length,hash_ids,session_id\n"
      "0,1030,3,\"[0, 1, 2]\",\n100,1030,3,0 1 3,s\n700,20,3,,s\n");
  ASSERT_EQ(shapes.size(), 2);
  EXPECT_EQ(shapes[0].shared.at(1).id, shapes[1].shared.at(1).id);
  EXPECT_NE(shapes[0].shared.at(2).id, shapes[1].shared.at(2).id);
  EXPECT_EQ(shapes[1].later_turns.at(0).after_first, 600 * kMillisecond);
}

TEST(ReplayDates, AnyDateReadsBackAndDamageIsRefused) {
  std::mt19937 random(5);
  for (int round = 0; round < 500; ++round) {
    const std::time_t time = random() % 4'000'000'000;
    const std::string text = fmt::format("{:%Y-%m-%d %H:%M:%S}.25", fmt::gmtime(time));
    ASSERT_EQ(ParseDate(text), static_cast<double>(time) + 0.25) << text;
    std::string damaged = text;
    damaged[random() % text.size()] = 'x';
    ASSERT_EQ(ParseDate(damaged), std::nullopt) << damaged;
  }
}

TEST(FileSharing, CountsCommonPrefixesButNotRepeatsOfAShortFile) {
  const std::string common(300, 's');
  const std::vector<load::Prompt> prompts = {{.text = common + std::string(100, 'a')},
                                             {.text = common + std::string(100, 'b')}};
  std::vector<requests::Record> records;
  for (const std::size_t i : {0, 1, 2}) records.push_back({.input_tokens = 100, .prompt = i});
  EXPECT_EQ(TokensSharedInFile(prompts, records, false), 75);
}

}  // namespace
}  // namespace stepscope::workload

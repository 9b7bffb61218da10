#include "base/secrets/redactor.h"

#include <gmock/gmock.h>

#include "base/core/json.h"

namespace stepscope::secrets {
namespace {

TEST(Redactor, FindsKeysByTheirNames) {
  const std::pair<const char*, const char*> cases[] = {
      {"ServerArgs(api_key='a b', admin_api_key=None, port=1)",
       "ServerArgs(api_key='[redacted]', admin_api_key=None, port=1)"},
      {"non-default args: {'api_key': ['a', 'b'], 'x': 1}", "non-default args: {'api_key': [redacted], 'x': 1}"},
      {R"({"hf_token": "a\"b"})", R"({"hf_token": "[redacted]"})"},
      {"serve --api-key k --port 1", "serve --api-key [redacted] --port 1"},
      {"['serve', '--admin-api-key', 'k']", "['serve', '--admin-api-key', '[redacted]']"},
      {"HF_TOKEN=k python \xff", "HF_TOKEN=[redacted] python \xff"},
      {"Authorization: Bearer k", "Authorization: [redacted]"},
      {"Authorization: Token k", "Authorization: [redacted]"},
      {"redis://user:pw@host/0", "redis://user:[redacted]@host/0"},
      {"https://b.example/m?X-Amz-Signature=9f&x=1", "https://b.example/m?X-Amz-Signature=[redacted]&x=1"},
      {"https://b.example/m?sv=1&sig=9f%2B", "https://b.example/m?sv=1&sig=[redacted]"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(Redactor().Text(text), expected);
}

TEST(Redactor, LeavesOrdinaryTextAlone) {
  for (const char* text : {"Prefill batch, #new-token: 7, token usage: 0.1", "max_tokens=5 eos_token='</s>'",
                           "--tokenizer x --max-total-tokens 4", "http://127.0.0.1:30000/a@b", "api_key=[redacted]",
                           "Restart with --admin-api-key to enable"}) {
    EXPECT_EQ(Redactor().Text(text), text);
  }
}

TEST(Redactor, FindsALearntKeyAnywhere) {
  Redactor redactor;
  redactor.LearnFromCommandLine({"sh", "-c", "serve --api-key 'long-secret-1'", "--admin-api-key=test"});
  EXPECT_EQ(redactor.Text("got xlong-secret-1, wrong key: test, latest"),
            "got x[redacted], wrong key: [redacted], latest");
}

TEST(Redactor, ReplacesAKeyThatIsAWordOnlyWhereItIsTheKey) {
  const std::vector<std::string> line = {"vllm", "serve", "/models/test/deepseek", "--api-key", "test", "deepseek"};
  Redactor redactor;
  redactor.LearnFromCommandLine(line);
  redactor.Learn("vllm");
  EXPECT_THAT(redactor.CommandLine(line),
              testing::ElementsAre("vllm", "serve", "/models/test/deepseek", "--api-key", "[redacted]", "[redacted]"));
  EXPECT_EQ(redactor.Text("vllm: a test failed with Bearer test"), "vllm: a test failed with Bearer [redacted]");
}

TEST(Redactor, KnowsKeysOfAnyServiceFromAnEnginesOwnTokensAndKeys) {
  for (const std::string name :
       {"MODELSCOPE_TOKEN", "AZURE_STORAGE_KEY", "REDIS_PASS", "sas_token", "wandb_key", "DB_PWD", "SLACK_BOT_TOKEN",
        "REDIS_CACHE_KEY", "sasToken", "AZURE_CONNECTION_STRING"}) {
    EXPECT_TRUE(IsSecretName(name)) << name;
    for (const std::string& text : {name + "=hunter2", "{'" + name + "': 'hunter2'}", "--" + name + " hunter2",
                                    R"("{\")" + name + R"(\": \"hunter2\"}")"})
      EXPECT_THAT(Redactor().Text(text), testing::Not(testing::HasSubstr("hunter2")));
  }
  for (const char* name : {"eos_token", "--enable-fusion-pass", "time_to_first_token", "routing_key", "monkey",
                           "bypass", "SGLANG_BYTES_PER_TOKEN"})
    EXPECT_FALSE(IsSecretName(name)) << name;
}

TEST(Redactor, LearnsEveryHeadersValueInEachFormThatAServerEchoes) {
  Redactor redactor;
  redactor.LearnFromCommandLine({"--header", "Cookie=a=crumb-one; b=crumb-two", "--header", "X-Any: Token s/3\"cr+et"});
  for (const char* echo : {"crumb-two", "s/3\"cr+et", R"(s/3\"cr+et)", "s%2F3%22cr%2Bet"})
    EXPECT_EQ(redactor.Text(std::string("got ") + echo), "got [redacted]") << echo;
  EXPECT_EQ(redactor.Field("api_key", "k"), "[redacted]");
  EXPECT_EQ(redactor.Field("model", "qwen"), "qwen");
}

TEST(Redactor, CleansCommandLinesAndJson) {
  EXPECT_THAT(
      Redactor().CommandLine({"-e", "HF_TOKEN=a b", "--api-key", "k", "l", "--port", "1"}),
      testing::ElementsAre("-e", "HF_TOKEN=[redacted]", "--api-key", "[redacted]", "[redacted]", "--port", "1"));
  const Json info =
      Json::parse(R"({"api_key":"k","states":[{"admin_api_key":7,"hf_token":null}],"n":["--api-key","k"]})");
  EXPECT_EQ(DumpJson(Redactor().Value(info), -1),
            R"({"api_key":"[redacted]","states":[{"admin_api_key":"[redacted]","hf_token":null}],)"
            R"("n":["--api-key","[redacted]"]})");
}

}  // namespace
}  // namespace stepscope::secrets

#include "serving/server/launch_command.h"

#include <gmock/gmock.h>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/net/url.h"

namespace stepscope::server {
namespace {

LaunchCommand LineOf(std::string_view text) {
  const auto parts = Split(text, ' ');
  return LaunchCommand({parts.begin(), parts.end()});
}

TEST(LaunchCommand, KnowsEachEngineAndItsPort) {
  const std::tuple<const char*, const char*, int> cases[] = {
      {"sglang serve --model-path M --tp 4", "sglang", 30000},
      {"/opt/venv/bin/python3 -u -m sglang.launch_server --port=31000", "sglang", 31000},
      {"env A=1 /usr/bin/vllm serve /models/flashrec --port 9 --port 8001", "vllm", 8001},
      {"python -m vllm.entrypoints.openai.api_server --model M", "vllm", 8000},
      {"docker run --name flashrec --net host img vllm serve M", "vllm", 8000},
      {"docker run --net host vllm/vllm-openai:latest M --port 8002", "vllm", 8002},
      {"trtllm-serve M --tp_size 2", "trtllm", 8000},
      {"ts serve M", "tokenspeed", 8000},
      {"python -m flashrec --serve", "flashrec", 8000},
      {"launcher --port 1 llama-server -m f.gguf -c 512", "llama", 8080},
  };
  for (const auto& [text, id, port] : cases) {
    const LaunchCommand line = LineOf(text);
    ASSERT_NE(line.engine(), nullptr) << text;
    EXPECT_EQ(line.engine()->id, id) << text;
    EXPECT_EQ(line.Port(), port) << text;
    EXPECT_TRUE(line.takes_more_flags()) << text;
  }
}

TEST(LaunchCommand, AnUnknownCommandHasOnlyThePortThatItNames) {
  EXPECT_EQ(LineOf("./serve.sh").engine(), nullptr);
  EXPECT_EQ(LineOf("./serve.sh").Url(), "");
  EXPECT_EQ(LineOf("./serve.sh --port 99999").Url(), "");
  EXPECT_EQ(LineOf("./serve.sh --host 0.0.0.0 --port 7").Url(), "http://127.0.0.1:7");
  EXPECT_EQ(LineOf("vllm serve M --host :: --ssl-certfile c").Url(), "https://[::1]:8000");
}

TEST(LaunchCommand, ReadsInsideAShellScript) {
  const LaunchCommand line(
      {"bash", "-lc", R"(cd /x && vllm serve M -tp 2 --profiler-config '{"torch_profiler_dir": "/t"}')"});
  EXPECT_EQ(line.Setting("tp"), "2");
  EXPECT_EQ(line.Setting("trace_dir"), "/t");
  EXPECT_FALSE(line.takes_more_flags());
}

TEST(LaunchCommand, ReadsSettingsInEverySpelling) {
  EXPECT_EQ(LineOf("vllm serve M --tensor_parallel_size=4").Setting("tp"), "4");
  EXPECT_EQ(LineOf("vllm serve M --profiler-config.torch_profiler_dir=/a_b").Setting("trace_dir"), "/a_b");
  EXPECT_EQ(LineOf("env VLLM_API_KEY=k vllm serve M").Setting("api_key"), "k");
  EXPECT_EQ(LineOf("vllm serve M --enforce-eager --port 1").Setting("graphs_off"), "");
  EXPECT_EQ(LineOf("vllm serve M").Setting("graphs_off"), std::nullopt);
}

TEST(Url, IsNormalised) {
  EXPECT_EQ(net::ParseUrl("LocalHost:30000/").Origin(), "http://localhost:30000");
  EXPECT_EQ(net::ParseUrl("https://example.test/a/").port, 443);
  EXPECT_EQ(net::ParseUrl("https://example.test/a/").path, "/a");
  EXPECT_TRUE(net::ParseUrl("127.1.2.3:1").IsLoopback());
  EXPECT_TRUE(net::ParseUrl("[::1]:1").IsLoopback());
  EXPECT_FALSE(net::ParseUrl("127.example.test").IsLoopback());
  for (const char* bad : {"", "file:///x", "http://", "host:port"}) EXPECT_THROW(net::ParseUrl(bad), InputError) << bad;
}

}  // namespace
}  // namespace stepscope::server

// Calls `bench` and `accuracy` as a library, against the mock engine.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include "app/api/accuracy.h"
#include "app/api/bench.h"
#include "base/os/child.h"
#include "tests/support/paths.h"

namespace stepscope::api {
namespace {

class BenchApi : public testing::Test, public Progress {
 protected:
  ~BenchApi() override { close(socket_); }

  void BeginTask(std::string_view title) override {
    if (title == cancel_at_) Cancel();
  }

  // The socket is bound but does not listen, so no other test gets its port and the mock can still take it.
  server::Connection StartMock(const std::vector<std::string>& flags = {}) {
    const int reuse = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (bind(socket_, reinterpret_cast<sockaddr*>(&address), size) != 0) throw std::runtime_error("no free port");
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    const std::string port = std::to_string(ntohs(address.sin_port));
    const std::filesystem::path program = folder_.path() / "sglang";
    std::filesystem::create_symlink(test::SourcePath("tests/doubles/engine.py"), program);
    std::vector<std::string> command = {"python3", "-S", "-B", program, "serve", "--port", port};
    command.insert(command.end(), flags.begin(), flags.end());

    mock_ = std::make_unique<os::Child>(os::Command{command}, std::chrono::seconds(10));
    return {.url = "http://127.0.0.1:" + port, .ready_timeout_s = 120};
  }

  bench::BenchOptions SmallSweep() const {
    return {.dataset = {.num_prompts = 3, .random_input_len = 4, .random_output_len = 6},
            .concurrencies = {1, 2},
            .output_file = folder_.path() / "runs.jsonl"};
  }

  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const test::TemporaryFolder folder_;
  std::unique_ptr<os::Child> mock_;
  std::string cancel_at_;
};

TEST_F(BenchApi, ReturnsEachRunAndKeepsTheCompletedOnesWhenCancelled) {
  const BenchRequest request{StartMock(), SmallSweep()};
  const BenchOutcome whole = Bench(request, *this);
  EXPECT_FALSE(whole.error);
  ASSERT_EQ(whole.result.runs.size(), 2U);
  EXPECT_EQ(whole.result.runs[1].max_concurrency, 2);
  EXPECT_EQ(whole.result.runs[1].summary.output_tokens, 18);

  cancel_at_ = "Benchmark at concurrency 2";
  const BenchOutcome cancelled = Bench(request, *this);
  EXPECT_EQ(static_cast<int>(cancelled.error.value().status()), 130);
  EXPECT_EQ(cancelled.result.runs.size(), 1U);
}

TEST_F(BenchApi, ReturnsAServersFailureTogetherWithItsRun) {
  const BenchOutcome outcome = Bench({StartMock({"--fault", "always-cut"}), SmallSweep()}, *this);
  EXPECT_EQ(outcome.error.value().status(), ExitStatus::kEnvironment);
  EXPECT_EQ(outcome.result.runs.at(0).summary.failed, 3);
}

TEST_F(BenchApi, ALowAccuracyIsAResultAndNotAnError) {
  const std::string problem = R"({"question": "What is 400 + 33?", "answer": "#### 433"})";
  const std::string file = folder_.Write("problems.jsonl", problem + '\n' + problem + '\n');
  const accuracy::EvaluationResult result =
      CheckAccuracy({StartMock(),
                     "",
                     {.data_path = file, .num_questions = 1, .num_shots = 1, .max_new_tokens = 2, .min_accuracy = 0.5}},
                    *this);
  ASSERT_EQ(result.answers.size(), 1U);
  EXPECT_EQ(result.answers[0].expected, 433);
  EXPECT_FALSE(result.Passed());
}

}  // namespace
}  // namespace stepscope::api

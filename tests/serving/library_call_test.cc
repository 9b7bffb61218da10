// A benchmark and a profile as a program other than ours would call them, against the mock engine.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "app/api/profile.h"
#include "base/core/files.h"
#include "base/os/child.h"
#include "tests/support/paths.h"

namespace stepscope::profile {
namespace {

// Keeps what it is told, and cancels when a task of the chosen title begins.
struct ScriptedProgress : Progress {
  void Note(std::string_view message) override { (said += message) += '\n'; }
  void Warn(std::string_view message) override { Note(message); }
  void BeginTask(std::string_view title) override {
    if (title == cancel_at) Cancel();
  }

  std::string cancel_at;
  std::string said;
};

class LibraryCall : public testing::Test {
 protected:
  // The socket is bound but does not listen: no other test is given its port, and the mock can still take it.
  void SetUp() override {
    const int reuse = 1;
    setsockopt(reserved_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(reserved_, reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(reserved_, reinterpret_cast<sockaddr*>(&address), &size);
    const std::filesystem::path program = folder_.path() / "sglang";
    std::filesystem::create_symlink(test::SourcePath("tests/doubles/engine.py"), program);
    command_ = {"python3", "-S", "-B", program, "serve", "--port", std::to_string(ntohs(address.sin_port))};
    setenv("STEPSCOPE_RUNTIME_DIR", folder_.path().c_str(), 1);
    testing::internal::CaptureStderr();
  }

  void TearDown() override {
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    unsetenv("STEPSCOPE_RUNTIME_DIR");
    close(reserved_);
  }

  const int reserved_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  test::TemporaryFolder folder_;
  std::vector<std::string> command_;
  ScriptedProgress progress_;
};

TEST_F(LibraryCall, ACancelledSweepKeepsTheRunsThatItMade) {
  const os::Child engine({command_}, std::chrono::seconds(10));
  server::Server server({.url = server::LaunchCommand(command_).Url(), .ready_timeout_s = 120}, progress_);
  server.WaitUntilReady();
  bench::Benchmark benchmark(
      {.dataset = {.num_prompts = 3, .random_input_len = 4, .random_output_len = 2, .random_range_ratio = 1},
       .concurrencies = {1, 2},
       .output_file = folder_.path() / "runs.jsonl"});
  progress_.cancel_at = "Benchmark at concurrency 2";
  EXPECT_THROW(benchmark.Run(server), Cancelled);

  ASSERT_EQ(benchmark.result().runs.size(), 1U);
  const bench::BenchRun& run = benchmark.result().runs[0];
  EXPECT_EQ(run.engine->id, "sglang");
  EXPECT_EQ(run.max_concurrency, 1);
  EXPECT_EQ(run.summary.completed, 3);
  EXPECT_EQ(run.summary.output_tokens, 6);
  EXPECT_THAT(progress_.said, testing::HasSubstr("takes at least 100 requests"));
}

TEST_F(LibraryCall, ACancelledProfileCleansUpAndTheNextOneWorks) {
  const std::filesystem::path first = folder_.path() / "first";
  progress_.cancel_at = "Capturing";
  EXPECT_THROW(
      api::Profile({{.command = command_, .traffic = TrafficKind::kNone, .duration_s = 3600, .output_dir = first}},
                   progress_),
      Cancelled);
  EXPECT_THAT(progress_.said, testing::HasSubstr("stopping the server"));
  const std::filesystem::path manifest = std::filesystem::directory_iterator(first)->path() / "manifest.json";
  EXPECT_EQ(ParseJson(ReadFile(manifest))["status"], "interrupted");

  progress_.cancel_at.clear();
  const auto [profile, analysis] = api::Profile(
      {{.command = command_, .traffic = TrafficKind::kDecode, .output_dir = folder_.path() / "second"}}, progress_);
  EXPECT_EQ(profile.problem, "");
  EXPECT_EQ(profile.traces.size(), 1U);
  EXPECT_FALSE(analysis);
}

TEST_F(LibraryCall, AProfileReturnsItsFolderAndItsAnalysis) {
  command_.insert(command_.end(), {"--tp", "2"});
  std::filesystem::path announced;
  const auto [profile, analysis] =
      api::Profile({.options = {.command = command_, .warmup_steps = 2, .output_dir = folder_.path() / "out"},
                    .analysis = api::AnalysisRequest{.rank = 1},
                    .on_recorded = [&](const Profile& recorded) { announced = recorded.folder; }},
                   progress_);
  EXPECT_EQ(profile.folder.parent_path(), folder_.path() / "out");
  EXPECT_EQ(announced, profile.folder);
  EXPECT_EQ(profile.traces.size(), 4U);  // Each rank has a prefill trace and a decode trace.
  ASSERT_TRUE(analysis);
  EXPECT_EQ(analysis->run.traces.size(), 4U);
  EXPECT_EQ(analysis->run.shown.size(), 2U);
}

TEST_F(LibraryCall, AProfileChecksItsAnalysisRequestBeforeItLaunchesAnything) {
  const api::ProfileRequest request{.options = {.command = command_, .output_dir = folder_.path() / "out"},
                                    .analysis = api::AnalysisRequest{.model_config = folder_.path() / "absent.json"}};
  EXPECT_THROW(api::Profile(request, progress_), InputError);
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "out"));
}

}  // namespace
}  // namespace stepscope::profile

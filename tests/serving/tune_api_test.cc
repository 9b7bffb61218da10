// A whole search as a library call, against the mock engine.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include "app/api/tune.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "tests/support/paths.h"

namespace stepscope::api {
namespace {

class TuneCall : public testing::Test {
 protected:
  // The socket is bound but does not listen, so no other test is given its port and the mock can still take it.
  void SetUp() override {
    const int reuse = 1;
    setsockopt(reserved_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(reserved_, reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(reserved_, reinterpret_cast<sockaddr*>(&address), &size);
    const std::filesystem::path program = folder_.path() / "sglang";
    std::filesystem::create_symlink(test::SourcePath("tests/doubles/engine.py"), program);
    options_ = {.command = {"python3", "-S", "-B", program, "serve", "--port", std::to_string(ntohs(address.sin_port))},
                .bench = {.dataset = {.num_prompts = 2,
                                      .random_input_len = 4,
                                      .random_output_len = 2,
                                      .random_range_ratio = 1}},
                .tries = {"--fault dies"},
                .profile = false,
                .budget = 600 * kSecond,
                .output_dir = folder_.path() / "search"};
  }
  void TearDown() override { close(reserved_); }

  const int reserved_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  test::TemporaryFolder folder_;
  tune::TuneOptions options_;
  Progress progress_;
};

TEST_F(TuneCall, ReturnsTheTrialsAndSavesTheReportsWithoutPrinting) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const TuneResult result = Tune(options_, progress_);
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(result.search.summary.verdict, tune::SearchVerdict::kNoGain);
  ASSERT_EQ(result.search.trials.size(), 2U);
  EXPECT_EQ(result.search.trials[0].launches[0].best()->run.completed, 2);
  EXPECT_EQ(result.search.trials[1].status(), tune::Status::kFailed);
  EXPECT_EQ(ReadFile(result.search.folder / "report.json"), DumpJson(ToJson(result)) + '\n');
  EXPECT_THAT(ReadFile(result.search.folder / "report.html"), testing::HasSubstr("\"status_text\":\"failed\""));
}

TEST_F(TuneCall, APlanWritesNothingAndASearchCanBeCancelled) {
  EXPECT_EQ(PlanTune(options_, progress_).trials.size(), 1U);
  EXPECT_FALSE(std::filesystem::exists(options_.output_dir));
  progress_.Cancel();
  EXPECT_THROW(Tune(options_, progress_), Cancelled);
}

}  // namespace
}  // namespace stepscope::api

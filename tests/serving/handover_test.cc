#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <atomic>
#include <future>

#include "base/core/error.h"
#include "serving/handover/lease.h"
#include "serving/handover/lease_server.h"
#include "serving/handover/protocol.h"
#include "tests/support/paths.h"

namespace stepscope::handover {
namespace {

class Handover : public ::testing::Test {
 protected:
  LeaseServer::Switch Counting(const std::string& answer = "") {
    return [this, answer](bool yield) {
      ++(yield ? yields_ : resumes_);
      return answer;
    };
  }

  test::TemporaryFolder temporary_;
  const std::filesystem::path folder_ = temporary_.path() / "run";
  std::atomic<int> yields_ = 0, resumes_ = 0;
};

TEST_F(Handover, YieldsForTheFirstLeaseAndResumesAfterTheLast) {
  const LeaseServer wrapper(0, 30000, Counting(), folder_);
  {
    const Lease outer("http://localhost:30000", folder_);
    EXPECT_TRUE(outer.wrapped());
    EXPECT_EQ(outer.problem(), "");
    EXPECT_TRUE(Lease("127.0.0.1:30000", folder_).wrapped());
    EXPECT_EQ(yields_, 1);
    EXPECT_EQ(resumes_, 0);
  }
  EXPECT_EQ(resumes_, 1);
}

TEST_F(Handover, LeavesOtherServersAlone) {
  EXPECT_FALSE(Lease("127.0.0.1:30000", folder_).wrapped());
  const LeaseServer wrapper(999'999'999, 30000, Counting(), folder_);
  EXPECT_FALSE(Lease("127.0.0.1:3000", folder_).wrapped());
  EXPECT_FALSE(Lease("192.0.2.1:30000", folder_).wrapped());
  EXPECT_EQ(yields_, 0);
}

TEST_F(Handover, FindsAWrappedScriptByThePortThatItsProcessesHold) {
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(server, reinterpret_cast<sockaddr*>(&address), size), 0);
  listen(server, 1);
  getsockname(server, reinterpret_cast<sockaddr*>(&address), &size);
  const LeaseServer wrapper(getpid(), 0, Counting("process 7 did not yield"), folder_);
  const Lease lease("127.0.0.1:" + std::to_string(ntohs(address.sin_port)), folder_);
  EXPECT_THAT(lease.problem(), ::testing::HasSubstr("process 7 did not yield"));
  close(server);
}

TEST_F(Handover, ResumesWhenTheHolderVanishes) {
  std::promise<void> resumed;
  const auto change = [&](bool yield) {
    if (!yield) resumed.set_value();
    return "";
  };
  const LeaseServer wrapper(0, 1, change, folder_);
  close(OpenSocket(folder_ / "0-1.sock", connect));
  EXPECT_EQ(resumed.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

TEST_F(Handover, RefusesAFolderThatOthersCanWrite) {
  std::filesystem::create_directory(folder_);
  chmod(folder_.c_str(), 0777);
  EXPECT_THROW(LeaseServer(0, 1, Counting(), folder_), EnvironmentError);
}

}  // namespace
}  // namespace stepscope::handover

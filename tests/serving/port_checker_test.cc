#include "serving/profile/port_checker.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/core/text.h"
#include "tests/support/paths.h"

namespace stepscope::profile {
namespace {

// A made-up /proc. Process 7 is the one that we launched, and the port is 8000.
class PortCheckerTest : public testing::Test {
 protected:
  static constexpr const char* kLoopback = "0100007F";
  static constexpr const char* kAnyAddress = "00000000";

  PortCheckerTest() { AddProcess(7, {"vllm", "serve"}); }

  void AddProcess(int pid, const std::vector<std::string>& words) {
    root_.Write(fmt::format("proc/{}/cmdline", pid), Join(words, std::string(1, '\0')));
    root_.Write(fmt::format("proc/{}/comm", pid), words[0] + "\n");
    std::filesystem::create_directories(root_.path() / fmt::format("proc/{}/fd", pid));
  }

  // A holder of 0 is one that we cannot see.
  void Listen(const char* address, int inode, int holder) {
    table_ += fmt::format("0: {}:1F40 00000000:0000 0A 0:0 00:0 0 1000 0 {} 1\n", address, inode);
    root_.Write("proc/net/tcp", table_);
    if (holder == 0) return;
    std::filesystem::create_symlink(fmt::format("socket:[{}]", inode),
                                    root_.path() / fmt::format("proc/{}/fd/{}", holder, inode));
  }

  static std::string ErrorOf(PortChecker& owner, const std::set<int>& processes = {7}) {
    try {
      owner.Check(net::ParseUrl("127.0.0.1:8000"), processes);
      return "";
    } catch (const PortConflictError& error) {
      return error.what();
    }
  }

  const test::TemporaryFolder root_;
  PortChecker direct_{{"./serve.sh"}, root_.path()};
  std::string table_;
};

TEST_F(PortCheckerTest, NamesAnotherProgramWithoutItsFlags) {
  EXPECT_EQ(ErrorOf(direct_), "");
  AddProcess(9, {"other", "--api-key", "hunter2"});
  Listen(kAnyAddress, 111, 9);
  EXPECT_THAT(ErrorOf(direct_), testing::StartsWith("port 8000 is held by process 9 (other), which"));
}

TEST_F(PortCheckerTest, FindsAnotherProgramThatSharesThePortWithOurServer) {
  Listen(kAnyAddress, 111, 7);
  EXPECT_EQ(ErrorOf(direct_), "");
  Listen(kAnyAddress, 222, 0);
  EXPECT_THAT(ErrorOf(direct_), testing::HasSubstr("a process of another user"));
}

TEST_F(PortCheckerTest, IgnoresSocketsThatDoNotGetOurConnections) {
  Listen(kLoopback, 111, 7);
  Listen("0200007F", 222, 0);
  Listen(kAnyAddress, 333, 0);
  EXPECT_EQ(ErrorOf(direct_), "");
}

TEST_F(PortCheckerTest, BehindALauncherTheSocketMustOnlyStayTheSame) {
  AddProcess(8, {"/usr/bin/podman", "run", "image"});
  std::vector<PortChecker> owners;
  for (const char* line : {"sudo docker run image", "/usr/bin/srun vllm serve", "ssh node vllm serve", "./serve.sh"})
    owners.emplace_back(std::vector<std::string>{"sh", "-c", line}, root_.path());
  const auto processes = [&](const PortChecker& owner) { return std::set{&owner == &owners.back() ? 8 : 7}; };
  Listen(kAnyAddress, 111, 0);
  for (PortChecker& owner : owners) EXPECT_EQ(ErrorOf(owner, processes(owner)), "");
  table_.clear();
  Listen(kAnyAddress, 222, 0);
  for (PortChecker& owner : owners) EXPECT_THAT(ErrorOf(owner, processes(owner)), testing::HasSubstr("was replaced"));
}

}  // namespace
}  // namespace stepscope::profile

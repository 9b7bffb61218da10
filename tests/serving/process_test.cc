#include "base/os/process.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/os/interrupt.h"
#include "base/os/ports.h"
#include "tests/support/paths.h"

namespace stepscope::os {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Ports, TheListenerIsTheParentOfThoseThatShareItsSocket) {
  const test::TemporaryFolder root;
  const auto add = [&](int pid, int parent, int inode) {
    const std::string folder = fmt::format("proc/{}/", pid);
    root.Write(folder + "stat",
               fmt::format("{} (a) b) S {} 1 1 0 -1 0 7 0 2 0 0 0 0 0 20 0 3 0 100 4096 10 0", pid, parent));
    root.Write(folder + "cmdline", std::string("vllm\0\0serve\0", 12));
    std::filesystem::create_directory(root.path() / folder / "fd");
    std::filesystem::create_symlink(fmt::format("socket:[{}]", inode), root.path() / folder / "fd/3");
    std::filesystem::create_symlink("/srv", root.path() / folder / "cwd");
  };
  add(7, 50, 111);
  add(50, 1, 111);
  add(60, 1, 222);
  root.Write("proc/net/tcp",
             "   0: 0100007F:1F40 00000000:0000 0A 0:0 00:0 0  1000  0 111 1\n"
             "   1: 0100007F:1F40 0100007F:9000 01 0:0 00:0 0  1000  0 222 1\n");

  EXPECT_THAT(FindListenersAmong({7, 60}, 8000, root.path()), ElementsAre(7));
  EXPECT_THAT(FindListenersAmong({7, 50, 60}, 8001, root.path()), IsEmpty());
  const ListeningProcess listener = FindListener(8000, root.path()).value_or(ListeningProcess{});
  EXPECT_EQ(listener.pid, 50);
  EXPECT_THAT(listener.command_line, ElementsAre("vllm", "", "serve"));
  EXPECT_EQ(listener.working_directory, "/srv");
  EXPECT_FALSE(FindListener(8001, root.path()));
}

TEST(Process, AnExitIsWordedByItsStatusOrItsSignal) {
  EXPECT_EQ(DescribeExit(W_EXITCODE(3, 0)), "exited with status 3");
  EXPECT_EQ(DescribeExit(W_EXITCODE(0, SIGKILL)), "was killed by signal 9 (SIGKILL)");
}

// Raises the signal in a scope of its own, and prints the status that the cancelled work would end with.
void InterruptOnce(Progress& progress, int signal, bool twice = false) {
  const InterruptScope scope(progress);
  std::raise(signal);
  try {
    progress.ThrowIfCancelled();
  } catch (const Cancelled& cancelled) {
    std::fprintf(stderr, "%d;", static_cast<int>(cancelled.status()));
  }
  if (twice) std::raise(signal);
}

TEST(InterruptScopeDeathTest, EachScopeCatchesOneSignalAndAnyOtherEndsTheProgram) {
  Progress progress;
  EXPECT_EXIT(InterruptOnce(progress, SIGINT, /*twice=*/true), testing::ExitedWithCode(130), "130;");
  const auto two_scopes_then_a_signal = [&] {
    InterruptOnce(progress, SIGINT);
    InterruptOnce(progress, SIGTERM);
    { const InterruptScope untouched(progress); }
    std::raise(SIGTERM);
  };
  EXPECT_EXIT(two_scopes_then_a_signal(), testing::ExitedWithCode(143), "130;143;");
}

}  // namespace
}  // namespace stepscope::os

#include "diagnosis/console/console_reader.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/core/text.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stepscope::console {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

constexpr Nanos kOneSecond = 1'000'000'000;

std::vector<Entry> Read(std::string_view text, std::size_t chunk = 4000) {
  ConsoleReader reader;
  for (std::size_t at = 0; at < text.size(); at += chunk) reader.Feed(Stream::kStderr, text.substr(at, chunk));
  reader.Finish();
  return reader.Entries();
}

std::vector<std::string> Messages(const std::vector<Entry>& entries, Level level = Level::kError) {
  std::vector<std::string> messages;
  for (const Entry& entry : entries) {
    if (entry.level == level) messages.push_back(entry.message);
  }
  return messages;
}

std::vector<Entry> ReadPublicLog(const std::string& name) {
  return Read(test::RunProgram({"/bin/gzip", "-dc", test::DataPath("server/" + name + ".log.gz")}).out);
}

constexpr std::string_view kSglangCrash = R"([2026-01-02 03:04:05 TP0] Decode batch, #running-req: 3, #queue-req: 0
[2026-01-02 03:04:06 TP1] Scheduler hit an exception: Traceback (most recent call last):
  File "scheduler.py", line 10, in run
    self.step()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has 3 MiB free.

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "scheduler.py", line 20, in run
    raise Exception("it failed")
Exception: it failed

[2026-01-02 03:04:06 TP0] Scheduler hit an exception: Traceback (most recent call last):
  File "scheduler.py", line 10, in run
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has 9 MiB free.

[2026-01-02 03:04:06] Received sigquit from a child process. It usually means the child failed.
)";

TEST(ConsoleReader, FoldsRanksAndPutsTheCauseFirstWhereverTheBytesAreCut) {
  for (const std::size_t chunk : {1, 7, 4000}) {
    const auto entries = Read(kSglangCrash, chunk);
    ASSERT_THAT(Messages(entries), ElementsAre(HasSubstr("allocate 2.00 GiB"), StartsWith("Received sigquit")));
    EXPECT_THAT(entries[0].processes, ElementsAre("TP1", "TP0"));
    EXPECT_EQ(entries[0].count, 2);
    EXPECT_EQ(entries[0].error_class, ErrorClass::kGpuOom);
    EXPECT_THAT(entries[0].detail, StartsWith("Scheduler hit an exception"));
    EXPECT_THAT(entries[0].detail, EndsWith("Exception: it failed"));
    EXPECT_EQ(entries[1].role, ErrorRole::kConsequence);
  }
}

TEST(ConsoleReader, UntanglesRanksThatAlternateLineByLine) {
  std::string log;
  for (const std::string_view line : {"WorkerProc hit an exception.", "Traceback (most recent call last):",
                                      "  File \"{0}.py\", line 1, in f", "ValueError: {0} broke"}) {
    for (const int rank : {0, 1}) {
      log += fmt::format("\x1b[0;36m(Worker_TP{0} pid=1{0})\x1b[0;0m ERROR 02-04 23:13:57 [core.py:9] {1}\r\n", rank,
                         fmt::format(fmt::runtime(line), rank ? "right" : "left"));
    }
  }
  const auto entries = Read(log);
  ASSERT_THAT(Messages(entries), ElementsAre("ValueError: left broke", "ValueError: right broke"));
  EXPECT_THAT(entries[0].detail, Not(HasSubstr("right")));
  EXPECT_EQ(entries[1].pid, 11);
  EXPECT_EQ(entries[1].logger, "core.py:9");
}

TEST(ConsoleReader, ResumesAnUntaggedTracebackThatAnotherInterrupted) {
  const auto entries = Read(R"([2026-01-02 03:04:06 TP0] Scheduler hit an exception: Traceback (most recent call last):
  File "a.py", line 1, in f
[2026-01-02 03:04:06 TP1] Scheduler hit an exception: Traceback (most recent call last):
  File "b.py", line 1, in g
KeyError: 'b'
[2026-01-02 03:04:06 TP2] Decode batch, #running-req: 3
  File "a.py", line 2, in h
ValueError: a
)");
  ASSERT_THAT(Messages(entries), ElementsAre("ValueError: a", "KeyError: 'b'"));
  EXPECT_THAT(entries[0].detail, HasSubstr("line 2, in h"));
}

TEST(ConsoleReader, KnowsEachEnginesLines) {
  for (const std::string_view line :
       {"[02/04/2026-10:00:00] [TRT-LLM] [RANK 1] [E] it broke", "[TensorRT-LLM][ERROR] it broke",
        "2026-01-02 03:04:05,678 ERROR flashrec.engine: it broke", "0.00.057.428 E it broke",
        "[2026-01-02 03:04:05] ERROR:    it broke", "[ts] [2026-01-02 03:04:05,123  ATTN TP RANK 0] - ERROR - it broke",
        "[rank2]:[E204 23:13:49.074619212 ProcessGroupNCCL.cpp:2057] it broke", "ERROR:root:it broke",
        "Loading:  50%|#####     | 1/2 [00:01<00:01,  1.0it/s]ERROR 01-02 03:04:05 [a.py:1] it broke"}) {
    EXPECT_THAT(Messages(Read(line)), ElementsAre("it broke")) << line;
  }
  EXPECT_THAT(Messages(Read("usage: sglang serve [-h]\nsglang serve: error: unrecognized arguments: --x\n")),
              ElementsAre(HasSubstr("unrecognized")));
}

TEST(ConsoleReader, HarmlessLinesAreNoErrors) {
  EXPECT_THAT(Messages(Read(R"([2026-01-02 03:04:05] server_args=ServerArgs(watchdog_timeout=300, log_level='error')
[2026-01-02 03:04:05] Receive: obj=GenerateReqInput(text='why CUDA out of memory? ValueError: no')
INFO 01-02 03:04:05 [a.py:1] Traceback (most recent call last):
[2026-01-02 03:04:05] INFO:     127.0.0.1:1 - "POST /generate HTTP/1.1" 500 Internal Server Error
WARNING 01-02 03:04:05 [a.py:2] An optional import failed
WARNING 01-02 03:04:05 [a.py:2] Traceback (most recent call last):
WARNING 01-02 03:04:05 [a.py:2]   File "a.py", line 1, in <module>
WARNING 01-02 03:04:05 [a.py:2] ImportError: no such thing
[2026-01-02 03:04:05] HTTP Request: HEAD hf_quant_config.json "HTTP/1.1 404 Not Found"
Traceback (most recent call last):
  File "hub.py", line 1, in raise_for_status
HTTPStatusError: 404

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/lib/sglang/srt/utils/common.py", line 442, in retry
HfHubHTTPError: 404
[2026-01-02 03:04:05] retry() failed once
Exception ignored in: <function A.__del__ at 0x7f>
Traceback (most recent call last):
  File "a.py", line 1, in __del__
AttributeError: gone
Traceback (most recent call last):
  File "a.py", line 1, in <module>
KeyboardInterrupt
)")),
              IsEmpty());
}

TEST(ConsoleReader, ACrashRightAfterAWarningIsStillAnError) {
  for (const std::string warning : {"a.py:1: UserWarning: old\n  warn()\n", "WARNING:root:old\n"}) {
    const auto entries =
        Read(warning + "Traceback (most recent call last):\n  File \"m\", line 1, in <module>\nOSError: x\n");
    EXPECT_THAT(Messages(entries), ElementsAre("OSError: x")) << warning;
  }
}

TEST(ConsoleReader, TheLastTracebackOfAChainTellsWhetherItWasCaught) {
  const auto entries = Read(R"(Traceback (most recent call last):
  File "/lib/sglang/srt/utils/common.py", line 442, in retry
KeyError: 1

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "main.py", line 1, in <module>
OSError: gave up
[2026-01-02 03:04:05 PID77] Health check failed. Server couldn't get a response
)");
  EXPECT_EQ(entries.at(0).role, ErrorRole::kFatal);
  EXPECT_EQ(entries.at(1).pid, 77);
}

TEST(ConsoleReader, ReadsAnExceptionGroupAsOne) {
  const auto entries = Read(R"(ERROR:    Exception in ASGI application
  + Exception Group Traceback (most recent call last):
  |   File "a.py", line 1, in f
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "b.py", line 2, in g
    | ValueError: the real one
    +------------------------------------
)");
  EXPECT_THAT(Messages(entries), ElementsAre("ValueError: the real one"));
}

TEST(ConsoleReader, AnOldErrorIsNotTheCauseOfADeath) {
  ConsoleReader reader;
  reader.Feed(Stream::kStdout, "ERROR 01-02 03:04:05 [a.py:1] prompt too long\n", kOneSecond);
  reader.Tick(2 * kOneSecond);
  EXPECT_EQ(reader.RootCause()->message, "prompt too long");
  reader.Feed(Stream::kStdout, "ERROR 01-02 03:05:05 [b.py:1] Worker proc 2 died unexpectedly\n", 60 * kOneSecond);
  reader.RecordExit("the engine exited with status 1", "", 61 * kOneSecond);
  EXPECT_THAT(Messages(reader.Entries()), ElementsAre(HasSubstr("died"), HasSubstr("status 1"), "prompt too long"));
}

TEST(ConsoleReader, StaysBoundedAndKeepsTheRootCause) {
  std::string log(kSglangCrash);
  for (int i = 0; i < 500; ++i) log += fmt::format("ERROR:root:kind {}{}\n", char('a' + i / 26), char('a' + i % 26));
  log += "Traceback (most recent call last):\n";
  for (int i = 0; i < 5000; ++i) log += "  File \"deep.py\", line 1, in recurse\n";
  log += "RecursionError: \xff" + std::string(100'000, 'x') + " y\n";
  const auto entries = Read(log);
  EXPECT_EQ(entries.size(), EntryTable::kMaxEntries);
  EXPECT_EQ(entries.front().error_class, ErrorClass::kGpuOom);
  EXPECT_THAT(entries.back().message, StartsWith("Received sigquit"));  // A death outlasts other entries.
  const Entry& newest = entries.end()[-2];
  EXPECT_THAT(newest.message, StartsWith("RecursionError"));
  EXPECT_THAT(newest.detail, HasSubstr("lines left out"));
  EXPECT_LT(newest.detail.size(), 40'000U);
}

TEST(ConsoleReader, RedactsAndRepairsWhatItKeeps) {
  secrets::Redactor redactor;
  redactor.Learn("open-sesame");
  ConsoleReader reader(redactor);
  reader.Feed(Stream::kStderr, "ERROR:root:\xff got open-sesame\n  more open-sesame\n");
  reader.Finish();
  EXPECT_EQ(reader.RootCause()->message, "\uFFFD got [redacted]");
  EXPECT_THAT(reader.RootCause()->detail + reader.LastLines(9), Not(HasSubstr("sesame")));
}

TEST(PublicLogs, AHealthyRunHasWarningsOnly) {
  SKIP_WITHOUT_DATA();
  const auto entries = ReadPublicLog("vllm_healthy");
  EXPECT_THAT(Messages(entries), IsEmpty());
  EXPECT_THAT(Messages(entries, Level::kWarning), ::testing::SizeIs(10));
}

TEST(PublicLogs, AKernelFaultComesBeforeTheDeathsItCaused) {
  SKIP_WITHOUT_DATA();
  const auto entries = ReadPublicLog("vllm_cuda_launch_failure");
  EXPECT_THAT(entries[0].message, EndsWith("CUDA error: unspecified launch failure"));
  EXPECT_EQ(entries[0].error_class, ErrorClass::kCudaError);
  EXPECT_THAT(entries[0].processes, ElementsAre("rank2"));
  EXPECT_THAT(entries[0].detail, HasSubstr("frame #8"));
  EXPECT_LE(Messages(entries).size(), 12U);
}

TEST(PublicLogs, EightTimeoutsAreOneRootCause) {
  SKIP_WITHOUT_DATA();
  const auto entries = ReadPublicLog("vllm_rpc_timeout");
  EXPECT_EQ(entries[0].message, "TimeoutError: RPC call to sample_tokens timed out.");
  EXPECT_EQ(entries[0].processes.size(), 8U);
  EXPECT_EQ(entries[0].processes[0], "EngineCore_DP5");
  EXPECT_EQ(Split(entries[0].detail, '\n').size(), 46U);
  for (std::size_t i = 1; i < Messages(entries).size(); ++i) {
    EXPECT_EQ(entries[i].role, ErrorRole::kConsequence) << Describe(entries[i]);
  }
}

}  // namespace
}  // namespace stepscope::console

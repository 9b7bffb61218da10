// How the engines and their libraries really fail, in the words of their source.
#include <gmock/gmock.h>

#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "serving/console/console_reader.h"
#include "tests/support/paths.h"

namespace stepscope::console {
namespace {

constexpr Nanos kPause = 1'000'000'000;

// Plays a log, after which the engine exits with 1.
std::vector<Entry> Played(const std::string& name) {
  ConsoleReader reader;
  Nanos now = kPause;
  const std::string log = ReadFile(test::SourcePath("tests/data/logs/" + name + ".log"));
  for (const std::string_view line : Split(log, '\n')) {
    if (line.starts_with("#sleep ")) {
      reader.Tick(now += kPause * ParseNumber<int>(line.substr(7)).value_or(0));
    } else {
      reader.Feed(Stream::kStderr, std::string(line) + "\n", now);
    }
  }
  reader.Finish(now);
  reader.NoteExit("the engine exited with status 1", "", now);
  return reader.Entries();
}

std::vector<Entry> With(std::vector<Entry> entries, std::string_view words) {
  std::erase_if(entries, [&](const Entry& entry) { return !Contains(entry.message, words); });
  return entries;
}

TEST(ConsoleCases, ASegfaultIsFatalAndTheAssertionBeforeItIsTheCause) {
  const auto entries = Played("trtllm_segfault");
  EXPECT_THAT(entries.at(0).message, testing::StartsWith("AssertionError: the prompt is longer"));
  EXPECT_EQ(With(entries, "Caught signal 11").at(0).role, Role::kFatal);
}

TEST(ConsoleCases, TheRankMayComeLastAndTheAbortMuchLater) {
  const Entry cause = Played("trtllm_rank_prefix").at(0);
  EXPECT_EQ(cause.message, "Error in event loop: the cache has no free page");
  EXPECT_THAT(cause.processes, testing::ElementsAre("RANK 7"));
}

TEST(ConsoleCases, DeepEpsTimeoutIsNotAKernelFault) {
  const Entry cause = Played("sglang_deepep_timeout").at(0);
  EXPECT_THAT(cause.message, testing::StartsWith("DeepEP timeout check failed"));
  EXPECT_THAT(cause.advice, testing::HasSubstr("a rank that never came"));
}

TEST(ConsoleCases, FailedKvTransfersAreErrors) {
  std::int64_t errors = 0;
  for (const Entry& entry : With(Played("sglang_kv_transfer"), "transfer failed"))
    errors += entry.level == Level::kError ? entry.count : 0;
  EXPECT_EQ(errors, 3);
}

TEST(ConsoleCases, AWaitThatMayBeAHangIsAWarning) {
  const Entry wait = With(Played("vllm_hang"), "No available shared memory").at(0);
  EXPECT_EQ(wait.level, Level::kWarning);
  EXPECT_EQ(wait.count, 3);
}

TEST(ConsoleCases, FatalLinesOfBothVendors) {
  using enum ErrorClass;
  const std::pair<const char*, ErrorClass> cases[] = {
      {"torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.", kGpuOom},
      {"ROCm error: out of memory", kGpuOom},
      {"alloc_tensor_range: failed to allocate ROCm0 buffer of size 123", kGpuOom},
      {"alloc_tensor_range: failed to allocate CUDA0 buffer of size 123", kGpuOom},
      {"ValueError: Loaded weights leave no GPU memory for the KV cache", kGpuOom},
      {"HW Exception by GPU node-2 (Agent handle: 0x55) reason :GPU Hang", kCudaError},
      {":0:rocdevice.cpp :2982: Callback: Queue aborting with error : HSA_STATUS_ERROR_MEMORY_FAULT", kCudaError},
      {"RuntimeError: DeepEP error: CPU recv timeout", kNccl}};
  for (const auto& [line, error_class] : cases) {
    ConsoleReader reader;
    reader.Feed(Stream::kStderr, std::string(line) + "\n");
    reader.Finish();
    EXPECT_EQ(reader.ErrorCount(error_class), 1) << line;
    EXPECT_TRUE(reader.TellsOfDeath(0)) << line;
  }
}

TEST(ConsoleCases, AWorkerMayDieMinutesBeforeItsParent) {
  ConsoleReader reader;
  reader.Feed(Stream::kStderr, "ERROR 01-02 03:04:05 [a.py:1] Worker proc VllmWorker-1 died unexpectedly\n", kPause);
  reader.Tick(2 * kPause);
  reader.NoteExit("the engine exited with status 1", "", 280 * kPause);
  EXPECT_THAT(reader.Entries().at(0).message, testing::HasSubstr("VllmWorker-1 died"));
}

}  // namespace
}  // namespace stepscope::console

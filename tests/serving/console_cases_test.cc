// How the engines and their libraries really fail, in the words of their source.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/console/console_reader.h"
#include "tests/support/paths.h"

namespace stepscope::console {
namespace {

constexpr Nanos kPause = 1'000'000'000;

// Plays a log, after which the engine exits with 1.
std::vector<Entry> PlayedText(const std::string& log) {
  ConsoleReader reader;
  Nanos now = kPause;
  for (const std::string_view line : Split(log, '\n')) {
    if (line.starts_with("#sleep ")) {
      reader.Tick(now += kPause * ParseNumber<int>(line.substr(7)).value_or(0));
    } else {
      reader.Feed(Stream::kStderr, std::string(line) + "\n", now);
    }
  }
  reader.Finish(now);
  reader.RecordExit("the engine exited with status 1", "", now);
  return reader.Entries();
}

std::vector<Entry> Played(const std::string& name) {
  return PlayedText(ReadFile(test::SourcePath("tests/data/logs/" + name + ".log")));
}

std::vector<Entry> With(std::vector<Entry> entries, std::string_view words) {
  std::erase_if(entries, [&](const Entry& entry) { return !Contains(entry.message, words); });
  return entries;
}

TEST(ConsoleCases, ASegfaultIsFatalAndTheAssertionBeforeItIsTheCause) {
  const auto entries = Played("trtllm_segfault");
  EXPECT_THAT(entries.at(0).message, testing::StartsWith("AssertionError: the prompt is longer"));
  EXPECT_EQ(With(entries, "Caught signal 11").at(0).role, ErrorRole::kFatal);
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
    EXPECT_TRUE(reader.ReportsDeath(0)) << line;
  }
}

TEST(ConsoleCases, ANativeLibrarysFatalMessageIsTheCause) {
  for (const std::string line :
       {"python3: error while loading shared libraries: libcuda.so.1: cannot open shared object file",
        "python3: symbol lookup error: /opt/a.so: undefined symbol: f",
        "./server: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./server)",
        "double free or corruption (!prev)", "free(): invalid pointer", "LLVM ERROR: out of memory",
        "libgomp: Thread creation failed: Resource temporarily unavailable",
        "thread '<unnamed>' panicked at src/lib.rs:12:5:"}) {
    const std::string death = "ERROR 01-02 03:04:05 [a.py:1] Worker proc VllmWorker-1 died unexpectedly";
    EXPECT_EQ(PlayedText(Join(std::vector{line, death}, "\n")).at(0).message, line);
  }
}

TEST(ConsoleCases, GgmlsAbortMayComeBeforeItsReason) {
  EXPECT_EQ(PlayedText("/src/ggml-cuda.cu:75: CUDA error\nCUDA error: out of memory").at(0).error_class,
            ErrorClass::kGpuOom);
}

TEST(ConsoleCases, AWorkerMayDieMinutesBeforeItsParent) {
  ConsoleReader reader;
  reader.Feed(Stream::kStderr, "ERROR 01-02 03:04:05 [a.py:1] Worker proc VllmWorker-1 died unexpectedly\n", kPause);
  reader.Tick(2 * kPause);
  reader.RecordExit("the engine exited with status 1", "", 280 * kPause);
  EXPECT_THAT(reader.Entries().at(0).message, testing::HasSubstr("VllmWorker-1 died"));
}

TEST(ConsoleCases, ACrashIsFoundInAJsonLog) {
  const auto entries = Played("json_lines");
  EXPECT_EQ(entries.at(0).message, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.");
  EXPECT_EQ(entries.at(0).error_class, ErrorClass::kGpuOom);
  EXPECT_THAT(entries.at(0).processes, testing::ElementsAre("EngineCore_DP0"));
  EXPECT_TRUE(entries.at(1).is_death);
}

TEST(ConsoleCases, ALongJsonRecordKeepsItsException) {
  std::string traceback = "Traceback (most recent call last):\n";
  for (int i = 0; i < 500; ++i) traceback += "  File \"model.py\", line 1, in forward\n    step()\n";
  const Json record = {{"severity", "error"}, {"msg", "it died"}, {"exception", traceback + "KeyError: 7"}};
  EXPECT_EQ(PlayedText("(EngineCore pid=3) " + DumpJson(record, -1)).at(0).message, "KeyError: 7");
}

TEST(ConsoleCases, ACrashIsFoundInARoutersChild) {
  const Entry cause = Played("router_child").at(0);
  EXPECT_THAT(cause.message, testing::HasSubstr("ErrorDeviceLost"));
  EXPECT_THAT(cause.processes, testing::ElementsAre("42190"));
}

TEST(ConsoleCases, ACrashIsFoundBehindAnyPrefix) {
  const std::vector<std::string> lines = {"Traceback (most recent call last):", "  File \"a.py\", line 1, in f",
                                          "    step()", "ValueError: the reason"};
  for (const char* prefix :
       {"[ 8080] ", "vllm-1  | ", "2027-01-05T10:00:0{}.123456789Z ", "vllm-1  | 2027-01-05T10:00:0{}.123456789Z ",
        "[pod/llm-7d9/server] ", "2027-01-05T10:00:0{}.1+01:00 stderr F ", "Jan 05 10:00:0{} node1 vllm[77]: ",
        "2027-01-05T10:00:0{}+0000 node1 serve.sh[77]: ", "(RayWorkerWrapper pid=5, ip=10.0.0.1) ", "(pid=5) ",
        "[default0]:[rank0]: ", " 3: "}) {
    for (const std::string header : {"", "(EngineCore pid=3) ERROR 01-05 10:00:00 [core.py:9] "}) {
      std::string log, wrapped;
      for (std::size_t i = 0; i < lines.size(); ++i) {
        log += fmt::format(fmt::runtime(prefix), i) + header + lines[i] + '\n';
        wrapped += DumpJson({{"log", header + lines[i] + '\n'}, {"stream", "stderr"}}, -1) + '\n';
      }
      for (const std::string& text : {log, wrapped}) {
        const Entry cause = PlayedText(text).at(0);
        EXPECT_EQ(cause.message, "ValueError: the reason") << text;
        EXPECT_EQ(cause.detail, Join(lines, "\n")) << text;
      }
    }
  }
}

TEST(ConsoleCases, TheLineThatGivesTheReasonIsKept) {
  EXPECT_THAT(Played("pydantic").at(0).message,
              testing::EndsWith("ModelConfig: Value error, max_model_len 65536 is more than the 32768 positions that "
                                "this model has."));
  EXPECT_EQ(PlayedText("ValidationError: 2 validation errors for Args\nport\n  Input should be a valid integer "
                       "[type=int_parsing, input_value='x', input_type=str]\nhost\n")
                .at(0)
                .message,
            "ValidationError: 2 validation errors for Args: port: Input should be a valid integer");
  EXPECT_EQ(PlayedText("RuntimeError: The weights lack these layers:\n  lm_head\n").at(0).message,
            "RuntimeError: The weights lack these layers: lm_head");
}

TEST(ConsoleCases, ARefusedRequestIsNeverBlamed) {
  const Entry cause = Played("bad_request").at(0);
  EXPECT_THAT(cause.message, testing::HasSubstr("died unexpectedly"));
  EXPECT_THAT(cause.advice, testing::HasSubstr("does not say why"));
  for (const char* refusal :
       {"ERROR 01-05 10:00:00 [a.py:1] too many images\nINFO:     127.0.0.1:5 - \"POST /v1/x HTTP/1.1\" 400 Bad "
        "Request",
        "[2027-01-05 10:00:00] Error in request: no\nTraceback (most recent call last):\n"
        "  File \"/sglang/srt/entrypoints/openai/serving_base.py\", line 1, in handle_request\nTypeError: no",
        "ERROR:    Exception in ASGI application\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\n"
        "RuntimeError: Profiling is not in progress",
        "0.01.000.000 E srv    send_error: task id = 3, error: the request exceeds the available context size"})
    EXPECT_EQ(PlayedText(refusal).at(0).stream, Stream::kExit) << refusal;
}

TEST(ConsoleCases, ABadRequestThatNothingCatchesIsTheCause) {
  const Entry cause = PlayedText(
                          "[2027-01-05 10:00:00 TP0] Scheduler hit an exception: Traceback (most recent call last):\n"
                          "  File \"a.py\", line 1, in f\nValueError: This model's maximum context length is 8\n")
                          .at(0);
  EXPECT_EQ(cause.role, ErrorRole::kFatal);
}

}  // namespace
}  // namespace stepscope::console

// Tests each limit, lowered so that a small file exceeds it, and text that is designed to waste time.
#include <gmock/gmock.h>

#include "base/io/gzip.h"
#include "tests/support/paths.h"
#include "tests/trace/kineto/document.h"

namespace stepscope::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string Repeated(const std::string& text, int times) {
  std::string out;
  for (int i = 0; i < times; ++i) out += text;
  return out;
}

// `@` stands for each event's number.
std::string Numbered(const std::string& event, int count) {
  std::vector<std::string> events(count, event);
  for (int i = 0; i < count; ++i) events[i].replace(event.find('@'), 1, std::to_string(i));
  return Wrapped(events);
}

void ExpectRefusal(const std::string& text, const model::Limits& limits, const std::string& reason) {
  const TemporaryFolder folder;
  const std::string path = folder.Write("bomb.json.gz", io::Gzip(text));
  for (const int threads : {1, 3}) {
    EXPECT_THAT([&] { kineto::ReadTraceFile(path, {.threads = threads, .chunk_bytes = 1 << 15, .limits = limits}); },
                testing::ThrowsMessage<InputError>(AllOf(HasSubstr(path), HasSubstr(reason))));
  }
}

TEST(Limits, SizeOfAnEvent) {
  const model::Limits limits{.event_bytes = 100'000};
  ExpectRefusal(Wrapped({KernelEvent(1, std::string(300'000, 'a'))}), limits, "an event of over");
  ExpectRefusal(Wrapped({KernelEvent(1), std::string(300'000, ' ') + KernelEvent(2)}), limits, "an event of over");
  const std::string name(90'000, 'a');
  const model::Trace trace =
      kineto::ReadTraceBytes(Wrapped({KernelEvent(1, name)}), {.chunk_bytes = 4000, .limits = limits}).front();
  EXPECT_EQ(trace[trace.gpu.at(0).name], name);
}

TEST(Limits, Nesting) {
  const auto nested = [](int depth) { return "\"a\": " + Repeated("[", depth) + Repeated("]", depth) + ", "; };
  EXPECT_EQ(ReadOne(Wrapped({KernelEvent(1, "k", nested(200)), KernelEvent(2)})).gpu.size(), 2);
  for (const int depth : {257, 100'000}) {
    ExpectRefusal(Wrapped({KernelEvent(1, "k", nested(depth)), KernelEvent(2)}), {}, "nested over 256");
    ExpectRefusal(Wrapped({KernelEvent(1)}).insert(1, nested(depth)), {}, "nested over 256");
  }
}

TEST(Limits, Metadata) {
  const std::string member = R"("note": ")" + std::string(400'000, 'a') + '"';
  const std::string events = "\"traceEvents\": [" + KernelEvent(1) + ']';
  ExpectRefusal('{' + member + ',' + events + '}', {.metadata_bytes = 100'000}, "outside its events");
  ExpectRefusal('{' + events + ',' + member + '}', {.metadata_bytes = 100'000}, "outside its events");
}

TEST(Limits, NamesThreadsStreamsAndRanks) {
  const std::string span = R"({"ph": "X", "ts": 1, "dur": 1, )";
  ExpectRefusal(Numbered(span + R"("cat": "cpu_op", "name": "op@"})", 200), {.names = 100}, "100 distinct names");
  for (const char* rest :
       {R"("cat": "cpu_op", "tid": @})", R"("cat": "kernel", "tid": @})", R"("cat": "kernel", "pid": "[TP@] 0"})"}) {
    ExpectRefusal(Numbered(span + rest, 200), {.threads_and_streams = 100}, "100 threads and streams");
  }
}

TEST(Limits, TextMemoryAndDamage) {
  const std::string text = Wrapped(std::vector(1000, KernelEvent(1)));
  ExpectRefusal(text, {.text_bytes = 100'000}, "inflates to over 100 kB");
  ExpectRefusal(text, {.memory_bytes = 100'000}, "--max-memory");
  ExpectRefusal(text, {.compression_ratio = 10, .text_bytes_before_ratio = 1000}, "10 times its size");
  ExpectRefusal(Wrapped(std::vector(100, "x" + KernelEvent(1))), {.damaged_events = 50}, "cannot be read");
  ExpectRefusal(Wrapped(std::vector<std::string>(100, "{}")), {.damaged_events = 50}, "cannot be read");
}

// Each of these would be read again from every brace.
TEST(HostileText, IsRefusedRatherThanReadAgainAndAgain) {
  for (const char* piece : {R"({"name":")", R"({"name":"a)"}) {
    ExpectRefusal(Wrapped({KernelEvent(1), Repeated(piece, 20'000), KernelEvent(2)}), {}, "only looks like events");
  }
}

TEST(HostileText, TheFastPathResumesAfterAStretchWithoutCommas) {
  std::vector<std::string> events(2000, KernelEvent(1));
  events[1] = Repeated("{}", 20'000);
  kineto::ReadStatistics statistics;
  EXPECT_EQ(ReadOne(Wrapped(events), 1 << 20, 1, &statistics).gpu.size(), 1999);
  EXPECT_LT(statistics.slow_events, 20'000 + 500);
}

}  // namespace
}  // namespace stepscope::test

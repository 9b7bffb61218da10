#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "tests/trace/kineto/document.h"
#include "tests/trace/kineto/parsers.h"

namespace stepscope::test {
namespace {

std::vector<Node> SampleNodes() {
  Node trace = SampleTrace();
  return trace["traceEvents"].children;
}

TEST(Layouts, ReadWhatTheScannerReadsOfAnyChangedText) {
  const std::vector<Node> events = SampleNodes();
  const std::vector<std::string> insertions = {
      "\"", "\\", "{",    "}",        "[",         "]",         ",",   ":", " ", "\n", std::string(1, '\0'),
      "e5", "-",  "null", "{\"ph\":", "\"args\":", "\"ts\":1,", "\xff"};
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    const Style style = seed % 3 == 0 ? Style{"\n", "  "} : Style{"", "", seed % 3 == 1 ? " " : ""};
    // Each event comes several times, so that its layout is known when the changed copy is met.
    const std::string pair =
        Write(events[random() % events.size()], style) + ',' + Write(events[random() % events.size()], style) + ',';
    std::string text = pair + pair + pair;
    for (unsigned change = 0; change <= seed % 4; ++change) {
      text.replace(random() % text.size(), random() % 4 == 0 ? random() % 12 : 0,
                   random() % 4 == 0 ? "" : insertions[random() % insertions.size()]);
    }
    if (seed % 5 == 0) text.resize(random() % text.size());
    ASSERT_EQ(Difference(ReadByLayouts(text), ReadByScanner(text)), "") << "seed " << seed << ": " << text;
  }
}

TEST(Layouts, ArgumentsMayBeAnObjectInOneEventAndNotInTheLast) {
  const std::string head = R"({"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":5,"dur":1,"args":)";
  const model::Trace trace = ReadOne(Wrapped({head + "null}", head + R"({"bytes":64}})"}));
  ASSERT_EQ(trace.gpu.size(), 2);
  EXPECT_EQ(trace.gpu[1].bytes, 64);
}

TEST(Layouts, EverNewOnesAreAllRead) {
  std::vector<std::string> events;
  events.reserve(6000);
  for (int i = 0; i < 6000; ++i) events.push_back(KernelEvent(i, "gemm", "\"key" + std::to_string(i) + "\": 1, "));
  kineto::ReadStatistics statistics;
  EXPECT_EQ(ReadOne(Wrapped(events), 1 << 20, 1, &statistics).gpu.size(), 6000);
  EXPECT_EQ(statistics.slow_events, 0);
}

}  // namespace
}  // namespace stepscope::test

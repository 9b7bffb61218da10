#pragma once

#include <gmock/gmock.h>

#include <ostream>

#include "tests/standin/engine_process.h"
#include "tests/support/paths.h"

namespace stepscope::snapshot {

inline void PrintTo(const Total& total, std::ostream* out) {
  *out << total.name << " x" << total.count << " " << total.total_ns << " ns " << total.bytes << " bytes";
}
inline void PrintTo(const Losses& losses, std::ostream* out) {
  losses.ForEach([&](const char* name, std::int64_t count) { *out << name << "=" << count << " "; });
}

}  // namespace stepscope::snapshot

namespace stepscope::inject_test {

using snapshot::Figures;
using snapshot::Losses;
using snapshot::Snapshot;
using snapshot::State;
using snapshot::Total;
using standin::EngineProcess;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Nothing is flushed or settled before the end, however slow the machine.
inline constexpr std::chrono::milliseconds kOnlyAtExit{60'000};

inline Total Sum(const std::vector<Total>& rows) {
  Total sum;
  for (const Total& row : rows) {
    sum.count += row.count;
    sum.total_ns += row.total_ns;
    sum.bytes += row.bytes;
  }
  return sum;
}

class InjectedTest : public testing::Test {
 protected:
  // Runs a whole engine and returns its last snapshot.
  Snapshot Play(const std::string& script, snapshot::Options options = {}, std::vector<std::string> variables = {}) {
    options.interval = kOnlyAtExit;
    EngineProcess engine(folder_, std::move(options), std::move(variables));
    EXPECT_EQ(engine.Finish(script), 0);
    return engine.Await([](const Snapshot& snapshot) { return snapshot.final; });
  }

  void Acknowledge(std::uint64_t request) {
    ASSERT_THAT(folder_.AwaitAcknowledgement(request, std::chrono::seconds(60)), IsEmpty());
  }

  test::TemporaryFolder scratch_;
  snapshot::Folder folder_{scratch_.path()};
};

// Runs once with the mocks of CUDA 12 and once with those of CUDA 13.
class CudaTest : public InjectedTest, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override { SKIP_WITHOUT_CUDA(GetParam()); }

  static std::string Major() { return std::to_string(GetParam()); }
  static std::string Load() { return "cuda " + Major() + "\n"; }
  static std::string Start() { return Load() + "init\n"; }
  static std::string Cupti(const std::string& kind) {
    return standin::BuiltFile("lib/standin/" + kind + Major() + "/libcupti.so." + Major());
  }
};

#define FOR_BOTH_CUDAS(Suite) \
  INSTANTIATE_TEST_SUITE_P(Cuda, Suite, testing::Values(12, 13), testing::PrintToStringParamName())

inline auto InState(State state) {
  return [state](const Snapshot& snapshot) { return snapshot.state == state; };
}
inline auto WithRecords(std::int64_t count) {
  return [count](const Snapshot& snapshot) { return snapshot.figures.records >= count; };
}

}  // namespace stepscope::inject_test

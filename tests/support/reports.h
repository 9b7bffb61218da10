#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/text.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"
#include "tests/support/synthetic.h"

// These tests use the program as its users do, and read its JSON.
namespace stepscope::test {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline Json Report(const std::string& command, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {command, "--format", "json", "--min-share", "0"});
  const Outcome outcome = RunStepscope(arguments);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return Json::parse(outcome.out);
}

inline Json FirstTrace(const std::string& command, const std::vector<std::string>& arguments) {
  return Report(command, arguments)["traces"][0];
}

inline std::string Public(const std::string& name) { return DataPath("traces/" + name); }

// The value of `key` in each row.
template <typename T = std::string>
std::vector<T> Each(const Json& rows, const char* key) {
  std::vector<T> values;
  for (const Json& row : rows) values.push_back(row.at(key).is_null() ? T{} : row.at(key).get<T>());
  return values;
}

// The rows whose value of `key`, as JSON text, holds `part`.
inline Json Where(const Json& rows, const char* key, const std::string& part) {
  Json found = Json::array();
  for (const Json& row : rows) {
    if (stepscope::Contains(row.at(key).dump(), part)) found.push_back(row);
  }
  return found;
}

inline double Sum(const Json& rows, const char* key) {
  double sum = 0;
  for (const Json& row : rows) sum += row.at(key).get<double>();
  return sum;
}

// A part of a stage's budget.
inline double PartOf(const Json& stage, const std::string& part) {
  return Sum(Where(stage["budget"], "part", '"' + part + '"'), "ns");
}

inline testing::Matcher<double> Near(double value, double share = 0.02) {
  return testing::DoubleNear(value, value * share);
}

// A generated run in a folder of its own.
struct SyntheticRun : TemporaryFolder {
  explicit SyntheticRun(const synth::Options& options) : ranks(synth::WriteRunWithTruth(options, path())) {}
  Json Triage() const { return Report("triage", {path()}); }
  Json Explain() const { return Report("explain", {path()}); }

  std::vector<synth::RankTrace> ranks;
};

// A trace written event by event. Times are microseconds.
class SmallTrace {
 public:
  SmallTrace& Host(const char* category, const std::string& name, double start, double duration,
                   Json arguments = Json::object()) {
    events_.push_back({{"ph", "X"},
                       {"cat", category},
                       {"name", name},
                       {"pid", 1},
                       {"tid", 1},
                       {"ts", kEpoch + start},
                       {"dur", duration},
                       {"args", std::move(arguments)}});
    return *this;
  }
  SmallTrace& Range(const std::string& name, double start, double duration) {
    return Host("user_annotation", name, start, duration);
  }
  SmallTrace& Frame(const std::string& name, double start, double duration) {
    return Host("python_function", name, start, duration);
  }
  // The kernels that follow are this call's.
  SmallTrace& Call(const std::string& name, double start, double duration = 4) {
    return Host("cuda_runtime", name, start, duration, {{"correlation", ++correlation_}});
  }
  SmallTrace& Kernel(const std::string& name, double start, double duration, int stream = 7) {
    return Host("kernel", name, start, duration, {{"correlation", correlation_}, {"device", 0}, {"stream", stream}});
  }
  SmallTrace& Launch(const std::string& name, double launch, double start, double duration, int stream = 7) {
    return Call("cudaLaunchKernel", launch).Kernel(name, start, duration, stream);
  }

  std::string Text(Json metadata = Json::object()) const {
    metadata["traceEvents"] = events_;
    return metadata.dump();
  }
  Json Triage() const { return Run("triage"); }
  Json Explain() const { return Run("explain"); }

 private:
  static constexpr double kEpoch = 5e9;

  Json Run(const char* command) const {
    const TemporaryFolder folder;
    return Report(command, {folder.Write("trace.json", Text())});
  }

  Json events_ = Json::array();
  int correlation_ = 0;
};

}  // namespace stepscope::test

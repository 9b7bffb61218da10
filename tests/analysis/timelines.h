#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/layers/layers.h"
#include "analysis/roofline/roofline.h"
#include "tests/analysis/runs.h"

namespace stepscope::test {

struct Analysed {
  layers::Result layers;
  roofline::Result roofline;
  std::vector<std::string> roles;  // Of each GPU event.
};

inline auto Analyser(const catalog::Catalog& catalog = BuiltIn()) {
  return [&catalog](const timeline::Timeline& timeline) {
    Analysed analysed{layers::FindLayers(timeline), roofline::Measure(timeline, catalog)};
    for (const llm::Role role : timeline.roles) analysed.roles.emplace_back(EnumName(role));
    return analysed;
  };
}

// Of the first rank.
inline Analysed AnalysedPath(const std::filesystem::path& path, const catalog::Catalog& catalog = BuiltIn()) {
  return ReadPath(path, Analyser(catalog), catalog).traces.at(0).second;
}

inline const Analysed& AnalysedPublic(const std::string& name) {
  static std::map<std::string, Analysed> known;
  if (!known.contains(name)) known[name] = AnalysedPath(DataPath("traces/" + name));
  return known[name];
}

inline Analysed Generated(const synth::Options& options) {
  return ReadGenerated(options, Analyser()).traces.at(0).second;
}

// A trace of one step, written launch by launch.
class Script {
 public:
  struct Launch {
    std::string kernel;
    double micros = 10;
    int stream = 7;
  };

  explicit Script(std::string marker = "step[DECODE bs=8]", std::string gpu = "NVIDIA H100 80GB HBM3")
      : marker_(std::move(marker)), gpu_(std::move(gpu)) {}

  Script& Run(const std::vector<Launch>& launches) {
    for (const Launch& launch : launches) {
      Add("cuda_runtime", "cudaLaunchKernel", 1, host_ + 2, 4, fmt::format(R"("correlation":{})", ++correlation_));
      host_ += 8;
      device_ = std::max(device_, host_);
      Add("kernel", launch.kernel, 0, device_, launch.micros,
          fmt::format(R"("correlation":{},"stream":{},"device":0)", correlation_, launch.stream));
      device_ += launch.micros;
    }
    return *this;
  }

  // `dims`, `types` and `values` are JSON.
  Script& Call(const std::string& op, const std::string& dims, const std::string& types,
               const std::vector<Launch>& launches, const std::string& values = "[]") {
    const double start = host_;
    Run(launches);
    Add("cpu_op", op, 1, start, host_ - start - 1,
        fmt::format(R"("Input Dims":{},"Input type":{},"Concrete Inputs":{})", dims, types, values));
    return *this;
  }

  Analysed Analyse(const catalog::Catalog& catalog = BuiltIn()) const {
    const TemporaryFolder folder;
    const std::string text = fmt::format(
        R"({{"deviceProperties":[{{"id":0,"name":"{}"}}],"traceEvents":[{}{{"ph":"X","cat":"user_annotation",)"
        R"("name":"{}","pid":1,"tid":1,"ts":1,"dur":{}}}]}})",
        gpu_, events_, marker_, host_);
    return AnalysedPath(folder.Write("trace.json", text), catalog);
  }

 private:
  void Add(std::string_view category, std::string_view name, int pid, double start, double duration,
           const std::string& arguments) {
    events_ += fmt::format(R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}},)",
                           category, name, pid, pid == 0 ? 7 : 1, start, duration, arguments);
  }

  std::string marker_, gpu_, events_;
  double host_ = 10, device_ = 0;
  int correlation_ = 0;
};

}  // namespace stepscope::test

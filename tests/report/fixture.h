#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "base/core/files.h"
#include "base/core/json.h"
#include "report/exporter/exporter.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"
#include "tests/support/synthetic.h"

namespace stepscope::exporter {

inline const catalog::Catalog& TestCatalog() {
  static const catalog::Catalog catalog = catalog::Catalog::Load({});
  return catalog;
}

inline NumberSet Numbers(std::string_view list) {
  NumberSet set;
  set.Add(list, "--steps");
  return set;
}

// What reports are made from, for one trace.
struct Facts {
  std::vector<std::string> steps;
  std::map<std::string, Nanos> time_by_source;  // Stage, stream, kernel and source.
  std::int64_t events = 0;
  Nanos total = 0;
  Nanos last_end = 0;  // Since the epoch.
  std::size_t lost_launches = 0;
};

inline Facts FactsOf(const timeline::Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  Facts facts{.events = std::ssize(trace.gpu), .lost_launches = timeline.lost_launches.size()};
  for (const timeline::Step& step : timeline.steps) {
    facts.steps.push_back(testing::PrintToString(
        std::tuple(std::string(EnumName(step.load.stage)), step.load.batch, step.load.tokens, step.events.size(),
                   step.busy, step.span(), step.idle.host, step.idle.sync, step.idle.launch)));
  }
  for (model::Row row = 0; row < trace.gpu.size(); ++row) {
    const model::GpuEvent& event = trace.gpu[row];
    const timeline::Work& work = timeline.work[row];
    const timeline::Source& source = timeline.sources[work.source];
    std::string key(work.step == model::kNoRow ? "none" : EnumName(timeline.steps[work.step].load.stage));
    key += "|" + std::to_string(trace.streams[event.stream].id);
    const model::NameId collective =
        event.collective == model::kNoRow ? model::NameId::kNone : trace.collectives[event.collective].name;
    const std::string_view shapes =
        work.stack == model::kNoRow ? "" : timeline.tree.Text(timeline.tree[work.stack].inputs.dims);
    for (const auto part :
         {trace[event.name], source.inner_operator, source.module, source.location, trace[collective], shapes}) {
      key.append("|").append(part);
    }
    facts.time_by_source[key] += event.duration;
    facts.total += event.duration;
    facts.last_end = std::max(facts.last_end, trace.metadata.base_time + event.end());
  }
  return facts;
}

inline runs::Run<Facts> ReadFacts(const runs::Request& request) {
  Progress progress;
  return runs::ReadRun(request, TestCatalog(), progress, FactsOf);
}

class ExportTest : public testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_.path() / name; }

  // Writes a synthetic run and returns its folder.
  std::string WriteRun(const synth::Options& options, const std::string& name = "run") {
    truth_ = synth::WriteRunWithTruth(options, Path(name));
    return Path(name);
  }

  // `events` are the members of traceEvents.
  std::string WriteTrace(const std::string& events, const std::string& name = "in/trace.json") {
    return folder_.Write(name, R"({"traceEvents":[)" + events + "]}");
  }

  std::string ExportTo(const std::string& name, const runs::Request& request, const Selection& selection = {}) {
    Progress progress;
    summary_ = Export(request, TestCatalog(),
                      {name.ends_with(".db") ? Format::kSqlite : Format::kPerfetto, selection, Path(name)}, progress);
    return Path(name);
  }

  test::TemporaryFolder folder_;
  std::vector<synth::RankTrace> truth_;
  Summary summary_;
};

}  // namespace stepscope::exporter

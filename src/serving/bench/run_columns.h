#pragma once

#include "base/render/columns.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// The fields that every run has. All of them go into the JSON and CSV files, and those with a title form the table of
// a sweep in text, in Markdown and on the page.
extern const render::Columns<BenchRun> kRunColumns;

struct LatencyRow {
  const char* key;  // As in the fields of a run, such as p99_ttft_ms.
  const char* title;
  std::optional<requests::Distribution> values;
};

std::vector<LatencyRow> LatencyRows(const requests::Summary& summary);
extern const render::Columns<LatencyRow> kLatencyColumns;

}  // namespace stepscope::bench

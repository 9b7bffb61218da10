#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "report/exporter/selection.h"
#include "trace/runs/read_run.h"

namespace stepscope::exporter {

enum class Format : std::uint8_t { kPerfetto, kSqlite };

struct Options {
  Format format = Format::kPerfetto;
  Selection selection;
  // A Perfetto trace is gzipped if this ends in .gz, and goes to `stream` if this is empty.
  std::string file;
  std::function<void(std::string_view)> stream;
};

struct Summary {
  std::int64_t ranks = 0;
  std::int64_t steps = 0;  // Of the rank that has most.
  std::int64_t gpu_events = 0;
  Nanos largest_clock_offset = 0;
  bool mapped = false;  // Some sources come from a mapping or capture trace.
  Warnings warnings;
};

// Throws InputError where the input is unusable, the selection leaves nothing, or the file would replace a trace.
Summary Export(const runs::Request& request, const catalog::Catalog& catalog, const Options& options,
               Progress& progress);

}  // namespace stepscope::exporter

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "report/exporter/loads.h"
#include "report/exporter/selection.h"
#include "trace/runs/read_run.h"

namespace stepscope::exporter {

enum class Format : std::uint8_t { kPerfetto, kSqlite };

struct Options {
  Format format = Format::kPerfetto;
  Selection selection;
  // A Perfetto trace is gzipped if this ends in .gz, and is passed to `stream` if this is empty.
  std::string file;
  std::function<void(std::string_view)> stream;
};

struct Summary {
  std::int64_t servers = 0, ranks = 0;
  std::int64_t steps = 0;  // Each server's steps are counted on its rank that has the most.
  std::int64_t gpu_events = 0, requests = 0;
  Nanos largest_clock_offset = 0;
  bool mapped = false;  // Some sources come from a mapping or capture trace.
  Warnings warnings;
};

// Throws InputError if the input is unusable, the selection leaves nothing, or the file cannot hold the format.
// With `read_loads`, the request may have no paths.
Summary Export(const runs::Request& request, const catalog::Catalog& catalog, const Options& options,
               Progress& progress, const LoadReader& read_loads = {});

// Returns whether the file is a Perfetto export, which a new export may replace.
bool IsOwnExport(const std::filesystem::path& file);

}  // namespace stepscope::exporter
